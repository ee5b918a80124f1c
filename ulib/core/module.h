/* SPDX-License-Identifier: MIT */
/* A context's link to the kernel module, which it can do without. */
#ifndef SHUNT_CORE_MODULE_H
#define SHUNT_CORE_MODULE_H

#include "transport/rail.h"
#include "uapi/shunt.h"

#define SHUNT_DEVICE "/dev/shunt"

struct shunt;
struct shunt_pin;

struct shunt_module {
	/* Without the module, a page that never changes. */
	const struct shunt_shared_page *page;
	/* The page's words, as far as they have been acted on. */
	uint32_t generation;
	uint32_t tuning;
	/* Asks for events only while the module is in use. */
	struct shunt_watch watch;
	/* What the module does for this context, or why it does nothing. */
	char status[200];
};

void shunt_module_open(struct shunt *ctx);
/* After every pin has gone. Harmless for a module that is still zeroed. */
void shunt_module_close(struct shunt *ctx);

static inline bool shunt_module_present(const struct shunt_module *module)
{
	return module->watch.events;
}

/* Whether every pin that has gone stale is known to have. */
static always_inline bool shunt_module_quiet(const struct shunt_module *module)
{
	/* Pairs with the release in the module's shunt_client_advance(). */
	return __atomic_load_n(&module->page->generation, __ATOMIC_ACQUIRE) == module->generation;
}

/* Retires stale pins and follows tuning/. After false, no watched pin can be trusted. */
bool shunt_module_catch_up(struct shunt *ctx);
/* Tells the module of a pin that concerns it. Fails as SHUNT_IOCTL_ADD does. */
int shunt_module_add(struct shunt *ctx, struct shunt_pin *pin);
void shunt_module_remove(struct shunt *ctx, struct shunt_pin *pin);

#endif
