// SPDX-License-Identifier: MIT
/* Opens the transports, serves as their host, and records what became of each device. */
#include "core/rails.h"

#include <sched.h>
#include <sodium.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/descriptor.h"
#include "base/plugin.h"
#include "base/text.h"
#include "core/message.h"

struct device {
	struct list entry;
	enum shunt_transport_id transport;
	bool used;
	char name[64];
	char why[];
};

struct shunt_survey {
	struct list devices;
	/* The transport that is opening. */
	enum shunt_transport_id transport;
	/* Every device that a transport asked about, and whether the settings admitted any. */
	char seen[SHUNT_ERROR_MAX / 2];
	bool admitted;
};

static struct shunt *to_context(struct shunt_host *host)
{
	return container_of(host, struct shunt, host);
}

static int add_rail(struct shunt_host *host, struct shunt_rail *rail)
{
	struct shunt *ctx = to_context(host);
	struct shunt_rail **polled = ctx->polled;

	if (ctx->rail_count == SHUNT_RAILS_MAX) {
		rail->ops->destroy(rail);
		return shunt_fail(-E2BIG,
				  "there are more than %d rails; name some in the setting rails",
				  SHUNT_RAILS_MAX);
	}
	rail->transport = ctx->survey->transport;
	rail->index = ctx->rail_count;
	ctx->rails[ctx->rail_count++] = rail;
	while (*polled)
		polled++;
	*polled = rail->ops->progress ? rail : NULL;
	return 0;
}

printf_like(4, 5) static void note_device(struct shunt_host *host, const char *name, bool used,
					  const char *format, ...)
{
	struct shunt_survey *survey = to_context(host)->survey;
	char why[SHUNT_ERROR_MAX];
	struct device *device;
	va_list args;

	va_start(args, format);
	vsnprintf(why, sizeof(why), format, args);
	va_end(args);
	device = malloc(sizeof(*device) + strlen(why) + 1);
	if (!device)
		return;
	device->transport = survey->transport;
	device->used = used;
	snprintf(device->name, sizeof(device->name), "%s", name);
	memcpy(device->why, why, strlen(why) + 1);
	list_append(&survey->devices, &device->entry);
}

static bool admit(struct shunt_host *host, const char *device)
{
	struct shunt_survey *survey = to_context(host)->survey;
	bool admitted = shunt_settings_admit(host->settings, device);

	shunt_append(survey->seen, sizeof(survey->seen), "%s%s", survey->seen[0] ? ", " : "",
		     device);
	survey->admitted |= admitted;
	return admitted;
}

static uint64_t now(struct shunt_host *host)
{
	return shunt_now(to_context(host));
}

static void tick_by(struct shunt_host *host, uint64_t when)
{
	shunt_tick_by(to_context(host), when);
}

static void prove(struct shunt_host *host, const void *data, size_t len,
		  uint8_t proof[SHUNT_PROOF_LEN])
{
	crypto_generichash(proof, SHUNT_PROOF_LEN, data, len, to_context(host)->key, SHUNT_KEY_LEN);
}

static int watch(struct shunt_host *host, struct shunt_watch *what, uint32_t events)
{
	return shunt_watch(to_context(host), what, events);
}

static int run_watches(struct shunt_host *host)
{
	return shunt_run_watches(to_context(host));
}

static const struct shunt_host_ops host_ops = {
	.add_rail = add_rail,
	.note_device = note_device,
	.admit = admit,
	.set_error = shunt_set_error,
	.now = now,
	.tick_by = tick_by,
	.prove = prove,
	.watch = watch,
	.run_watches = run_watches,
	.keep_fd = shunt_fd_keep,
	.close_fd = shunt_fd_close,
	.forget_fd = shunt_fd_forget,
	.link_changed = shunt_link_changed,
	.offer = shunt_path_offer,
	.ready = shunt_path_ready,
	.place = shunt_path_place,
	.deliver = shunt_path_deliver,
	.transferred = shunt_path_transferred,
	.broken = shunt_path_broken,
};

bool shunt_rails_have(const struct shunt *ctx, enum shunt_transport_id transport)
{
	for (int i = 0; i < ctx->rail_count; i++)
		if (ctx->rails[i]->transport == transport && ctx->rails[i]->address_len)
			return true;
	return false;
}

