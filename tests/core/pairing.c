// SPDX-License-Identifier: MIT
/* Which rails of two hosts are paired, in what order, and what sysfs says of their adapters. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include <cmocka.h>

#include "base/text.h"
#include "core/rails.h"

#define DIRECT SHUNT_REACH_DIRECT
#define ROUTED SHUNT_REACH_ROUTED

/* Rails are joined if their subnets are equal; subnets from 100 up are behind one router. */
struct device {
	enum shunt_transport_id transport;
	int subnet;
	uint32_t rate;
	uint8_t adapter;
	bool far;
};

#define TCP(number, ...)                                             \
	{                                                            \
		SHUNT_TRANSPORT_TCP, .subnet = (number), __VA_ARGS__ \
	}
#define RDMA(number, ...)                                              \
	{                                                              \
		SHUNT_TRANSPORT_VERBS, .subnet = (number), __VA_ARGS__ \
	}
#define HOST(...) ((const struct device[]){ __VA_ARGS__, { 0 } })

static struct shunt_pairing pairing;

static void describe_hosts(const struct device *low, const struct device *high)
{
	const struct device *hosts[] = { low, high };

	pairing = (struct shunt_pairing){ 0 };
	for (int side = 0; side < 2; side++) {
		struct shunt_ports *ports = &pairing.sides[side];

		for (const struct device *at = hosts[side]; at->subnet; at++, ports->count++)
			ports->list[ports->count] = (struct shunt_port){
				.transport = at->transport,
				.bytes_per_us = at->rate ?: 1000,
				.adapter = at->adapter ?: (uint8_t)(100 + ports->count),
				.far = at->far,
			};
	}
	for (int i = 0; low[i].subnet; i++)
		for (int j = 0; high[j].subnet; j++)
			if (low[i].transport != high[j].transport)
				pairing.reach[i][j] = SHUNT_REACH_NONE;
			else if (low[i].subnet == high[j].subnet)
				pairing.reach[i][j] = DIRECT;
			else if (MIN(low[i].subnet, high[j].subnet) >= 100)
				pairing.reach[i][j] = ROUTED;
}

/* Such as "0-0 1-1 0-1s 2-2f", with s for a spare and f for a fallback. */
static const char *pairs_found(void)
{
	struct shunt_pair pairs[SHUNT_STRANDS_MAX];
	unsigned int count = shunt_pair_rails(&pairing, pairs);
	static char text[256];

	text[0] = 0;
	for (unsigned int i = 0; i < count; i++)
		shunt_append(text, sizeof(text), "%s%d-%d%s", i ? " " : "", pairs[i].ends[0],
			     pairs[i].ends[1], (const char *[]){ "", "s", "f" }[pairs[i].tier]);
	return text;
}

static const char *pairs_of(const struct device *low, const struct device *high)
{
	describe_hosts(low, high);
	return pairs_found();
}

static void subnets_decide(void **state)
{
	assert_string_equal(pairs_of(HOST(TCP(1), TCP(2), TCP(3)), HOST(TCP(3), TCP(1))),
			    "0-1 2-0");
	assert_string_equal(pairs_of(HOST(TCP(1)), HOST(TCP(2))), "");
	assert_string_equal(pairs_of(HOST(TCP(101), TCP(102)), HOST(TCP(101), TCP(102))),
			    "0-0 1-1");
}

static void one_subnet_pairs_by_position(void **state)
{
	assert_string_equal(pairs_of(HOST(RDMA(1), RDMA(1)), HOST(RDMA(1), RDMA(1))),
			    "0-0 1-1 0-1s 1-0s");
	assert_string_equal(pairs_of(HOST(RDMA(1)), HOST(RDMA(1), RDMA(1), RDMA(1))),
			    "0-0 0-1 0-2");
}

static void routed_pairs_come_after_direct_ones(void **state)
{
	assert_string_equal(pairs_of(HOST(TCP(101), TCP(1)), HOST(TCP(102), TCP(1))), "1-1 0-0");
}

static void separate_adapters_and_the_nearest_come_first(void **state)
{
	const struct device *cards =
		HOST(RDMA(1, .adapter = 1), RDMA(2, .adapter = 1), RDMA(3, .adapter = 2));
	const struct device *sockets =
		HOST(RDMA(1, .adapter = 1, .far = true), RDMA(2, .adapter = 1, .far = true),
		     RDMA(3, .adapter = 2));

	assert_string_equal(pairs_of(cards, cards), "0-0 2-2 1-1");
	assert_string_equal(pairs_of(sockets, cards), "2-2 0-0 1-1");
	assert_string_equal(pairs_of(cards, sockets), "2-2 0-0 1-1");
}

static void a_management_network_is_a_spare(void **state)
{
	const struct device *host =
		HOST(TCP(1, .rate = 125), TCP(2, .rate = 3125), TCP(3, .rate = 12500));

	assert_string_equal(pairs_of(host, host), "2-2 1-1 0-0s");
}

