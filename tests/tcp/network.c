// SPDX-License-Identifier: MIT
/*
 * Which devices become tcp rails and where their paths lead, under `tests/net/hosts --decoys`.
 * Cases get a second link between the two hosts, the device "extra".
 */
#include "wiring.h"

static int set_up(void **state)
{
	shell("ip -n host0 link add extra index 200 up type veth peer name extra index 201 netns host1;"
	      "ip -n host1 link set extra up");
	return 0;
}

static int tear_down(void **state)
{
	shell("for host in host0 host1; do"
	      "	ip -n $host link delete group 7 2>/dev/null || true;"
	      "	ip -n $host route flush root 10.0.2.0/23; ip -n $host route flush exact 0/0;"
	      "done; ip -n host0 link delete extra");
	return pair_tear_down(state);
}

static void address_extra(const char *first, const char *second)
{
	shell("ip -n host0 address add %s dev extra; ip -n host1 address add %s dev extra", first,
	      second);
}

static void set_arp_ignore(int value)
{
	shell("for host in host0 host1; do"
	      "	ip netns exec $host sh -c 'echo %d >/proc/sys/net/ipv4/conf/all/arp_ignore';"
	      "	ip -n $host neighbour flush all;"
	      "done",
	      value);
}

static void each_device_is_a_rail(void **state)
{
	static const char *const names[] = { "lo", "docker0", "eth0", "virbr0" };

	pair_open_hosts(NULL, NULL);
	assert_int_equal(a->rail_count, ARRAY_SIZE(names));
	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		assert_string_equal(a->rails[i]->device, names[i]);
		assert_int_equal(!a->rails[i]->ops->tick, i > 0);
	}
	assert_holds(a->notes, "eth0 used: 10.0.1.1, 10000 Mbit/s");
	assert_holds(a->notes, "extra unused: no IPv4 or global IPv6 address");
	assert_int_equal(reach(), SHUNT_REACH_NONE);
	choose("docker0", "docker0");
	assert_int_equal(reach(), SHUNT_REACH_TWIN);
	choose("eth0", "eth0");
	assert_int_equal(reach(), SHUNT_REACH_DIRECT);
	assert_int_equal(a->rail->bytes_per_us, 1250);
	connect_between(1, "10.0.1.1", "10.0.1.2");
}

/* Rank 0 leaves its own docker0 out, so nothing shows that the peer's is a twin. */
static void own_address_is_not_called(void **state)
{
	pair_open_hosts("rails = eth0", NULL);
	choose("eth0", "docker0");
	side_connect(a, b, 1);
	pair_expect(SHUNT_BREAK_UNREACHABLE, "172.17.0.1: this host has that address too", b);
}

static void down_at_the_start(void **state)
{
	shell("ip -n host1 link set extra down; ip -n host0 link add empty group 7 up type bridge;"
	      "ip -n host0 link add unplugged group 7 master empty type veth peer name stub;"
	      "ip -n host0 address add 10.3.0.1/24 dev empty;"
	      "until ip -n host0 link show empty | grep -q NO-CARRIER; do sleep 0.1; done");
	address_extra("10.0.2.1/24", "10.0.2.2/24");
	pair_open_hosts("rails = extra,empty", "rails = extra");
	assert_null(b->rail);
	assert_holds(b->notes, "extra unused: down");
	assert_holds(a->notes, "extra used: 10.0.2.1, once it has a carrier");
	assert_holds(a->notes, "empty unused: no carrier");
	assert_true(a->rail->down);
	shell("ip -n host1 link set extra up");
	STEP_UNTIL(!a->rail->down, a, NULL);
}

