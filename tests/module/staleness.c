// SPDX-License-Identifier: MIT
/* Each change of changes.c makes a region stale before the call that caused it has returned. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <stdlib.h>

#include "changes.h"
#include "client.h"

#define COOKIE UINT64_C(0x123456789abcdef)

/* Returns whether the change took place. */
static bool try_change(const struct change *change, uint32_t flags)
{
	struct area area = area_map(change);
	struct client client;
	uint64_t cookies[2];
	uint64_t frames;
	bool applied;
	bool moved;

	assert_int_equal(client_open(&client), 0);
	assert_int_equal(client_add(&client, area.bytes, area.len, flags, COOKIE), 0);
	frames = frames_of(area.bytes, area.len);
	assert_int_equal(client.page->generation, 0);

	applied = change->apply(&area);
	moved = frames_of(area.bytes, area.len) != frames;
	if (change->copies && (flags || !moved)) {
		assert_false(moved);
		assert_int_equal(client.page->generation, 0);
	} else if (change->advisory && !moved) {
		applied = false;
	} else if (applied) {
		assert_int_equal(client.page->generation, 1);
		assert_int_equal(client_collect(&client, cookies, 2), 1);
		assert_int_equal(cookies[0], COOKIE);
	}
	client_close(&client);
	area_unmap(&area);
	return applied;
}

static void turns_stale(void **state)
{
	bool read_only = try_change(*state, 0);

	if (!try_change(*state, SHUNT_ADD_WRITE) && !read_only)
		skip();
}

int main(void)
{
	struct CMUnitTest *tests = calloc(change_count, sizeof(*tests));
	int failures;

	if (!tests)
		return 1;
	for (size_t i = 0; i < change_count; i++)
		tests[i] = (struct CMUnitTest){ .name = changes[i].name,
						.test_func = turns_stale,
						.initial_state = (void *)&changes[i] };
	failures = _cmocka_run_group_tests("staleness", tests, change_count, NULL, NULL);
	free(tests);
	return failures;
}
