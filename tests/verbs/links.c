// SPDX-License-Identifier: MIT
/* Checks what failover needs of the verbs rail. It changes the links of the VM's three devices. */
#include <arpa/inet.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "ends.h"

static void ip(const char *commands)
{
	const char *arguments[] = { "sh", "-c", "echo \"$0\" | ip -batch -", commands, NULL };
	int status;
	pid_t child;

	assert_int_equal(posix_spawnp(&child, "sh", NULL, NULL, (char **)arguments, environ), 0);
	assert_int_equal(waitpid(child, &status, 0), child);
	assert_int_equal(status, 0);
}

static enum shunt_contact contact(struct side *side)
{
	assert_non_null(side->path);
	return side->rail->ops->contact(side->path);
}

static void a_rail_describes_its_port(void **state)
{
	assert_string_equal(a->rail->sysfs, "/sys/class/infiniband/rxe0");
	assert_true(a->rail->bytes_per_us > 0);
	assert_int_equal(a->rail->ops->reaches(a->rail, b->rail->address, b->rail->address_len),
			 SHUNT_REACH_DIRECT);
	assert_memory_not_equal(verbs_rail(a->rail)->port.address.node,
				verbs_rail(b->rail)->port.address.node, 3);
}

static void a_link_is_reported_down_and_up_and_used_again(void **state)
{
	static const char *const changes[][2] = {
		{ "link set port0 down", "link set port0 up" },
		{ "link set eth0 down", "link set eth0 up" },
		{ "address del 10.0.0.1/24 dev eth0", "address add 10.0.0.1/24 dev eth0" },
	};

	join(1);
	for (uint32_t i = 0; i < ARRAY_SIZE(changes); i++) {
		ip(changes[i][0]);
		STEP_UNTIL(a->rail->down, a, b);
		if (a->path)
			side_hang_up(a);
		ip(changes[i][1]);
		STEP_UNTIL(!a->rail->down, a, b);
		join(2 + i);
		exchange();
	}
	assert_int_equal(a->link_changes, 2 * ARRAY_SIZE(changes));
	assert_int_equal(b->link_changes, 0);
}

static void a_link_that_is_down_at_the_start_is_used_later(void **state)
{
	ip("link set port0 down");
	STEP_UNTIL(a->rail->down, a, NULL);
	side_close(a);
	assert_int_equal(side_open(a, 0, NULL, "rails = rxe0,rxe2"), 0);
	assert_true(side_choose(a, "rxe0:1")->down);
	ip("link set port0 up");
	STEP_UNTIL(!a->rail->down, a, NULL);
	join(1);
	exchange();
}

static void a_paused_peer_is_in_contact_until_the_link_is_cut(void **state)
{
	join(1);
	assert_true(side_send(a, 8, 0));
	assert_int_equal(contact(a), SHUNT_CONTACT_UNKNOWN);
	STEP_UNTIL(contact(a) == SHUNT_CONTACT_MADE, a, NULL);
	ip("link set port1 nomaster");
	STEP_UNTIL(contact(a) != SHUNT_CONTACT_MADE, a, NULL);
	STEP_UNTIL(!a->path || contact(a) != SHUNT_CONTACT_UNKNOWN, a, NULL);
	ip("link set port1 master switch");
	assert_int_equal(a->verdict, SHUNT_BREAK_DEAD);
}

/* Had the kernel been left to find the neighbour, it would have blocked and then refused. */
static void a_dial_over_a_cut_link_waits_without_blocking(void **state)
{
	ip("link set port1 nomaster\nneighbour flush dev eth0");
	side_connect(a, b, 1);
	STEP_UNTIL(contact(a) == SHUNT_CONTACT_LOST, a, b);
	assert_int_equal(a->stats.doorbells, 0);
	ip("link set port1 master switch");
	STEP_UNTIL(joined(1), a, b);
	exchange();
}

static bool must_resolve(const char *from, const char *to)
{
	struct verbs_port port = verbs_rail(a->rail)->port;
	struct verbs_address target;

	assert_int_equal(inet_pton(AF_INET6, from, port.address.gid), 1);
	assert_int_equal(inet_pton(AF_INET6, to, target.gid), 1);
	return shunt_verbs_must_resolve(&port, &target);
}

