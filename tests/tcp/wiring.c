// SPDX-License-Identifier: MIT
/* Rewires the test hosts, and checks which way packets take. */
#include "wiring.h"

#include <fcntl.h>
#include <ifaddrs.h>
#include <linux/if_link.h>
#include <sched.h>
#include <spawn.h>
#include <stdio.h>

static int switches;

bool hold_switches(void)
{
	switches = open("/proc/self/ns/net", O_RDONLY | O_CLOEXEC);
	return switches >= 0;
}

void shell(const char *format, ...)
{
	char command[1024];
	const char *arguments[] = { "sh", "-ec", command, NULL };
	va_list args;
	pid_t child;

	va_start(args, format);
	vsnprintf(command, sizeof(command), format, args);
	va_end(args);
	assert_false(setns(switches, CLONE_NEWNET));
	assert_false(posix_spawnp(&child, "sh", NULL, NULL, (char **)arguments, environ));
	assert_child_passes(child);
}

void choose(const char *device_a, const char *device_b)
{
	side_choose(a, device_a);
	side_choose(b, device_b);
}

static int reaches(struct shunt_rail *from, const struct shunt_rail *to)
{
	return from->ops->reaches(from, to->address, to->address_len);
}

int reach(void)
{
	assert_int_equal(reaches(a->rail, b->rail), reaches(b->rail, a->rail));
	return reaches(a->rail, b->rail);
}

static void assert_end(const struct side *side, const char *expected)
{
	union ip_endpoint endpoint = { 0 };
	socklen_t len = sizeof(endpoint);
	char text[INET6_ADDRSTRLEN];
	struct in6_addr ip;

	assert_ptr_equal(side->path->rail, side->rail);
	assert_false(getsockname(socket_of(side), &endpoint.any, &len));
	ip = shunt_ip_of(&endpoint.any);
	assert_string_equal(shunt_ip_text(&ip, text), expected);
}

void connect_between(uint32_t epoch, const char *ip_a, const char *ip_b)
{
	if (a->path)
		side_hang_up(a);
	pair_connect(epoch);
	assert_end(a, ip_a);
	assert_end(b, ip_b);
	pair_exchange();
}

static uint32_t bytes_sent(const struct side *side)
{
	struct ifaddrs *entries;
	uint32_t bytes = 0;

	side_enter(side);
	assert_false(getifaddrs(&entries));
	for (struct ifaddrs *entry = entries; entry; entry = entry->ifa_next)
		if (entry->ifa_data && !strcmp(entry->ifa_name, side->rail->device))
			bytes = ((struct rtnl_link_stats *)entry->ifa_data)->tx_bytes;
	freeifaddrs(entries);
	return bytes;
}

void assert_devices_carry(void)
{
	uint32_t before_a = bytes_sent(a), before_b = bytes_sent(b);

	assert_true(side_send(a, 256 * KIB, 0));
	assert_true(side_send(b, 256 * KIB, 0));
	STEP_UNTIL(a->received == b->sent && b->received == a->sent, a, b);
	assert_true(bytes_sent(a) - before_a >= 256 * KIB);
	assert_true(bytes_sent(b) - before_b >= 256 * KIB);
}
