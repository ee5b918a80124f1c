/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/*
 * What the module's files share.
 *
 * A client's `mutex` is taken before the kernel's memory locks, and its `lock`
 * inside them, by the MMU notifier; so `lock` is a leaf, and nothing allocates
 * under it. No lock that two users share is held while waiting on an address space.
 */
#ifndef SHUNT_KMOD_MODULE_H
#define SHUNT_KMOD_MODULE_H

#undef pr_fmt
#define pr_fmt(format) KBUILD_MODNAME ": " format

#include <linux/device.h>
#include <linux/mutex.h>
#include <linux/spinlock.h>
#include <linux/uidgid.h>
#include <linux/wait.h>
#include <linux/workqueue.h>
#include <linux/xarray.h>

#include "kmod/compat.h"
#include "uapi/shunt.h"

/* account.c */

enum shunt_resource {
	SHUNT_OPENS,
	SHUNT_REGIONS,
	SHUNT_BYTES,
	SHUNT_RESOURCES,
};

/* For each user. */
extern atomic64_t shunt_ceilings[SHUNT_RESOURCES];
/* Over all users. */
extern atomic64_t shunt_totals[SHUNT_RESOURCES];
extern atomic64_t shunt_refusals;

struct shunt_account;

/* Charges one open to the user. -EDQUOT past the ceiling, like the charge of a region. */
struct shunt_account *shunt_account_open(kuid_t user);
void shunt_account_close(struct shunt_account *account);
int shunt_account_charge(struct shunt_account *account, u64 bytes);
void shunt_account_refund(struct shunt_account *account, u64 bytes);

/* client.c */

/* An open file of /dev/shunt. */
struct shunt_client {
	struct list_head link;
	/* The opener's, held by mmgrab(), so that its address is never another's. */
	struct mm_struct *mm;
	struct shunt_account *account;
	wait_queue_head_t readers;
	/* Removes the regions once `mm` is gone, as another process may hold the file. */
	struct work_struct cleanup;
	/* Guards `regions`, and keeps each of them alive. */
	struct mutex mutex;
	struct xarray regions;
	/* Guards what follows, and writes to the page. */
	spinlock_t lock;
	struct list_head stale;
	struct shunt_shared_page *page;
	/* The generation at which a collection last left nothing. */
	u32 collected;
};

/* For the current process. */
struct shunt_client *shunt_client_create(void);
void shunt_client_destroy(struct shunt_client *client);
/* Under the client's `lock`. The caller wakes `readers` after unlocking. */
void shunt_client_advance(struct shunt_client *client);
/* Tells every client that a file of tuning/ has been written. */
void shunt_clients_retune(void);

/* region.c */

extern atomic64_t shunt_invalidations;

/* These three are the ioctls, and need current->mm to be the client's. */
int shunt_region_add(struct shunt_client *client, const struct shunt_ioctl_add *add);
int shunt_region_remove(struct shunt_client *client, const struct shunt_ioctl_remove *remove);
int shunt_region_collect(struct shunt_client *client, const struct shunt_ioctl_collect *collect);
void shunt_region_remove_all(struct shunt_client *client);

/* parse.c */

enum shunt_syntax {
	SHUNT_COUNT,
	SHUNT_SIZE,
	SHUNT_TIME,
};

#define SHUNT_VALUE_ROOM 256

/* Copies a write to sysfs, and returns it trimmed; NULL if it is too long, or is not text. */
char *shunt_parse_write(char value[SHUNT_VALUE_ROOM], const char *text, size_t length);
/* A whole number and its unit, in either case. Gives bytes or nanoseconds. */
int shunt_parse_number(const char *text, enum shunt_syntax syntax, u64 low, u64 high, u64 *value);

/* memory.c and tuning.c */

extern const struct attribute_group shunt_memory_group;
extern const struct attribute_group shunt_tuning_group;

#endif
