// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * Watched regions. The module holds no page: rdma-core pins them, and this file
 * says when such a pin has stopped matching what the process sees.
 */
#include "kmod/module.h"

#include <linux/mmu_notifier.h>
#include <linux/sched/signal.h>
#include <linux/slab.h>
#include <linux/uaccess.h>

#define FAULT_BATCH 64

struct shunt_region {
	struct mmu_interval_notifier notifier;
	struct shunt_client *client;
	u64 length;
	u64 cookie;
	u32 id;
	/* Under the client's lock: from when the caller may rely on the region until it is stale.
	 */
	bool armed;
	/* Under the same lock: on the client's list while stale. */
	struct list_head link;
};

atomic64_t shunt_invalidations;

/*
 * Runs before the pages change, in whichever task changes them, and never
 * sleeps. A change of protection counts too: whoever write-protects a page, for
 * writeback or copy-on-write, expects to hear of the next write, and a device tells nobody.
 */
static bool invalidate(struct mmu_interval_notifier *notifier,
		       const struct mmu_notifier_range *range, unsigned long sequence)
{
	struct shunt_region *region = container_of(notifier, struct shunt_region, notifier);
	struct shunt_client *client = region->client;
	bool was_armed;

	spin_lock(&client->lock);
	mmu_interval_set_seq(notifier, sequence);
	was_armed = region->armed;
	if (was_armed) {
		region->armed = false;
		list_add_tail(&region->link, &client->stale);
		shunt_client_advance(client);
	}
	spin_unlock(&client->lock);

	atomic64_inc(&shunt_invalidations);
	if (range->event == MMU_NOTIFY_RELEASE)
		schedule_work(&client->cleanup);
	else if (was_armed)
		wake_up_interruptible(&client->readers);
	return true;
}

static const struct mmu_interval_notifier_ops notifier_ops = {
	.invalidate = invalidate,
};

/*
 * Pins as ib_umem_get() will, and lets go at once. Whatever pinning changes, by
 * breaking copy-on-write or leaving a movable zone, so changes before the watch starts.
 * Old kernels break copy-on-write even for reading, which costs the caller a second try.
 */
static int fault_in(unsigned long start, unsigned long length, bool write)
{
	unsigned int flags = FOLL_LONGTERM | (write ? FOLL_WRITE : 0);
	struct page *pages[FAULT_BATCH];

	while (length) {
		int count = min_t(unsigned long, length >> PAGE_SHIFT, FAULT_BATCH);

		if (fatal_signal_pending(current))
			return -EINTR;
		count = pin_user_pages_fast(start, count, flags, pages);
		if (count <= 0)
			return count ?: -EFAULT;
		unpin_user_pages(pages, count);
		start += count * PAGE_SIZE;
		length -= count * PAGE_SIZE;
		cond_resched();
	}
	return 0;
}

/* Waits out the changes that began before the notifier was there to hear of them. */
static bool arm(struct shunt_region *region)
{
	unsigned long sequence = mmu_interval_read_begin(&region->notifier);
	bool armed;

	spin_lock(&region->client->lock);
	armed = !mmu_interval_read_retry(&region->notifier, sequence);
	region->armed = armed;
	spin_unlock(&region->client->lock);
	return armed;
}

/* Returns the region's id. Even a promised one has a notifier, to hear of its process's end. */
static int watch(struct shunt_region *region, unsigned long start, bool promised)
{
	struct shunt_client *client = region->client;
	int error;

	error = xa_alloc(&client->regions, &region->id, region, xa_limit_31b, GFP_KERNEL_ACCOUNT);
	if (error)
		return error;
	error = mmu_interval_notifier_insert(&region->notifier, client->mm, start, region->length,
					     &notifier_ops);
	if (!error) {
		if (promised || arm(region))
			return region->id;
		mmu_interval_notifier_remove(&region->notifier);
		error = -EAGAIN;
	}
	xa_erase(&client->regions, region->id);
	return error;
}

static int create(struct shunt_client *client, unsigned long start,
		  const struct shunt_ioctl_add *add)
{
	struct shunt_region *region = kzalloc(sizeof(*region), GFP_KERNEL_ACCOUNT);
	int id;

	if (!region)
		return -ENOMEM;
	region->client = client;
	region->length = add->length;
	region->cookie = add->cookie;
	INIT_LIST_HEAD(&region->link);

	mutex_lock(&client->mutex);
	id = watch(region, start, add->flags & SHUNT_ADD_PROMISED);
	mutex_unlock(&client->mutex);
	if (id < 0)
		kfree(region);
	return id;
}

int shunt_region_add(struct shunt_client *client, const struct shunt_ioctl_add *add)
{
	unsigned long start = add->start;
	int result;

	if (add->reserved || (add->flags & ~(SHUNT_ADD_WRITE | SHUNT_ADD_PROMISED)) ||
	    !add->length || !PAGE_ALIGNED(add->start | add->length))
		return -EINVAL;
	if (start != add->start || add->length > ULONG_MAX - start)
		return -EFAULT;
	/* Pinning ignores a pointer's tag, and notifiers never see one. */
	start = untagged_addr(start);

	result = shunt_account_charge(client->account, add->length);
	if (result)
		return result;
	result = fault_in(start, add->length, add->flags & SHUNT_ADD_WRITE);
	if (!result)
		result = create(client, start, add);
	if (result < 0)
		shunt_account_refund(client->account, add->length);
	return result;
}

static void destroy(struct shunt_region *region)
{
	struct shunt_client *client = region->client;

	lockdep_assert_held(&client->mutex);
	/* First, or the notifier could put the region back on the list. */
	mmu_interval_notifier_remove(&region->notifier);
	spin_lock(&client->lock);
	list_del(&region->link);
	spin_unlock(&client->lock);
	xa_erase(&client->regions, region->id);
	shunt_account_refund(client->account, region->length);
	kfree(region);
	cond_resched();
}

int shunt_region_remove(struct shunt_client *client, const struct shunt_ioctl_remove *remove)
{
	struct shunt_region *region;

	if (remove->reserved)
		return -EINVAL;
	mutex_lock(&client->mutex);
	region = xa_load(&client->regions, remove->id);
	if (region)
		destroy(region);
	mutex_unlock(&client->mutex);
	return region ? 0 : -ENOENT;
}

void shunt_region_remove_all(struct shunt_client *client)
{
	struct shunt_region *region;
	unsigned long id;

	mutex_lock(&client->mutex);
	xa_for_each(&client->regions, id, region)
		destroy(region);
	mutex_unlock(&client->mutex);
}

static struct shunt_region *first_stale(struct shunt_client *client)
{
	struct shunt_region *region;

	spin_lock(&client->lock);
	region = list_first_entry_or_null(&client->stale, struct shunt_region, link);
	if (!region)
		client->collected = client->page->generation;
	spin_unlock(&client->lock);
	return region;
}

int shunt_region_collect(struct shunt_client *client, const struct shunt_ioctl_collect *collect)
{
	u64 __user *cookies = u64_to_user_ptr(collect->cookies);
	struct shunt_region *region;
	int count = 0;

	if (collect->reserved || !collect->room || collect->room > INT_MAX)
		return -EINVAL;
	mutex_lock(&client->mutex);
	while ((region = first_stale(client)) && count < collect->room) {
		if (put_user(region->cookie, &cookies[count])) {
			count = -EFAULT;
			break;
		}
		destroy(region);
		count++;
	}
	mutex_unlock(&client->mutex);
	return count;
}
