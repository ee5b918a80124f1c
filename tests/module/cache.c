// SPDX-License-Identifier: MIT
/*
 * Usage: cache [watched]
 *
 * Which pins are made, kept and dropped, seen from a rail that only counts. The cases chosen by
 * `watched` need the module.
 */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <sys/mman.h>

#include "client.h"
#include "core/region.h"
#include "sysfs.h"

#define SPACE (8 * MIB)
#define SHORT (64 * KIB)
#define LONG (512 * KIB)
#define READ SHUNT_ACCESS_REMOTE_READ
#define WRITE SHUNT_ACCESS_LOCAL_WRITE
#define WINDOW (READ | WRITE | SHUNT_ACCESS_REMOTE_WRITE)

static struct shunt *ctx;
static char *space;

static struct {
	int made;
	int live;
	unsigned int last_access;
	/* For this many calls, the call fails with `error`; or with none, the pages change in it.
	 */
	int troubles;
	int error;
} nic;

static int count_pin(struct shunt_rail *rail, void *buf, size_t len, unsigned int access,
		     struct shunt_key *key)
{
	if (nic.troubles) {
		nic.troubles--;
		if (nic.error)
			return nic.error;
		assert_int_equal(madvise(buf, len, MADV_DONTNEED), 0);
	}
	nic.made++;
	nic.live++;
	nic.last_access = access;
	return 0;
}

static void count_unpin(struct shunt_rail *rail, struct shunt_key *key)
{
	nic.live--;
}

static const struct shunt_rail_ops ops = { .pin = count_pin, .unpin = count_unpin };
static struct shunt_rail rail = { .ops = &ops, .packet_max = 8 * KIB, .pin_min = LONG, .index = 1 };

static struct shunt_pin *acquire(size_t offset, size_t len, unsigned int access)
{
	uintptr_t start = (uintptr_t)space + offset;
	struct shunt_pin *pin =
		shunt_pin_acquire(ctx, &rail, space + offset, len, access, access == WINDOW);

	assert_true(!pin || (pin->start <= start && start + len <= pin->start + pin->len));
	assert_true(!pin || !(access & ~pin->access));
	return pin;
}

/* Returns whether the transfer would go without a copy. */
static bool transfer(size_t offset, size_t len, unsigned int access)
{
	struct shunt_pin *pin = acquire(offset, len, access);

	shunt_pin_release(ctx, pin);
	return pin;
}

static void expect_pins(int made, int live)
{
	assert_int_equal(nic.made, made);
	assert_int_equal(nic.live, live);
}

static void promise(size_t offset, size_t len)
{
	assert_int_equal(shunt_register(ctx, space + offset, len, 0), 0);
}

static void discard(size_t offset, size_t len)
{
	assert_int_equal(madvise(space + offset, len, MADV_DONTNEED), 0);
}

static void page_map_agrees_with_an_array(void **state)
{
	struct shunt_page_map map = { 0 };
	static void *model[4096];
	unsigned int seed = 1;

	for (int step = 0; step < 40000 + (int)ARRAY_SIZE(model); step++) {
		size_t index =
			step < 40000 ? rand_r(&seed) % ARRAY_SIZE(model) : (size_t)step - 40000;
		/* Three bits of the index go to the top of each level's nine. */
		uintptr_t address = (index & 7) << 18 | (index >> 3 & 7) << 27 |
				    (index >> 6 & 7) << 36 | index >> 9 << 45;

		assert_ptr_equal(shunt_page_map_get(&map, address + 4095), model[index]);
		assert_null(shunt_page_map_get(&map, address + 4096));
		model[index] = step < 40000 && rand_r(&seed) % 3 ? &model[step % 7] : NULL;
		assert_true(shunt_page_map_set(&map, address, model[index]));
	}
	assert_null(map.root);
}

static void unwatched_memory_is_copied_or_pinned_each_time(void **state)
{
	if (shunt_module_present(&ctx->module))
		skip();
	assert_false(transfer(0, LONG - 1, READ));
	assert_true(transfer(0, LONG, READ));
	assert_true(transfer(0, LONG, READ));
	expect_pins(2, 0);
	assert_false(transfer(0, MIB + 1, READ));
}

static void a_region_gets_only_the_access_that_it_has_needed(void **state)
{
	promise(1, SHORT);
	assert_true(transfer(100, 8, READ));
	assert_true(transfer(1, SHORT, 0));
	assert_int_equal(nic.last_access, READ);
	assert_true(transfer(200, 8, WRITE));
	assert_true(transfer(300, 8, READ));
	assert_int_equal(nic.last_access, READ | WRITE);
	expect_pins(2, 1);
	assert_int_equal(shunt_deregister(ctx, space + 1), 0);
	expect_pins(2, 0);
}

