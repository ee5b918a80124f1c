// SPDX-License-Identifier: MIT
/* Starts and ends a context. */
#include <sodium.h>
#include <sys/epoll.h>
#include <sys/mman.h>

#include "base/descriptor.h"
#include "core/layout.h"
#include "core/rails.h"
#include "core/region.h"
#include "core/window.h"

/* Once all have reached the last barrier, no goodbye is worth a longer wait. */
#define FAREWELL_MS 200
#define CONFIG_SIZE_MAX 4096

const char *shunt_version(void)
{
	return SHUNT_VERSION;
}

struct shunt_team *shunt_world(struct shunt *ctx)
{
	if (!ctx || !ctx->alive)
		shunt_set_error(
			"the context is NULL, or belongs to the parent of this forked child");
	return ctx ? ctx->world : NULL;
}

/* A shorter struct is from an older program; a longer one may not use what we do not know. */
static int read_config(struct shunt_config *config, const struct shunt_config *given)
{
	if (!given)
		return 0;
	if (given->size < sizeof(given->size) || given->size > CONFIG_SIZE_MAX ||
	    given->size % sizeof(given->size))
		return shunt_fail(-EINVAL, "the config's size is %zu; set it to its sizeof",
				  given->size);
	if (given->size > sizeof(*config) &&
	    !sodium_is_zero((const uint8_t *)(given + 1), given->size - sizeof(*config)))
		return shunt_fail(-E2BIG, "the config's size covers fields that Shunt %s lacks",
				  SHUNT_VERSION);
	memcpy(config, given, MIN(given->size, sizeof(*config)));
	return shunt_check_flags(config->flags, SHUNT_INIT_NO_HELPER);
}

/* Its own pages, which fork() wipes: so a child's calls fail, and touch nothing. */
static struct shunt *map_context(void)
{
	struct shunt *ctx = mmap(NULL, sizeof(*ctx), PROT_READ | PROT_WRITE,
				 MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (ctx == MAP_FAILED)
		return NULL;
	madvise(ctx, sizeof(*ctx), MADV_WIPEONFORK);
	ctx->alive = true;
	ctx->epoll = ctx->helper.kick = ctx->helper.descriptor = -1;
	ctx->next_tick = UINT64_MAX;
	list_init(&ctx->known_peers);
	list_init(&ctx->backlog);
	list_init(&ctx->tasks);
	list_init(&ctx->teams);
	list_init(&ctx->cache.idle);
	shunt_lock_init(&ctx->lock);
	return ctx;
}

/* Paths close first, so that no NIC touches memory that is being unpinned. */
static void destroy(struct shunt *ctx)
{
	shunt_helper_stop(ctx);
	shunt_peers_close(ctx);
	shunt_windows_close(ctx);
	shunt_requests_close(ctx);
	shunt_teams_close(ctx);
	shunt_regions_close(ctx);
	shunt_cache_close(ctx);
	shunt_module_close(ctx);
	shunt_matcher_close(ctx);
	shunt_rails_close(ctx);
	shunt_pool_empty(&ctx->pool);
	shunt_fd_close(ctx->epoll);
	if (ctx->boot)
		ctx->boot->ops->close(ctx->boot);
	free(ctx->collectives);
	pthread_mutex_destroy(&ctx->lock.mutex);
	munmap(ctx, sizeof(*ctx));
}

static int open_locally(struct shunt *ctx)
{
	size_t senders = (size_t)MAX(ctx->boot->size - 1, 1) * SHUNT_CLASSES;
	int ret = shunt_settings_load(&ctx->settings, ctx->config.settings);

	if (ret)
		return ret;
	ctx->host.rank = ctx->boot->rank;
	ctx->host.size = ctx->boot->size;
	ctx->credit = (uint32_t)MIN(ctx->settings.unexpected_limit / senders, SHUNT_CREDIT_MAX);
	ctx->peers = calloc((size_t)ctx->host.size, sizeof(void *));
	if (!ctx->peers)
		return shunt_fail_memory();
	ctx->epoll = shunt_fd_keep(epoll_create1(EPOLL_CLOEXEC));
	if (ctx->epoll < 0)
		return shunt_fail_errno("cannot make an epoll set");
	if (sodium_init() < 0)
		return shunt_fail(-EIO, "libsodium cannot start");
	shunt_module_open(ctx);
	shunt_cache_set_limit(ctx);
	return shunt_topology_locate(&ctx->place) ?: shunt_requests_open(ctx) ?: shunt_rails_open(ctx);
}

static bool has_unsent(struct shunt *ctx)
{
	list_for_each(peer, &ctx->known_peers, struct shunt_peer, entry)
		if (!peer->error &&
		    (shunt_sequence_pending(peer) || (peer->link && !peer->link->greeted)))
			return true;
	return false;
}

/* Says goodbye to each peer in use, and waits until they have all that we sent. */
static void take_leave(struct shunt *ctx, int timeout_ms)
{
	struct shunt_waiter waiter = { .timeout_ms = timeout_ms };

	ctx->closing = ctx->leaving = true;
	list_for_each(peer, &ctx->known_peers, struct shunt_peer, entry)
		if (peer->rail && peer->rank != ctx->host.rank)
			shunt_post(peer, (struct shunt_header){ .type = SHUNT_PACKET_BYE }, NULL,
				   0);
	while (has_unsent(ctx) && shunt_wait_step(ctx, &waiter))
		;
}

static int join(struct shunt *ctx)
{
	char cause[SHUNT_ERROR_MAX];
	int ret;

	shunt_lock(&ctx->lock);
	ret = shunt_world_open(ctx);
	if (ret) {
		/* The others need our last packets to reach the same verdict. */
		shunt_save_error(cause);
		take_leave(ctx, 10 * FAREWELL_MS);
		shunt_set_error("%s", cause);
	}
	return shunt_leave(ctx, ret);
}

int shunt_init(const struct shunt_config *config, struct shunt **ctx)
{
	struct shunt *made;
	int ret;

	if (!ctx)
		return shunt_fail_null("the place for the context");
	*ctx = NULL;
	made = map_context();
	if (!made)
		return shunt_fail_memory();
	ret = shunt_matcher_open(made) ?: read_config(&made->config, config);
	ret = ret ?: shunt_boot_open(&made->config, &made->boot);
	ret = ret ?: open_locally(made);
	ret = ret ?: shunt_card_publish(made);
	if (!ret && !(made->config.flags & SHUNT_INIT_NO_HELPER))
		ret = shunt_helper_start(made);
	ret = ret ?: join(made);
	if (ret)
		destroy(made);
	else
		*ctx = made;
	return ret;
}

int shunt_finalize(struct shunt *ctx)
{
	int ret = ctx ? shunt_enter(ctx) : shunt_fail_null("the context");

	if (ret)
		return ret;
	ctx->closing = true;
	/* With a rank dead there is no barrier, and the others may still need what we sent. */
	ret = shunt_exchange(shunt_whole_team(ctx->world), NULL, 0, NULL);
	take_leave(ctx, ret ? -1 : FAREWELL_MS);
	if (ctx->settings.rail_report)
		shunt_rails_report(ctx);
	shunt_unlock(&ctx->lock);
	destroy(ctx);
	return 0;
}
