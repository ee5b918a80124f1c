// SPDX-License-Identifier: MIT
/* Talks to /dev/shunt: has it watch pinned ranges, and acts on its news. */
#include "core/module.h"

#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/descriptor.h"
#include "base/text.h"
#include "core/pin.h"
#include "core/progress.h"

static const struct shunt_shared_page no_page;

int shunt_module_add(struct shunt *ctx, struct shunt_pin *pin)
{
	size_t page = (size_t)getpagesize();
	size_t lead = pin->start % page;
	struct shunt_ioctl_add add = {
		.start = pin->start - lead,
		.length = roundup(lead + pin->len, page),
		.cookie = (uintptr_t)pin,
		.flags = (pin->access & SHUNT_ACCESS_LOCAL_WRITE ? SHUNT_ADD_WRITE : 0) |
			 (pin->kind == SHUNT_PIN_PROMISED ? SHUNT_ADD_PROMISED : 0),
	};

	if (pin->kind == SHUNT_PIN_ONCE || !shunt_module_present(&ctx->module))
		return 0;
	/* Any signal interrupts the setting up of a process's first notifier. */
	pin->id = (int)TEMP_FAILURE_RETRY(ioctl(ctx->module.watch.fd, SHUNT_IOCTL_ADD, &add));
	return pin->id < 0 ? -errno : 0;
}

void shunt_module_remove(struct shunt *ctx, struct shunt_pin *pin)
{
	struct shunt_ioctl_remove remove = { .id = (uint32_t)pin->id };

	if (pin->id >= 0)
		ioctl(ctx->module.watch.fd, SHUNT_IOCTL_REMOVE, &remove);
	pin->id = -1;
}

static bool collect(struct shunt *ctx)
{
	/* Zeroed for valgrind, which cannot know that the call fills it. */
	uint64_t cookies[32] = { 0 };
	struct shunt_ioctl_collect request = { (uintptr_t)cookies, ARRAY_SIZE(cookies), 0 };
	int count;

	do {
		count = ioctl(ctx->module.watch.fd, SHUNT_IOCTL_COLLECT, &request);
		for (int i = 0; i < count; i++) {
			struct shunt_pin *pin = (struct shunt_pin *)(uintptr_t)cookies[i];

			pin->id = -1;
			ctx->stats.registrations_spoiled++;
			shunt_pin_retire(ctx, pin);
		}
	} while (count == ARRAY_SIZE(cookies));
	return count >= 0;
}

static bool hear_news(struct shunt *ctx)
{
	struct shunt_module *module = &ctx->module;
	/* Pairs with the release in the module's shunt_client_advance(). */
	uint32_t generation = __atomic_load_n(&module->page->generation, __ATOMIC_ACQUIRE);
	uint32_t tuning;

	if (!collect(ctx))
		return false;
	module->generation = generation;
	/* Only now, since the collection has also silenced poll about a later write. */
	tuning = __atomic_load_n(&module->page->tuning, __ATOMIC_RELAXED);
	if (tuning != module->tuning) {
		module->tuning = tuning;
		if (shunt_settings_follow(&ctx->settings))
			shunt_warn("this job keeps its settings: %s", shunt_last_error());
		shunt_cache_set_limit(ctx);
	}
	return true;
}

bool shunt_module_catch_up(struct shunt *ctx)
{
	return shunt_module_quiet(&ctx->module) || hear_news(ctx);
}

/* So that memory which the program has freed is unpinned even while it makes no call. */
static void on_readable(struct shunt_watch *watch, uint32_t events)
{
	hear_news(container_of(watch, struct shunt, module.watch));
}

static int attach(struct shunt *ctx)
{
	struct shunt_module *module = &ctx->module;
	int version = ioctl(module->watch.fd, SHUNT_IOCTL_VERSION, NULL);
	void *page;

	if (version < 0)
		return shunt_fail_errno("it does not tell its version");
	if (version != SHUNT_UAPI_VERSION)
		return shunt_fail(-EPROTO,
				  "shunt.ko has interface version %d, and this library %d: "
				  "install both from one release",
				  version, SHUNT_UAPI_VERSION);
	page = mmap(NULL, sizeof(*module->page), PROT_READ, MAP_SHARED, module->watch.fd, 0);
	if (page == MAP_FAILED)
		return shunt_fail_errno("cannot map it");
	module->page = page;
	/* tuning/ may have been written between the loading of the settings and the opening. */
	return shunt_settings_follow(&ctx->settings) ?: shunt_watch(ctx, &module->watch, EPOLLIN);
}

static int open_device(struct shunt *ctx)
{
	int fd = shunt_fd_keep(open(SHUNT_DEVICE, O_RDONLY | O_CLOEXEC));

	ctx->module.watch = (struct shunt_watch){ .fd = fd, .ready = on_readable };
	if (fd >= 0)
		return attach(ctx);
	if (errno == ENOENT)
		return shunt_fail(-ENOENT,
				  "shunt.ko is not loaded, or this container lacks its device");
	if (errno == EDQUOT)
		return shunt_fail(-EDQUOT, "this user has reached memory/max_opens_per_user");
	return shunt_fail_errno("cannot open it");
}

void shunt_module_open(struct shunt *ctx)
{
	struct shunt_module *module = &ctx->module;

	module->page = &no_page;
	if (open_device(ctx)) {
		shunt_module_close(ctx);
		shunt_append(module->status, sizeof(module->status),
			     "%s; only memory from shunt_alloc or shunt_register is cached",
			     shunt_last_error());
	} else {
		shunt_append(module->status, sizeof(module->status),
			     "interface version %d; the registrations of any memory are cached",
			     SHUNT_UAPI_VERSION);
	}
}

void shunt_module_close(struct shunt *ctx)
{
	struct shunt_module *module = &ctx->module;

	if (!module->page)
		return;
	shunt_watch(ctx, &module->watch, 0);
	if (module->page != &no_page)
		munmap((void *)module->page, sizeof(*module->page));
	shunt_fd_close(module->watch.fd);
	*module = (struct shunt_module){ .page = &no_page, .watch.fd = -1 };
}
