// SPDX-License-Identifier: MIT
/* What the tcp transport concludes from two addresses, and from a socket's state. */
#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>

#include "pair.h"

/* From words such as "10.0.0.1/24". */
static struct ip_card card_of(uint64_t host, const char *words)
{
	struct ip_card card = { .host = host };
	char copy[256], *rest = copy;

	snprintf(copy, sizeof(copy), "%s", words);
	while (rest) {
		const char *text = strsep(&rest, "/");
		union ip_endpoint endpoint = { .any.sa_family = AF_INET };
		struct in6_addr ip;

		if (inet_pton(AF_INET6, text, &ip) != 1) {
			assert_int_equal(inet_pton(AF_INET, text, &endpoint.ipv4.sin_addr), 1);
			ip = shunt_ip_of(&endpoint.any);
		}
		shunt_ip_card_add(&card, &ip, strtoul(strsep(&rest, " "), NULL, 10));
	}
	return card;
}

static void reach_is_ranked(void **state)
{
	static const struct {
		const char *one, *other;
		bool same_host;
		int reach;
	} cases[] = {
		{ "127.0.0.1/8", "127.0.0.1/8", true, SHUNT_REACH_LOCAL },
		{ "10.0.0.1/24", "10.0.0.1/24", true, SHUNT_REACH_LOCAL },
		{ "10.0.0.1/24", "10.0.0.2/24", true, SHUNT_REACH_NONE },
		{ "127.0.0.1/8", "127.0.0.1/8", false, SHUNT_REACH_NONE },
		{ "127.0.0.1/8", "10.0.0.1/8", false, SHUNT_REACH_NONE },
		{ "10.0.0.1/24", "10.0.0.2/24", false, SHUNT_REACH_DIRECT },
		{ "10.0.0.1/16", "10.0.1.1/24", false, SHUNT_REACH_ROUTED + 96 + 23 },
		{ "10.0.0.1/24", "192.168.0.1/24", false, SHUNT_REACH_ROUTED + 96 },
		{ "fd00::1/64", "fd00:1::1/64", false, SHUNT_REACH_ROUTED + 31 },
		{ "fd00::1/64", "10.0.0.1/8", false, SHUNT_REACH_NONE },
		{ "10.0.0.1/24 fd00::1/64", "10.1.0.1/24 fd00::2/64", false, SHUNT_REACH_DIRECT },
		{ "172.17.0.1/16", "172.17.0.1/16", false, SHUNT_REACH_TWIN },
		/* A service's address, which every host has. */
		{ "10.9.9.9/32 10.0.0.1/24", "10.9.9.9/32 10.0.0.2/24", false, SHUNT_REACH_DIRECT },
		{ "10.0.0.1/24 10.9.9.9/32", "127.0.0.1/8 10.9.9.9/32", false, SHUNT_REACH_NONE },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct ip_card one = card_of(1, cases[i].one);
		struct ip_card other = card_of(cases[i].same_host ? 1 : 2, cases[i].other);

		assert_int_equal(shunt_ip_reach(&one, &other), cases[i].reach);
		assert_int_equal(shunt_ip_reach(&other, &one), cases[i].reach);
	}
}

/* Whatever is accepted packs to the same bytes, and its reach is symmetric. */
static void damaged_addresses(void **state)
{
	struct ip_card sound = card_of(1, "10.0.0.1/24 fd00::1/64 10.1.0.1/16 10.2.0.1/8");
	unsigned int seed = 1, accepted = 0;

	for (int i = 0; i < 20000; i++) {
		uint8_t address[SHUNT_ADDRESS_MAX] = { 0 }, again[SHUNT_ADDRESS_MAX];
		size_t len = shunt_ip_card_pack(&sound, address);
		struct ip_card card;

		for (int changes = rand_r(&seed) % 4; changes; changes--)
			address[rand_r(&seed) % len] = rand_r(&seed);
		if (rand_r(&seed) % 2)
			len = rand_r(&seed) % (sizeof(address) + 1);
		if (!shunt_ip_card_unpack(&card, address, len))
			continue;
		accepted++;
		assert_int_equal(shunt_ip_card_pack(&card, again), len);
		assert_memory_equal(address, again, len);
		assert_int_equal(shunt_ip_reach(&card, &sound), shunt_ip_reach(&sound, &card));
	}
	assert_in_range(accepted, 1000, 19000);
}

static void contact_from_counters(void **state)
{
	static const struct {
		uint8_t unacknowledged, repeats, probes;
		uint32_t timeout_ms, sent_ms_ago, answered_ms_ago;
		enum shunt_contact contact;
	} cases[] = {
		{ 0, 0, 0, 200, 9000, 9000, SHUNT_CONTACT_MADE },
		{ 1, 0, 0, 200, 1, 9000, SHUNT_CONTACT_UNKNOWN },
		/* After a long idleness, 0.8 s and 1 s into a cut. */
		{ 1, 2, 0, 800, 200, 9000, SHUNT_CONTACT_UNKNOWN },
		{ 1, 2, 0, 800, 400, 9000, SHUNT_CONTACT_LOST },
		/* A paused receiver drops each repeat and says so, or is about to. */
		{ 1, 5, 0, 6400, 5000, 5000, SHUNT_CONTACT_UNKNOWN },
		{ 1, 5, 0, 6400, 1, 3200, SHUNT_CONTACT_UNKNOWN },
		/* Its window is shut. */
		{ 0, 0, 2, 200, 9000, 1200, SHUNT_CONTACT_UNKNOWN },
		{ 0, 0, 3, 200, 9000, 3000, SHUNT_CONTACT_LOST },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct tcp_info info = { .tcpi_state = TCP_ESTABLISHED,
					 .tcpi_unacked = cases[i].unacknowledged,
					 .tcpi_retransmits = cases[i].repeats,
					 .tcpi_probes = cases[i].probes,
					 .tcpi_rto = cases[i].timeout_ms * 1000,
					 .tcpi_last_data_sent = cases[i].sent_ms_ago,
					 .tcpi_last_ack_recv = cases[i].answered_ms_ago };

		assert_int_equal(shunt_tcp_judge_contact(&info), cases[i].contact);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(reach_is_ranked),
		cmocka_unit_test(damaged_addresses),
		cmocka_unit_test(contact_from_counters),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
