// SPDX-License-Identifier: MIT
/*
 * The tcp rail's choice of addresses, under `tests/net/hosts --decoys`. Cases
 * get a second link between the two hosts, the device "extra".
 */
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>

#include "pair.h"

printf_like(1, 2) static void shell(const char *format, ...)
{
	char command[512];
	const char *arguments[] = { "sh", "-ec", command, NULL };
	va_list args;
	pid_t child;

	va_start(args, format);
	vsnprintf(command, sizeof(command), format, args);
	va_end(args);
	assert_false(posix_spawnp(&child, "sh", NULL, NULL, (char **)arguments, environ));
	assert_child_passes(child);
}

static int set_up(void **state)
{
	shell("ip -n host0 link add extra up type veth peer name extra netns host1;"
	      "ip -n host1 link set extra up");
	return 0;
}

static int tear_down(void **state)
{
	shell("ip -n host0 link delete extra");
	return pair_tear_down(state);
}

static void address_extra(const char *first, const char *second)
{
	shell("ip -n host0 address add %s dev extra; ip -n host1 address add %s dev extra", first,
	      second);
}

/* Frames for host 1's address on "extra" go to a hardware address that nobody has. */
static void make_extra_a_black_hole(void)
{
	shell("ip -n host0 neighbour replace 10.0.2.2 lladdr 02:00:00:00:00:01 dev extra");
}

/* Whatever the devices' order, rank 0 then tries that address first. */
static void prefer_extra(void)
{
	struct tcp_rail *tcp = tcp_rail_of(a->rail);

	for (size_t i = 0; i < tcp->local_count; i++) {
		struct tcp_local local = tcp->locals[i];

		if (!strcmp(local.device, "extra")) {
			tcp->locals[i] = tcp->locals[0];
			tcp->locals[0] = local;
		}
	}
}

static void assert_ends(const char *first, const char *second)
{
	union tcp_endpoint endpoint;
	char text[INET6_ADDRSTRLEN];

	for (int i = 0; i < 2; i++) {
		socklen_t len = sizeof(endpoint);
		struct in6_addr ip;

		assert_false(getsockname(socket_of(i ? b : a), &endpoint.any, &len));
		ip = shunt_tcp_ip(&endpoint.any);
		assert_string_equal(shunt_tcp_ip_text(&ip, text), i ? second : first);
	}
	pair_exchange();
}

static bool reaches(struct side *from, struct side *to)
{
	return from->rail->ops->reaches(from->rail, to->rail->address, to->rail->address_len);
}

static size_t routes_to_b(void)
{
	struct tcp_route routes[TCP_IPS_MAX];

	return shunt_tcp_routes(tcp_rail_of(a->rail), &tcp_rail_of(b->rail)->card, routes);
}

/* The clocks stand still, so the right address is the first that is tried. */
static void equal_addresses_are_not_tried(void **state)
{
	pair_open_hosts(NULL, NULL);
	assert_holds(a->notes, "docker0 used: 172.17.0.1");
	assert_holds(a->notes, "extra unused: no IPv4 or global IPv6 address");
	assert_int_equal(routes_to_b(), 1);
	pair_connect(1);
	assert_ends("10.0.1.1", "10.0.1.2");
}

static void nothing_in_common(void **state)
{
	pair_open_hosts("exclude = eth0", NULL);
	assert_holds(a->notes, "eth0 unused: left out");
	assert_false(reaches(a, b));
	assert_false(reaches(b, a));
}

static void no_device_no_rail(void **state)
{
	shell("ip -n host1 link set extra down");
	address_extra("10.0.2.1/24", "10.0.2.2/24");
	pair_open_hosts("rails = extra", "rails = extra");
	assert_null(a->rail);
	assert_null(b->rail);
	assert_holds(a->notes, "extra unused: no carrier");
	assert_holds(b->notes, "extra unused: down");
}

static void named_device_alone_is_used(void **state)
{
	union tcp_endpoint endpoint;
	int fd;

	address_extra("10.0.2.1/24", "10.0.2.2/24");
	pair_open_hosts("rails = extra", NULL);
	assert_string_equal(a->rail->device, "extra");
	assert_int_equal(a->rail->address_len, 16);
	pair_connect(1);
	assert_ends("10.0.2.1", "10.0.2.2");

	side_enter(b);
	fd = socket(AF_INET, SOCK_STREAM, 0);
	endpoint.ipv4 = (struct sockaddr_in){ .sin_family = AF_INET,
					      .sin_port = htons(tcp_rail_of(a->rail)->card.port),
					      .sin_addr.s_addr = htonl(0x0a000101) };
	assert_true(connect(fd, &endpoint.any, sizeof(endpoint.ipv4)) && errno == ECONNREFUSED);
	close(fd);
}