static void a_pin_in_use_outlives_its_replacement(void **state)
{
	struct shunt_pin *pin;

	promise(0, SHORT);
	pin = acquire(0, 8, READ);
	assert_true(transfer(0, 8, WRITE));
	expect_pins(2, 2);
	assert_int_equal(shunt_deregister(ctx, space), -EBUSY);
	shunt_pin_release(ctx, pin);
	expect_pins(2, 1);
}

static void peers_can_write_only_a_window_and_only_while_it_lasts(void **state)
{
	struct shunt_pin *pin;

	promise(0, SHORT);
	pin = acquire(8, 100, WINDOW);
	assert_int_equal(pin->len, 100);
	shunt_pin_release(ctx, pin);
	pin = acquire(0, SHORT, WINDOW);
	assert_true(transfer(8, 100, READ));
	shunt_pin_release(ctx, pin);
	expect_pins(2, 0);
}

static void the_least_recently_used_pin_makes_room(void **state)
{
	struct shunt_pin *busy[2];

	for (size_t i = 0; i < 3; i++)
		promise(i * LONG, LONG);
	assert_true(transfer(0, 8, READ) && transfer(LONG, 8, READ) && transfer(0, 8, READ));
	busy[0] = acquire(2 * LONG, LONG, READ);
	busy[1] = acquire(0, 8, READ);
	expect_pins(3, 2);
	assert_false(transfer(LONG, LONG, READ));
	assert_int_equal(ctx->stats.registrations_evicted, 1);

	ctx->settings.pinned_limit = 0;
	shunt_cache_set_limit(ctx);
	expect_pins(3, 2);
	shunt_pin_release(ctx, busy[0]);
	shunt_pin_release(ctx, busy[1]);
	expect_pins(3, 0);
}

static void a_full_nic_gets_a_second_try_and_bad_memory_none(void **state)
{
	promise(0, SHORT);
	promise(SHORT, SHORT);
	assert_true(transfer(0, 8, READ));
	nic.error = -ENOMEM;
	nic.troubles = 1;
	assert_true(transfer(SHORT, 8, READ));
	expect_pins(2, 1);

	nic.error = -EFAULT;
	nic.troubles = 2;
	assert_false(transfer(0, 8, READ) || transfer(0, 8, READ));
	assert_int_equal(nic.troubles, 1);
}

static void regions_that_never_fit_together_are_mostly_copied(void **state)
{
	promise(0, MIB);
	promise(MIB, MIB);
	for (int i = 0; i < 1000; i++)
		transfer(i % 2 * MIB, 8 * KIB, READ);
	assert_in_range(nic.made, 2, 8);
}

static void any_part_of_a_watched_buffer_is_found(void **state)
{
	memset(space, 1, 2 * SHORT);
	assert_false(transfer(0, 8 * KIB, READ));
	assert_true(transfer(100, SHORT, READ));
	assert_true(transfer(0, SHORT + PAGE, READ) && transfer(SHORT, 1, READ));
	expect_pins(1, 1);
	assert_true(transfer(0, 2 * SHORT, READ));
	expect_pins(2, 1);
	assert_true(transfer(0, SHORT, WRITE));
	expect_pins(3, 2);
	assert_int_equal(sysfs_number("memory/bytes"), 3 * SHORT);
}

static void buffers_that_share_pages_are_each_pinned_once(void **state)
{
	for (int round = 0; round < 3; round++)
		for (size_t i = 0; i < 40; i++)
			assert_true(transfer(i * 7 % 40 * 10000, 10000, READ));
	expect_pins(40, 40);
	discard(0, SPACE);
	assert_true(transfer(0, SHORT, READ));
	assert_int_equal(ctx->stats.registrations_spoiled, 40);
}

static void a_stale_pin_serves_its_transfer_and_no_other(void **state)
{
	struct shunt_pin *pin = acquire(0, SHORT, READ);

	discard(PAGE, PAGE);
	assert_true(transfer(0, SHORT, READ));
	expect_pins(2, 2);
	shunt_pin_release(ctx, pin);
	assert_true(transfer(0, SHORT, READ));
	expect_pins(2, 1);
}

static void pages_that_change_while_being_pinned_get_two_tries(void **state)
{
	nic.troubles = 1;
	assert_true(transfer(0, SHORT, READ));
	expect_pins(2, 1);
	nic.troubles = 2;
	assert_false(transfer(SHORT, LONG, READ));
	expect_pins(4, 1);
	assert_int_equal(sysfs_number("memory/regions"), 1);
}

static void buffers_used_once_stop_being_kept_until_one_is_reused(void **state)
{
	int made;

	for (int i = 0; i < 400; i++) {
		transfer(0, SHORT, READ);
		discard(0, SHORT);
	}
	assert_in_range(nic.made, 16, 50);
	for (int i = 0; i < 32; i++)
		transfer(0, SHORT, READ);
	made = nic.made;
	assert_true(transfer(0, SHORT, READ) && transfer(SHORT, SHORT, READ));
	expect_pins(made + 1, 2);
}