static void named_device_alone_is_used(void **state)
{
	union ip_endpoint endpoint;
	int fd;

	address_extra("10.0.2.1/24", "10.0.2.2/24");
	pair_open_hosts("rails = extra", NULL);
	assert_int_equal(a->rail_count, 1);
	assert_holds(a->notes, "eth0 unused: left out");
	choose("extra", "extra");
	connect_between(1, "10.0.2.1", "10.0.2.2");

	side_enter(b);
	fd = socket(AF_INET, SOCK_STREAM, 0);
	endpoint.ipv4 = (struct sockaddr_in){ .sin_family = AF_INET,
					      .sin_port = htons(engine_of(a)->port),
					      .sin_addr.s_addr = htonl(0x0a000101) };
	assert_true(connect(fd, &endpoint.any, sizeof(endpoint.ipv4)) && errno == ECONNREFUSED);
	close(fd);
}

static void no_route_through_another_device(void **state)
{
	address_extra("10.0.2.1/24", "10.0.2.2/24");
	pair_open_hosts(NULL, NULL);
	choose("extra", "eth0");
	side_connect(a, b, 1);
	pair_expect(SHUNT_BREAK_UNREACHABLE, "10.0.1.2: the route leads through another", b);
	shell("ip -n host0 route add default dev extra metric 9");
	side_connect(a, b, 2);
	pair_expect(SHUNT_BREAK_UNREACHABLE, "10.0.1.2: the route back leads through another", b);
	assert_int_equal(b->offers, 0);
}

static void routed_subnets(void **state)
{
	address_extra("10.0.2.1/24", "10.0.3.1/24");
	pair_open_hosts("rails = extra", "rails = extra");
	assert_int_equal(reach(), SHUNT_REACH_ROUTED + 96 + 23);
	side_connect(a, b, 1);
	pair_expect(SHUNT_BREAK_UNREACHABLE, "Network is unreachable", b);
	shell("ip -n host0 route add 10.0.3.0/24 dev extra;"
	      "ip -n host1 route add 10.0.2.0/24 dev extra");
	connect_between(2, "10.0.2.1", "10.0.3.1");
}

/* The listener's first choice is eth0, so it has to steer the connection that it accepts. */
static void second_default_route(void **state)
{
	address_extra("10.0.2.1/24", "10.0.3.1/24");
	shell("ip -n host0 route add default dev extra;"
	      "ip -n host1 route add default dev eth0 metric 1;"
	      "ip -n host1 route add default dev extra metric 2");
	pair_open_hosts(NULL, NULL);
	choose("extra", "extra");
	connect_between(1, "10.0.2.1", "10.0.3.1");
	assert_devices_carry();
}

static void address_on_a_device_without_a_wire(void **state)
{
	address_extra("10.0.2.1/24", "10.0.2.2/24");
	shell("ip -n host0 link add own group 7 up type veth peer name stub;"
	      "ip -n host0 link set stub up; ip -n host0 address add 10.0.3.1/32 dev own;"
	      "ip -n host0 route add 10.0.2.2 dev extra src 10.0.3.1;"
	      "ip -n host1 route add 10.0.3.1 dev extra");
	pair_open_hosts("rails = own", "rails = extra");
	connect_between(1, "10.0.3.1", "10.0.2.2");
}

static void two_devices_on_one_subnet(void **state)
{
	address_extra("10.0.1.101/24", "10.0.1.102/24");
	for (int arp_ignore = 1; arp_ignore >= 0; arp_ignore--) {
		set_arp_ignore(arp_ignore);
		pair_open_hosts(NULL, NULL);
		assert_int_equal(!strstr(a->notes, "arp_ignore=1"), arp_ignore);
		choose("eth0", "eth0");
		connect_between(1, "10.0.1.1", "10.0.1.2");
		assert_devices_carry();
		choose("extra", "extra");
		connect_between(2, "10.0.1.101", "10.0.1.102");
		assert_devices_carry();
		if (arp_ignore) {
			pair_kill(a);
			pair_kill(b);
		}
	}
	/* Host 1 now answers for its second address on eth0 too, where nothing listens for it. */
	side_hang_up(a);
	choose("eth0", "extra");
	side_connect(a, b, 3);
	pair_expect(SHUNT_BREAK_UNREACHABLE, "arp_ignore=1", b);
}

