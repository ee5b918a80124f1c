// SPDX-License-Identifier: GPL-2.0 OR MIT
/* KUnit: regions of a real address space turn stale exactly when their pages change. */
#include "kmod/module.h"

#include <kunit/test.h>
#include <linux/mman.h>
#include <linux/uaccess.h>

#define PAGES 8

struct fixture {
	struct shunt_client *client;
	/* PAGES to watch, and one more for cookies. */
	unsigned long base;
};

static unsigned long page_at(struct kunit *test, int index)
{
	struct fixture *fixture = test->priv;

	return fixture->base + index * PAGE_SIZE;
}

static struct shunt_client *client_of(struct kunit *test)
{
	struct fixture *fixture = test->priv;

	return fixture->client;
}

/* The cookie is the index of the first page. */
static int add(struct kunit *test, int first, int count, u32 flags)
{
	struct shunt_ioctl_add request = { page_at(test, first), count * PAGE_SIZE, first, flags };

	return shunt_region_add(client_of(test), &request);
}

/* Returns a bit for each cookie. */
static unsigned long collect(struct kunit *test, u32 room)
{
	struct shunt_ioctl_collect request = { page_at(test, PAGES), room };
	int count = shunt_region_collect(client_of(test), &request);
	u64 __user *cookies = u64_to_user_ptr(request.cookies);
	unsigned long bits = 0;
	u64 cookie;

	KUNIT_ASSERT_GE(test, count, 0);
	while (count--) {
		KUNIT_ASSERT_EQ(test, get_user(cookie, &cookies[count]), 0);
		bits |= BIT(cookie);
	}
	return bits;
}

static void only_overlapping_regions_turn_stale(struct kunit *test)
{
	KUNIT_ASSERT_GE(test, add(test, 0, 2, SHUNT_ADD_WRITE), 0);
	KUNIT_ASSERT_GE(test, add(test, 1, 2, SHUNT_ADD_WRITE), 0);
	KUNIT_ASSERT_GE(test, add(test, 2, 2, SHUNT_ADD_WRITE), 0);
	KUNIT_ASSERT_GE(test, add(test, 3, 1, SHUNT_ADD_WRITE), 0);
	KUNIT_EXPECT_EQ(test, client_of(test)->page->generation, 0);
	vm_munmap(page_at(test, 2), PAGE_SIZE);
	KUNIT_EXPECT_EQ(test, client_of(test)->page->generation, 2);
	KUNIT_EXPECT_EQ(test, collect(test, PAGES), BIT(1) | BIT(2));
	KUNIT_EXPECT_EQ(test, atomic64_read(&shunt_totals[SHUNT_BYTES]), 3 * PAGE_SIZE);
}

static void neighbours_never_reach_the_notifier(struct kunit *test)
{
	s64 before = atomic64_read(&shunt_invalidations);

	KUNIT_ASSERT_GE(test, add(test, 1, 1, SHUNT_ADD_WRITE), 0);
	vm_munmap(page_at(test, 0), PAGE_SIZE);
	vm_munmap(page_at(test, 2), PAGE_SIZE);
	KUNIT_EXPECT_EQ(test, atomic64_read(&shunt_invalidations), before);
}

static void a_region_is_reported_once(struct kunit *test)
{
	KUNIT_ASSERT_GE(test, add(test, 0, 2, SHUNT_ADD_WRITE), 0);
	vm_munmap(page_at(test, 0), PAGE_SIZE);
	vm_munmap(page_at(test, 1), PAGE_SIZE);
	KUNIT_EXPECT_EQ(test, client_of(test)->page->generation, 1);
	KUNIT_EXPECT_EQ(test, collect(test, PAGES), BIT(0));
	KUNIT_EXPECT_EQ(test, collect(test, PAGES), 0);
}

static void a_short_collection_leaves_news(struct kunit *test)
{
	struct shunt_client *client = client_of(test);

	KUNIT_ASSERT_GE(test, add(test, 0, 1, 0), 0);
	KUNIT_ASSERT_GE(test, add(test, 1, 1, 0), 0);
	vm_munmap(page_at(test, 0), 2 * PAGE_SIZE);
	KUNIT_EXPECT_EQ(test, collect(test, 1), BIT(0));
	KUNIT_EXPECT_NE(test, client->collected, client->page->generation);
	KUNIT_EXPECT_EQ(test, collect(test, 1), BIT(1));
	KUNIT_EXPECT_EQ(test, client->collected, client->page->generation);
}