static void a_ceiling_evicts_and_then_leaves_single_pins(void **state)
{
	char ceiling[32];

	assert_int_equal(sysfs_read("memory/max_bytes_per_user", ceiling, sizeof(ceiling)), 0);
	assert_int_equal(sysfs_write("memory/max_bytes_per_user", "64 KiB"), 0);
	assert_true(transfer(0, SHORT, READ) && transfer(SHORT, SHORT, READ));
	expect_pins(2, 1);
	assert_false(transfer(0, 2 * SHORT, READ));
	assert_true(transfer(0, LONG, READ));
	expect_pins(3, 1);
	assert_int_equal(sysfs_write("memory/max_bytes_per_user", ceiling), 0);
}

static void regions_and_windows_are_counted(void **state)
{
	struct shunt_pin *pin = acquire(SHORT + 1, PAGE, WINDOW);

	promise(0, SHORT);
	assert_true(transfer(0, 8, READ));
	assert_int_equal(mprotect(space, SPACE, PROT_READ), 0);
	assert_true(transfer(0, 8, READ));
	expect_pins(2, 2);
	assert_int_equal(sysfs_number("memory/bytes"), SHORT + 2 * PAGE);
	shunt_pin_release(ctx, pin);
}

static void nothing_is_trusted_while_the_module_cannot_be_asked(void **state)
{
	int fd = ctx->module.watch.fd;

	assert_true(transfer(0, SHORT, READ));
	discard(0, PAGE);
	ctx->module.watch.fd = -1;
	assert_false(transfer(0, SHORT, READ));
	ctx->module.watch.fd = fd;
	assert_true(transfer(0, SHORT, READ));
	expect_pins(2, 1);
}

/* A pin that was made before any of its pages was last discarded is never handed out. */
static void random_transfers_never_meet_an_old_pin(void **state)
{
	uint32_t discarded[400] = { 0 };
	unsigned int seed = 1;

	for (uint32_t step = 1; step < 3000; step++) {
		size_t offset = rand_r(&seed) % 32 * 40000U,
		       len = 9000 + rand_r(&seed) % 4 * 30000U;
		struct shunt_pin *pin;

		if (rand_r(&seed) % 8 == 0) {
			discarded[offset / PAGE + 1] = step;
			discard((offset / PAGE + 1) * PAGE, PAGE);
			continue;
		}
		pin = acquire(offset, len, rand_r(&seed) % 2 ? READ : WRITE);
		if (pin && !pin->key.local)
			pin->key.local = step;
		for (size_t page = offset / PAGE; pin && page * PAGE < offset + len; page++)
			assert_true(discarded[page] < pin->key.local);
		assert_in_range(ctx->stats.pinned_bytes, 0, MIB);
		shunt_pin_release(ctx, pin);
	}
	assert_true(ctx->stats.registration_hits > 100 && ctx->stats.registrations_spoiled > 10);
}

static int set_up(void **state)
{
	struct shunt_config config = { .size = sizeof(config),
				       .flags = SHUNT_INIT_NO_HELPER,
				       .settings = "transports = shm\npinned_limit = 1 MiB" };

	memset(&nic, 0, sizeof(nic));
	space = mmap(NULL, SPACE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	return shunt_init(&config, &ctx);
}

static int tear_down(void **state)
{
	return shunt_finalize(ctx) || nic.live || munmap(space, SPACE);
}

#define CASE(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(int argc, char **argv)
{
	const struct CMUnitTest anywhere[] = {
		cmocka_unit_test(page_map_agrees_with_an_array),
		CASE(unwatched_memory_is_copied_or_pinned_each_time),
		CASE(a_region_gets_only_the_access_that_it_has_needed),
		CASE(a_pin_in_use_outlives_its_replacement),
		CASE(peers_can_write_only_a_window_and_only_while_it_lasts),
		CASE(the_least_recently_used_pin_makes_room),
		CASE(a_full_nic_gets_a_second_try_and_bad_memory_none),
		CASE(regions_that_never_fit_together_are_mostly_copied),
	};
	const struct CMUnitTest watched[] = {
		CASE(any_part_of_a_watched_buffer_is_found),
		CASE(buffers_that_share_pages_are_each_pinned_once),
		CASE(a_stale_pin_serves_its_transfer_and_no_other),
		CASE(pages_that_change_while_being_pinned_get_two_tries),
		CASE(buffers_used_once_stop_being_kept_until_one_is_reused),
		CASE(a_ceiling_evicts_and_then_leaves_single_pins),
		CASE(regions_and_windows_are_counted),
		CASE(nothing_is_trusted_while_the_module_cannot_be_asked),
		CASE(random_transfers_never_meet_an_old_pin),
	};

	if (argc > 1)
		return cmocka_run_group_tests(watched, NULL, NULL);
	return cmocka_run_group_tests(anywhere, NULL, NULL);
}
