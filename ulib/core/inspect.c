// SPDX-License-Identifier: MIT
/* Tells users what a context has chosen and counted. */
#include <inttypes.h>
#include <stdio.h>

#include "base/text.h"
#include "core/rails.h"
#include "core/team.h"

static const struct counter {
	const char *name;
	const char *meaning;
	size_t offset;
} counters[] = {
#define X(name, meaning) { #name, meaning, offsetof(struct shunt_stats, name) },
	SHUNT_STAT_LIST(X)
#undef X
};

static uint64_t read_counter(const struct shunt *ctx, const struct counter *counter)
{
	return *(const uint64_t *)((const char *)&ctx->stats + counter->offset);
}

static void visit_counters(struct shunt *ctx,
			   void (*visit)(const struct shunt_fact *fact, void *arg), void *arg)
{
	for (size_t i = 0; i < ARRAY_SIZE(counters); i++) {
		char value[24];

		snprintf(value, sizeof(value), "%" PRIu64, read_counter(ctx, &counters[i]));
		visit(&(struct shunt_fact){ counters[i].name, value, "", counters[i].meaning },
		      arg);
	}
}

static void visit_devices(struct shunt *ctx,
			  void (*visit)(const struct shunt_fact *fact, void *arg), void *arg)
{
	const char *use = shunt_module_present(&ctx->module) ? "used" : "unused";

	shunt_devices_visit(ctx, visit, arg);
	visit(&(struct shunt_fact){ SHUNT_DEVICE, "module", use, ctx->module.status }, arg);
}

int shunt_inspect(struct shunt *ctx, enum shunt_topic topic,
		  void (*visit)(const struct shunt_fact *fact, void *arg), void *arg)
{
	int ret = ctx && visit ? shunt_enter(ctx) : shunt_fail_null(ctx ? "visit" : "the context");

	if (ret)
		return ret;
	if (topic == SHUNT_SETTINGS)
		shunt_settings_visit(&ctx->settings, visit, arg);
	else if (topic == SHUNT_DEVICES)
		visit_devices(ctx, visit, arg);
	else if (topic == SHUNT_STATS)
		visit_counters(ctx, visit, arg);
	else
		ret = shunt_fail(-EINVAL, "topic %d is unknown", topic);
	return shunt_leave(ctx, ret);
}

int shunt_stat(struct shunt *ctx, const char *name, uint64_t *value)
{
	if (!ctx || !name || !value)
		return shunt_fail_null(!ctx ? "the context" : !name ? "name" : "value");
	for (size_t i = 0; i < ARRAY_SIZE(counters); i++) {
		int ret;

		if (strcasecmp(name, counters[i].name) != 0)
			continue;
		ret = shunt_enter(ctx);
		if (ret)
			return ret;
		*value = read_counter(ctx, &counters[i]);
		return shunt_leave(ctx, 0);
	}
	return shunt_fail(-ENOENT, "there is no counter \"%s\"; the nearest is %s", name,
			  shunt_nearest_in(name, counters));
}

static const char *explain(const struct shunt_peer *peer, const struct shunt_rail *rail)
{
	const struct shunt *ctx = peer->ctx;

	if (peer->rank == ctx->host.rank)
		return "it is this rank";
	if (rail->transport == SHUNT_TRANSPORT_SHM)
		return "it is on this host";
	if (rail->ops->transfer)
		return "no memory is shared with it, and both ends have RDMA";
	if (!(ctx->settings.transports & 1U << SHUNT_TRANSPORT_VERBS))
		return "no memory is shared with it, and the setting transports leaves out RDMA";
	return shunt_rails_have(ctx, SHUNT_TRANSPORT_VERBS)
		       ? "no memory is shared with it, and RDMA does not reach it"
		       : "no memory is shared with it, and this host has no RDMA device";
}

static int find_route(struct shunt_peer *peer, struct shunt_route *route)
{
	struct shunt_pairing pairing = { .rail = peer->rail };

	if (!pairing.rail && !shunt_card_pair(peer, &pairing))
		return shunt_fail(-EHOSTUNREACH, "rank %d on %s shares no rail with this rank",
				  peer->rank, peer->host_name);
	snprintf(route->transport, sizeof(route->transport), "%s",
		 shunt_transport_names[pairing.rail->transport]);
	snprintf(route->device, sizeof(route->device), "%s", pairing.rail->device);
	snprintf(route->reason, sizeof(route->reason), "%s", explain(peer, pairing.rail));
	return 0;
}

int shunt_route(struct shunt_team *team, int peer, struct shunt_route *route)
{
	int ret = route ? shunt_team_enter(team, peer, false) : shunt_fail_null("route");
	struct shunt_peer *target;

	if (ret)
		return ret;
	target = shunt_peer_find(team->ctx, team->members[peer].rank);
	return shunt_leave(team->ctx, target ? find_route(target, route) : -EIO);
}