static void a_removed_region_is_not_reported(struct kunit *test)
{
	struct shunt_ioctl_remove request = { add(test, 0, 1, 0) };

	vm_munmap(page_at(test, 0), PAGE_SIZE);
	KUNIT_EXPECT_EQ(test, shunt_region_remove(client_of(test), &request), 0);
	KUNIT_EXPECT_EQ(test, shunt_region_remove(client_of(test), &request), -ENOENT);
	KUNIT_EXPECT_EQ(test, collect(test, PAGES), 0);
}

/* Fresh pages are the hardest case: a read maps the zero page, and a pin then replaces it. */
static void pinning_afterwards_changes_nothing(struct kunit *test)
{
	for (int write = 0; write < 2; write++) {
		unsigned int flags = FOLL_LONGTERM | (write ? FOLL_WRITE : 0);
		struct page *page;

		KUNIT_ASSERT_GE(test, add(test, write, 1, write ? SHUNT_ADD_WRITE : 0), 0);
		KUNIT_ASSERT_EQ(test, pin_user_pages_fast(page_at(test, write), 1, flags, &page),
				1);
		unpin_user_page(page);
	}
	KUNIT_EXPECT_EQ(test, client_of(test)->page->generation, 0);
}

static void a_promised_region_is_only_counted(struct kunit *test)
{
	KUNIT_ASSERT_GE(test, add(test, 0, 1, SHUNT_ADD_PROMISED), 0);
	vm_munmap(page_at(test, 0), PAGE_SIZE);
	KUNIT_EXPECT_EQ(test, client_of(test)->page->generation, 0);
	KUNIT_EXPECT_EQ(test, atomic64_read(&shunt_totals[SHUNT_BYTES]), PAGE_SIZE);
}

static void a_hole_is_refused_and_refunded(struct kunit *test)
{
	vm_munmap(page_at(test, 3), PAGE_SIZE);
	KUNIT_EXPECT_EQ(test, add(test, 0, PAGES, 0), -EFAULT);
	KUNIT_EXPECT_EQ(test, atomic64_read(&shunt_totals[SHUNT_BYTES]), 0);
}

static int set_up(struct kunit *test)
{
	struct fixture *fixture = kunit_kzalloc(test, sizeof(*fixture), GFP_KERNEL);
	struct shunt_client *client;

	KUNIT_ASSERT_NOT_NULL(test, fixture);
	fixture->base = kunit_vm_mmap(test, NULL, 0, (PAGES + 1) * PAGE_SIZE,
				      PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, 0);
	KUNIT_ASSERT_NE(test, fixture->base, 0);
	client = shunt_client_create();
	KUNIT_ASSERT_NOT_ERR_OR_NULL(test, client);
	fixture->client = client;
	test->priv = fixture;
	return 0;
}

static void tear_down(struct kunit *test)
{
	if (test->priv)
		shunt_client_destroy(client_of(test));
	for (int resource = 0; resource < SHUNT_RESOURCES; resource++)
		KUNIT_EXPECT_EQ(test, atomic64_read(&shunt_totals[resource]), 0);
}

static struct kunit_case cases[] = {
	KUNIT_CASE(only_overlapping_regions_turn_stale),
	KUNIT_CASE(neighbours_never_reach_the_notifier),
	KUNIT_CASE(a_region_is_reported_once),
	KUNIT_CASE(a_short_collection_leaves_news),
	KUNIT_CASE(a_removed_region_is_not_reported),
	KUNIT_CASE(pinning_afterwards_changes_nothing),
	KUNIT_CASE(a_promised_region_is_only_counted),
	KUNIT_CASE(a_hole_is_refused_and_refunded),
	{},
};

static struct kunit_suite suite = {
	.name = "shunt-region",
	.init = set_up,
	.exit = tear_down,
	.test_cases = cases,
};

kunit_test_suite(suite);