static void the_next_hop_may_be_a_gateway_or_on_ipv6(void **state)
{
	const char *own = "::ffff:10.0.0.1";

	ip("route add 10.8.0.0/24 via 10.0.0.2 dev eth0\n"
	   "route add 10.9.0.0/24 via 10.0.0.99 dev eth0\n"
	   "address add fd00::1/64 dev eth0 nodad\n"
	   "neighbour add fd00::2 lladdr 02:00:00:00:00:02 dev eth0");
	assert_false(must_resolve(own, own));
	STEP_UNTIL(!must_resolve(own, "::ffff:10.8.0.1"), NULL, NULL);
	assert_true(must_resolve(own, "::ffff:10.9.0.1"));
	assert_false(must_resolve("fd00::1", "fd00::2"));
	assert_true(must_resolve("fd00::1", "fd00::3"));
}

static void a_paused_peer_is_not_lost_to_a_dial(void **state)
{
	ip("neighbour flush dev eth0");
	side_connect(a, b, 1);
	STEP_UNTIL(a->stats.doorbells, a, NULL);
	pass_seconds(a, 5);
	assert_int_equal(contact(a), SHUNT_CONTACT_UNKNOWN);
}

static void one_rail_reaches_two_of_a_peer(void **state)
{
	struct shunt_path *first;
	struct side second;

	assert_int_equal(side_open(&second, b->host.rank, "rxe2:1", NULL), 0);
	join(SHUNT_EPOCH_STEP);
	first = a->path;
	side_connect(a, &second, SHUNT_EPOCH_STEP + 1);
	STEP_UNTIL(a->readies && second.readies, a, &second);
	assert_true(side_send(a, 8, 0));
	STEP_UNTIL(second.received, a, &second);
	side_hang_up(a);
	STEP_UNTIL(second.verdict == SHUNT_BREAK_RETRY, a, &second);
	side_close(&second);
	a->path = first;
	a->sent = 0;
	exchange();
}

/* The sender goes on retrying, and the link returns while it does. */
static void a_write_held_up_by_a_cut_does_not_land_after_a_close(void **state)
{
	struct region local = take_region(a, MIB, 'a'), remote = take_region(b, MIB, 'b');
	struct shunt_transfer transfer = between(&local, &remote, 0, MIB, true);

	join(1);
	ip("link set port1 nomaster");
	a->rail->ops->transfer(a->path, &transfer);
	side_hang_up(b);
	ip("link set port1 master switch");
	STEP_UNTIL(a->verdict != NO_VERDICT, a, b);
	assert_null(memchr(remote.bytes, 'a', MIB));
	assert_int_equal(a->transferred, 0);
	free_region(a, &local);
	free_region(b, &remote);
}

/* Root is exempt from the limit on locked memory, so the registration is refused by a quirk. */
static void a_late_pool_settles_for_what_is_left(void **state)
{
	struct verbs_rail *rail = verbs_rail(b->rail);
	size_t whole = rail->memory.len;

	shunt_verbs_close_pool(rail);
	quirks.registration_max = KIB;
	side_connect(a, b, 1);
	STEP_UNTIL(a->verdict != NO_VERDICT, a, b);
	assert_non_null(strstr(a->why, "ulimit -l"));
	quirks.registration_max = whole / 3;
	join(2);
	exchange();
	assert_int_equal(rail->memory.len, whole / 4);
	quirks.registration_max = 0;
}

static void a_failed_rail_gives_its_reason_and_goes_down(void **state)
{
	join(1);
	shunt_verbs_fail_rail(verbs_rail(b->rail), "a fatal error");
	STEP_UNTIL(b->rail->down, a, b);
	assert_string_equal(b->why, "a fatal error");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		CASE(a_rail_describes_its_port),
		CASE(a_paused_peer_is_in_contact_until_the_link_is_cut),
		CASE(a_dial_over_a_cut_link_waits_without_blocking),
		CASE(the_next_hop_may_be_a_gateway_or_on_ipv6),
		CASE(a_paused_peer_is_not_lost_to_a_dial),
		CASE(one_rail_reaches_two_of_a_peer),
		CASE(a_write_held_up_by_a_cut_does_not_land_after_a_close),
		CASE(a_late_pool_settles_for_what_is_left),
		CASE(a_failed_rail_gives_its_reason_and_goes_down),
		CASE(a_link_that_is_down_at_the_start_is_used_later),
		CASE(a_link_is_reported_down_and_up_and_used_again),
	};

	if (access("/run/rig", F_OK)) {
		puts("skipped: this changes links, and so runs only under tests/vm/run");
		return 77;
	}
	quirks.limited = false;
	return cmocka_run_group_tests(tests, NULL, NULL);
}