static void no_route_through_an_excluded_device(void **state)
{
	address_extra("10.0.2.1/24", "10.0.2.2/24");
	pair_open_hosts("exclude = eth0", "exclude = extra");
	side_connect(a, b, 1);
	pair_expect(SHUNT_BREAK_UNREACHABLE, "10.0.1.2: the route leads through a device", b);
	assert_int_equal(b->offers, 0);
}

static void routed_subnets(void **state)
{
	address_extra("10.0.2.1/24", "10.0.3.1/24");
	pair_open_hosts("rails = extra", "rails = extra");
	side_connect(a, b, 1);
	pair_expect(SHUNT_BREAK_UNREACHABLE, "Network is unreachable", b);
	shell("ip -n host0 route add 10.0.3.0/24 dev extra;"
	      "ip -n host1 route add 10.0.2.0/24 dev extra");
	pair_connect(2);
	assert_ends("10.0.2.1", "10.0.3.1");
}

static void ipv6(void **state)
{
	if (access("/proc/net/if_inet6", F_OK))
		skip();
	address_extra("fd00::1/64 nodad", "fd00::2/64 nodad");
	pair_open_hosts("rails = extra", NULL);
	assert_int_equal(a->rail->address_len, 28);
	pair_connect(1);
	assert_ends("fd00::1", "fd00::2");
}

static void black_hole_is_overtaken(void **state)
{
	address_extra("10.0.2.1/24", "10.0.2.2/24");
	make_extra_a_black_hole();
	pair_open_hosts(NULL, NULL);
	prefer_extra();
	side_connect(a, b, 1);
	pair_settle(a, b);
	assert_int_equal(b->offers, 0);
	pair_pass(100 * MILLISECOND, b);
	pair_await(1);
	assert_ends("10.0.1.1", "10.0.1.2");
}

static void paused_peer_gets_one_offer(void **state)
{
	address_extra("10.0.2.1/24", "10.0.2.2/24");
	pair_open_hosts(NULL, NULL);
	side_connect(a, b, 1);
	pair_pass(2 * SECOND, NULL);
	pair_settle(b, NULL);
	assert_int_equal(tcp_rail_of(b->rail)->visitor_count, 2);
	pair_await(1);
	pair_pass(SECOND, b);
	assert_int_equal(b->offers, 1);
	assert_int_equal(tcp_rail_of(b->rail)->visitor_count, 0);
}

/* A refusal might be a firewall's, unless the peer has answered there before. */
static void refusal_counts_where_the_peer_was(void **state)
{
	struct shunt_rail card;
	struct side gone = { .host.rank = 1, .rail = &card };
	struct in6_addr *known;
	struct in6_addr where;

	address_extra("10.0.2.1/24", "10.0.2.2/24");
	make_extra_a_black_hole();
	pair_open_hosts(NULL, NULL);
	side_connect(b, a, 1);
	pair_await(1);
	card = *b->rail;
	pair_kill(b);
	pair_expect(SHUNT_BREAK_RETRY, "", NULL);

	known = &tcp_rail_of(a->rail)->known[1];
	where = *known;
	*known = in6addr_any;
	side_connect(a, &gone, 2);
	pair_pass(2 * SECOND, NULL);
	assert_int_equal(a->verdict, NO_VERDICT);
	side_hang_up(a);

	*known = where;
	prefer_extra();
	side_connect(a, &gone, 3);
	pair_expect(SHUNT_BREAK_DEAD, "10.0.1.2: Connection refused", NULL);
}

static void vanished_host_is_dead(void **state)
{
	address_extra("10.0.2.1/24", "10.0.2.2/24");
	pair_open_hosts("rails = extra", NULL);
	pair_connect(1);
	make_extra_a_black_hole();
	hasten_keepalives(a);
	assert_true(would_wake(a, 30000));
	pair_expect(SHUNT_BREAK_DEAD, "timed out", NULL);
}

static void too_many_addresses(void **state)
{
	shell("for i in $(seq 60); do echo address add 10.1.$i.1/24 dev extra; done |"
	      "ip -n host1 -batch -");
	pair_open_hosts(NULL, NULL);
	assert_int_equal(b->rail->address_len, SHUNT_ADDRESS_MAX);
	assert_holds(b->notes, "docker0 used");
	pair_connect(1);
	assert_ends("10.0.1.1", "10.0.1.2");
}

#define CASE(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		CASE(equal_addresses_are_not_tried),
		CASE(nothing_in_common),
		CASE(no_device_no_rail),
		CASE(named_device_alone_is_used),
		CASE(no_route_through_an_excluded_device),
		CASE(routed_subnets),
		CASE(ipv6),
		CASE(black_hole_is_overtaken),
		CASE(paused_peer_gets_one_offer),
		CASE(refusal_counts_where_the_peer_was),
		CASE(vanished_host_is_dead),
		CASE(too_many_addresses),
	};

	/* The switch would vanish when this process left its namespace. */
	if (open("/proc/self/ns/net", O_RDONLY) < 0)
		return 1;
	return cmocka_run_group_tests(tests, NULL, NULL);
}