static void ipv6(void **state)
{
	if (access("/proc/net/if_inet6", F_OK))
		skip();
	address_extra("fd00::1/64 nodad", "fd00::2/64 nodad");
	pair_open_hosts("rails = extra", NULL);
	choose("extra", "eth0");
	assert_int_equal(reach(), SHUNT_REACH_NONE);
	choose("extra", "extra");
	connect_between(1, "fd00::1", "fd00::2");
}

/* The IPv4 addresses look the closer, but only the IPv6 ones are routed. */
static void pair_with_a_route_wins(void **state)
{
	if (access("/proc/net/if_inet6", F_OK))
		skip();
	address_extra("10.0.2.1/24", "10.0.3.1/24");
	address_extra("fd00:1::1/64 nodad", "fd00:2::1/64 nodad");
	shell("ip -n host0 route add fd00:2::/64 dev extra;"
	      "ip -n host1 route add fd00:1::/64 dev extra");
	pair_open_hosts("rails = extra", "rails = extra");
	connect_between(1, "fd00:1::1", "fd00:2::1");
}

static void many_addresses(void **state)
{
	shell("for i in $(seq 60); do echo address add 10.1.$i.2/24 dev extra label extra:$i; done |"
	      "ip -n host1 -batch -; ip -n host0 address add 10.1.4.1/24 dev extra");
	pair_open_hosts("rails = extra", "rails = extra");
	assert_true(b->rail->address_len <= IP_CARD_LEN_MAX);
	connect_between(1, "10.1.4.1", "10.1.4.2");
}

/* The loopback is the first to be left out, and ranks of one host do without it. */
static void many_devices(void **state)
{
	shell("for i in $(seq 10); do"
	      "	echo link add more$i group 7 up type veth peer name stub$i;"
	      "	echo link set stub$i up; echo address add 10.2.$i.1/24 dev more$i;"
	      "done | ip -n host0 -batch -");
	pair_open_hosts("exclude = docker0,virbr0", NULL);
	assert_int_equal(a->rail_count, SHUNT_PORTS_MAX);
	assert_string_equal(a->rails[SHUNT_PORTS_MAX - 1]->device, "more7");
	assert_holds(a->notes, "more10 unused: not among the best 8");
	assert_holds(a->notes, "lo unused: not among the best 8");
	pair_kill(b);
	assert_int_equal(side_open_in(b, "host0", 1, "exclude = docker0,virbr0"), 0);
	assert_int_equal(reach(), SHUNT_REACH_LOCAL);
	connect_between(1, "10.0.1.1", "10.0.1.1");
}

/* A made-up /sys, in which eth0 is a VLAN on a bond, and docker0 is another namespace's. */
static void hardware_under_a_device(void **state)
{
	shell("mount -t tmpfs sys /sys/class/net; cd /sys/class/net;"
	      "mkdir -p eth0 bond0 card0/device docker0/device virbr0;"
	      "ln -s ../bond0 eth0/lower_bond0; ln -s ../card0 bond0/lower_card0;"
	      "for name in eth0 virbr0; do ip -n host0 -o link show $name >$name/ifindex; done;"
	      "echo 999 >docker0/ifindex");
	pair_open_hosts(NULL, NULL);
	shell("umount /sys/class/net");
	assert_string_equal(side_choose(a, "eth0")->sysfs, "/sys/class/net/card0");
	assert_string_equal(side_choose(a, "virbr0")->sysfs, "/sys/class/net/virbr0");
	assert_string_equal(side_choose(a, "docker0")->sysfs, "");
}

#define CASE(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		CASE(each_device_is_a_rail),
		CASE(own_address_is_not_called),
		CASE(down_at_the_start),
		CASE(named_device_alone_is_used),
		CASE(no_route_through_another_device),
		CASE(routed_subnets),
		CASE(second_default_route),
		CASE(address_on_a_device_without_a_wire),
		CASE(two_devices_on_one_subnet),
		CASE(ipv6),
		CASE(pair_with_a_route_wins),
		CASE(many_addresses),
		CASE(many_devices),
		CASE(hardware_under_a_device),
	};

	return !hold_switches() || cmocka_run_group_tests(tests, NULL, NULL);
}