static bool is_wanted(struct shunt *ctx, enum shunt_transport_id transport)
{
	ctx->survey->transport = transport;
	if (ctx->settings.transports & 1U << transport)
		return true;
	note_device(&ctx->host, "-", false, "left out by the setting transports");
	return false;
}

static int open_shm(struct shunt *ctx)
{
	bool wanted = is_wanted(ctx, SHUNT_TRANSPORT_SHM);
	int ret = shunt_shm_open(&ctx->host, wanted, &ctx->shm);

	if (ret)
		return ret;
	if (wanted)
		note_device(&ctx->host, ctx->shm->rail.device, true,
			    "reaches the ranks on this host");
	return add_rail(&ctx->host, &ctx->shm->rail);
}

static int open_verbs(struct shunt *ctx)
{
	const struct shunt_transport *verbs = shunt_plugin_load("verbs", "shunt_transport_verbs");
	int ret;

	if (!verbs || verbs->version != SHUNT_WIRE_VERSION) {
		note_device(&ctx->host, "-", false, "%s",
			    verbs ? "the plug-in is from another release" : shunt_last_error());
		return 0;
	}
	ret = verbs->open(&ctx->host);
	if (!ret || ctx->settings.strict || ctx->settings.transports_named)
		return ret;
	shunt_warn("rank %d goes without RDMA: %s", ctx->host.rank, shunt_last_error());
	return 0;
}

/* What the user asked for by name must exist, unless something else that they named does. */
static int check_choice(struct shunt *ctx)
{
	const struct shunt_survey *survey = ctx->survey;
	char reasons[SHUNT_ERROR_MAX] = "";

	if (ctx->settings.rails[0] && survey->seen[0] && !survey->admitted)
		return shunt_fail(-ENODEV,
				  "the setting rails (%s) admits none of this host's devices: %s",
				  ctx->settings.rails, survey->seen);
	if (ctx->rail_count > 1 || shunt_rails_have(ctx, SHUNT_TRANSPORT_SHM))
		return 0;
	list_for_each(device, &survey->devices, struct device, entry)
		if (ctx->settings.transports & 1U << device->transport)
			shunt_append(reasons, sizeof(reasons), "; %s %s: %s",
				     shunt_transport_names[device->transport], device->name,
				     device->why);
	return shunt_fail(-ENODEV, "nothing in the setting transports has a usable device%s",
			  reasons);
}

/* -1 for a rank that may run anywhere. */
static int own_node(const struct shunt *ctx)
{
	unsigned int node;

	return ctx->place.package == SHUNT_PLACE_SPREAD || getcpu(NULL, &node) ? -1 : (int)node;
}

int shunt_rails_open(struct shunt *ctx)
{
	int ret;

	ctx->host.ops = &host_ops;
	ctx->host.settings = &ctx->settings;
	ctx->host.stats = &ctx->stats;
	ctx->host.id = ctx->place.host;
	ctx->survey = calloc(1, sizeof(*ctx->survey));
	if (!ctx->survey)
		return shunt_fail_memory();
	list_init(&ctx->survey->devices);
	ret = open_shm(ctx);
	if (!ret && is_wanted(ctx, SHUNT_TRANSPORT_VERBS))
		ret = open_verbs(ctx);
	if (!ret && is_wanted(ctx, SHUNT_TRANSPORT_TCP))
		ret = shunt_transport_tcp.open(&ctx->host);
	shunt_adapters_locate(ctx->rails, ctx->rail_count, own_node(ctx));
	return ret ?: check_choice(ctx);
}

void shunt_rails_close(struct shunt *ctx)
{
	while (ctx->rail_count--)
		ctx->rails[ctx->rail_count]->ops->destroy(ctx->rails[ctx->rail_count]);
	if (ctx->survey)
		list_for_each(device, &ctx->survey->devices, struct device, entry)
			free(device);
	free(ctx->survey);
}

void shunt_devices_visit(struct shunt *ctx, void (*visit)(const struct shunt_fact *fact, void *arg),
			 void *arg)
{
	list_for_each(device, &ctx->survey->devices, struct device, entry)
		visit(&(struct shunt_fact){ device->name, shunt_transport_names[device->transport],
					    device->used ? "used" : "unused", device->why },
		      arg);
}
