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

static const struct counter rail_counters[] = {
#define X(name, meaning) { #name, meaning, offsetof(struct shunt_rail_stats, name) },
	SHUNT_RAIL_STAT_LIST(X)
#undef X
};

static uint64_t read_counter(const void *stats, const struct counter *counter)
{
	return *(const uint64_t *)((const char *)stats + counter->offset);
}

static void visit_counter(const void *stats, const struct counter *counter, const char *origin,
			  void (*visit)(const struct shunt_fact *fact, void *arg), void *arg)
{
	char value[24];

	snprintf(value, sizeof(value), "%" PRIu64, read_counter(stats, counter));
	visit(&(struct shunt_fact){ counter->name, value, origin, counter->meaning }, arg);
}

static void visit_counters(struct shunt *ctx,
			   void (*visit)(const struct shunt_fact *fact, void *arg), void *arg)
{
	for (size_t i = 0; i < ARRAY_SIZE(counters); i++)
		visit_counter(&ctx->stats, &counters[i], "", visit, arg);
}

static void visit_rails(struct shunt *ctx, void (*visit)(const struct shunt_fact *fact, void *arg),
			void *arg)
{
	for (int rail = 1; rail < ctx->rail_count; rail++)
		for (size_t i = 0; i < ARRAY_SIZE(rail_counters); i++)
			visit_counter(&ctx->rails[rail]->stats, &rail_counters[i],
				      ctx->rails[rail]->device, visit, arg);
}

void shunt_rails_report(struct shunt *ctx)
{
	for (int index = 1; index < ctx->rail_count; index++) {
		const struct shunt_rail *rail = ctx->rails[index];
		char text[SHUNT_ERROR_MAX] = "";

		if (!rail->proven)
			continue;
		for (size_t i = 0; i < ARRAY_SIZE(rail_counters); i++)
			shunt_append(text, sizeof(text), " %s=%" PRIu64, rail_counters[i].name,
				     read_counter(&rail->stats, &rail_counters[i]));
		shunt_warn("rank %d %s %s:%s", ctx->host.rank,
			   shunt_transport_names[rail->transport], rail->device, text);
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
	else if (topic == SHUNT_RAIL_STATS)
		visit_rails(ctx, visit, arg);
	else
		ret = shunt_fail(-EINVAL, "topic %d is unknown", topic);
	return shunt_leave(ctx, ret);
}

static int read_named(const void *stats, const struct counter *table, size_t count,
		      const char *name, uint64_t *value)
{
	for (size_t i = 0; i < count; i++) {
		if (strcasecmp(name, table[i].name) == 0) {
			*value = read_counter(stats, &table[i]);
			return 0;
		}
	}
	return shunt_fail(-ENOENT, "there is no counter \"%s\"; the nearest is %s", name,
			  shunt_nearest(name, table, count, sizeof(*table)));
}

/* A device's name may have dots of its own, as a VLAN's has. */
static int read_stat(struct shunt *ctx, const char *name, uint64_t *value)
{
	const char *dot = strrchr(name, '.');
	char devices[SHUNT_ERROR_MAX / 2] = "";

	if (!dot)
		return read_named(&ctx->stats, counters, ARRAY_SIZE(counters), name, value);
	for (int i = 1; i < ctx->rail_count; i++) {
		const struct shunt_rail *rail = ctx->rails[i];

		if (strlen(rail->device) == (size_t)(dot - name) &&
		    strncasecmp(name, rail->device, (size_t)(dot - name)) == 0)
			return read_named(&rail->stats, rail_counters, ARRAY_SIZE(rail_counters),
					  dot + 1, value);
		shunt_append(devices, sizeof(devices), "%s%s", i > 1 ? ", " : "", rail->device);
	}
	return shunt_fail(-ENOENT, "there is no rail \"%.*s\"; this rank has %s", (int)(dot - name),
			  name, devices[0] ? devices : "none");
}

int shunt_stat(struct shunt *ctx, const char *name, uint64_t *value)
{
	if (!ctx || !name || !value)
		return shunt_fail_null(!ctx ? "the context" : !name ? "name" : "value");
	return shunt_enter(ctx) ?: shunt_leave(ctx, read_stat(ctx, name, value));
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
	char cause[SHUNT_ERROR_MAX];
	int ret = shunt_strands_make(peer);
	const struct shunt_rail *first;
	uint32_t listed = 0;

	if (ret) {
		shunt_save_error(cause);
		return shunt_fail(ret, "rank %d on %s %s", peer->rank, peer->host_name, cause);
	}
	first = peer->strands[peer->planned ? __builtin_ctz(peer->planned) : 0].rail;
	route->device[0] = 0;
	for_each_strand_in(strand, peer, peer->planned ?: 1) {
		if (!(listed & 1U << strand->rail->index))
			shunt_append(route->device, sizeof(route->device), "%s%s",
				     listed ? "," : "", strand->rail->device);
		listed |= 1U << strand->rail->index;
	}
	snprintf(route->transport, sizeof(route->transport), "%s",
		 shunt_transport_names[first->transport]);
	snprintf(route->reason, sizeof(route->reason), "%s", explain(peer, first));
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