static void tcp_joins_rdma_only_when_asked(void **state)
{
	const struct device *both = HOST(RDMA(1), TCP(1));

	assert_string_equal(pairs_of(both, both), "0-0 1-1f");
	assert_string_equal(pairs_of(both, HOST(RDMA(2), TCP(1))), "1-1f");
	assert_string_equal(pairs_of(both, HOST(TCP(1))), "1-0");
	describe_hosts(both, both);
	pairing.mix = true;
	assert_string_equal(pairs_found(), "0-0 1-1");
}

static void twins_and_local_rails(void **state)
{
	const struct device *host = HOST(TCP(1), TCP(1), TCP(2));

	describe_hosts(host, host);
	pairing.reach[0][0] = SHUNT_REACH_TWIN;
	assert_string_equal(pairs_found(), "1-1 2-2");
	describe_hosts(host, host);
	pairing.reach[1][1] = SHUNT_REACH_LOCAL;
	assert_string_equal(pairs_found(), "1-1");
}

static int random_host(struct device *host, unsigned int *seed)
{
	int count = 0;

	for (int transport = SHUNT_TRANSPORT_VERBS; transport <= SHUNT_TRANSPORT_TCP; transport++)
		for (int left = rand_r(seed) % (SHUNT_PORTS_MAX + 1); left; left--)
			host[count++] =
				(struct device){ transport, 98 + rand_r(seed) % 5,
						 125U << rand_r(seed) % 8,
						 (uint8_t)(rand_r(seed) % 4), rand_r(seed) % 2 };
	host[count] = (struct device){ 0 };
	return count;
}

/* Every pair reaches and comes once; and each transport that can join the hosts has one. */
static void random_hosts(void **state)
{
	unsigned int seed = 1;

	for (int round = 0; round < 1000; round++) {
		struct device low[2 * SHUNT_PORTS_MAX + 1], high[2 * SHUNT_PORTS_MAX + 1];
		int lows = random_host(low, &seed), highs = random_host(high, &seed);
		bool seen[SHUNT_RAILS_MAX][SHUNT_RAILS_MAX] = { 0 };
		struct shunt_pair pairs[SHUNT_STRANDS_MAX];
		unsigned int count, possible = 0, paired = 0;

		describe_hosts(low, high);
		count = shunt_pair_rails(&pairing, pairs);
		for (int i = 0; i < lows * highs; i++)
			if (pairing.reach[i / highs][i % highs])
				possible |= 1U << low[i / highs].transport;
		assert_in_range(count, 0, SHUNT_STRANDS_MAX);
		for (unsigned int i = 0; i < count; i++) {
			const uint8_t *ends = pairs[i].ends;

			assert_true(pairing.reach[ends[0]][ends[1]] > 0);
			assert_false(seen[ends[0]][ends[1]]);
			seen[ends[0]][ends[1]] = true;
			paired |= 1U << low[ends[0]].transport;
		}
		assert_int_equal(paired, possible);
	}
}

static void shell(const char *directory, const char *script)
{
	assert_int_equal(setenv("DIRECTORY", directory, 1), 0);
	/* NOLINTNEXTLINE(cert-env33-c): the scripts are constants. */
	assert_int_equal(system(script), 0);
}

static void adapters_from_sysfs(void **state)
{
	static const char *const names[] = { "a", "b", "c", "virtual", "other", NULL };
	char directory[] = "/tmp/shunt-adapters-XXXXXX";
	struct shunt_rail storage[ARRAY_SIZE(names)] = { 0 }, *rails[ARRAY_SIZE(names)];

	assert_non_null(mkdtemp(directory));
	shell(directory, "cd \"$DIRECTORY\" && mkdir a b c virtual other 0000:3b:00.0 0000:3b:00.1 "
			 "0000:af:00.0 && ln -s ../0000:3b:00.0 a/device && "
			 "ln -s ../0000:af:00.0 b/device && ln -s ../0000:3b:00.1 c/device && "
			 "echo 0 >a/device/numa_node && echo 1 >b/device/numa_node && "
			 "echo -1 >c/device/numa_node");
	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		rails[i] = &storage[i];
		if (names[i])
			snprintf(rails[i]->sysfs, sizeof(rails[i]->sysfs), "%s/%s", directory,
				 names[i]);
	}
	for (int node = -1; node < 2; node++) {
		shunt_adapters_locate(rails, ARRAY_SIZE(rails), node);
		for (size_t i = 0; i < ARRAY_SIZE(rails); i++) {
			assert_int_equal(rails[i]->adapter, i == 2 ? 0 : i);
			assert_int_equal(rails[i]->far, node >= 0 && (int)i == !node);
		}
	}
	shell(directory, "rm -r \"$DIRECTORY\"");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(subnets_decide),
		cmocka_unit_test(one_subnet_pairs_by_position),
		cmocka_unit_test(routed_pairs_come_after_direct_ones),
		cmocka_unit_test(separate_adapters_and_the_nearest_come_first),
		cmocka_unit_test(a_management_network_is_a_spare),
		cmocka_unit_test(tcp_joins_rdma_only_when_asked),
		cmocka_unit_test(twins_and_local_rails),
		cmocka_unit_test(random_hosts),
		cmocka_unit_test(adapters_from_sysfs),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
