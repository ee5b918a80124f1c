// SPDX-License-Identifier: MIT
/* Checks the choice and pairing of ports, on made-up devices in place of libibverbs. */
#include <arpa/inet.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "tests/rail/side.h"
#include "transport/verbs/verbs.h"

const struct shunt_transport *const side_transport = &shunt_transport_verbs;

#undef ibv_query_port

#define V1 IBV_GID_TYPE_ROCE_V1
#define V2 IBV_GID_TYPE_ROCE_V2
#define EDR 32
#define HDR 64

struct fake {
	const char *name;
	uint8_t speed;
	bool down;
	struct {
		const char *text;
		enum ibv_gid_type type;
	} gids[6];
	uint16_t pkeys[4];
	uint64_t guid;
	/* Of the first GID's interface, an IPv4 one; 0 if that is in another namespace. */
	int prefix;
	/* What setting up its rail gives. */
	int error;
};

static const struct fake *fakes;
static size_t fake_count;
static struct ibv_device devices[SHUNT_PORTS_MAX + 2];
static size_t affordable = SHUNT_PORTS_MAX;
static struct verbs_rail added[SHUNT_PORTS_MAX];
static size_t rail_count;

struct ibv_device **ibv_get_device_list(int *num_devices)
{
	static struct ibv_device *list[ARRAY_SIZE(devices) + 1];

	for (size_t i = 0; i < fake_count; i++) {
		snprintf(devices[i].name, sizeof(devices[i].name), "%s", fakes[i].name);
		list[i] = &devices[i];
	}
	list[fake_count] = NULL;
	return list;
}

void ibv_free_device_list(struct ibv_device **list)
{
}

struct ibv_context *ibv_open_device(struct ibv_device *device)
{
	static struct ibv_context context;

	context.device = device;
	return &context;
}

int ibv_close_device(struct ibv_context *context)
{
	return 0;
}

static const struct fake *fake_of(const struct ibv_context *context)
{
	return &fakes[context->device - devices];
}

int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *device_attr)
{
	*device_attr = (struct ibv_device_attr){ .node_guid = fake_of(context)->guid,
						 .max_qp_wr = 32768,
						 .max_sge = 30,
						 .max_qp_rd_atom = 16,
						 .max_qp_init_rd_atom = 16,
						 .phys_port_cnt = 1 };
	return 0;
}

int ibv_query_port(struct ibv_context *context, uint8_t port_num,
		   struct _compat_ibv_port_attr *port_attr)
{
	const struct fake *fake = fake_of(context);
	bool infiniband = fake->gids[0].type == IBV_GID_TYPE_IB;

	*(struct ibv_port_attr *)port_attr = (struct ibv_port_attr){
		.state = fake->down ? IBV_PORT_DOWN : IBV_PORT_ACTIVE,
		.active_mtu = IBV_MTU_4096,
		.active_width = 2,
		.active_speed = fake->speed,
		.pkey_tbl_len = ARRAY_SIZE(fake->pkeys),
		.lid = infiniband ? 7 : 0,
		.link_layer = infiniband ? IBV_LINK_LAYER_INFINIBAND : IBV_LINK_LAYER_ETHERNET,
	};
	return 0;
}

/* NOLINTNEXTLINE(bugprone-reserved-identifier): the name is libibverbs's. */
ssize_t _ibv_query_gid_table(struct ibv_context *context, struct ibv_gid_entry *entries,
			     size_t max_entries, uint32_t flags, size_t entry_size)
{
	const struct fake *fake = fake_of(context);
	ssize_t count = 0;

	for (uint32_t i = 0; i < ARRAY_SIZE(fake->gids); i++) {
		if (!fake->gids[i].text)
			continue;
		entries[count] = (struct ibv_gid_entry){ .gid_index = i,
							 .port_num = 1,
							 .ndev_ifindex = 2,
							 .gid_type = fake->gids[i].type };
		assert_int_equal(inet_pton(AF_INET6, fake->gids[i].text, &entries[count++].gid), 1);
	}
	return count;
}

int ibv_query_pkey(struct ibv_context *context, uint8_t port_num, int index, __be16 *pkey)
{
	*pkey = htons(fake_of(context)->pkeys[index]);
	return 0;
}

int getifaddrs(struct ifaddrs **ifap)
{
	static struct sockaddr_in address = { .sin_family = AF_INET };
	static struct sockaddr_in mask = { .sin_family = AF_INET };
	static struct ifaddrs entry = { .ifa_name = (char *)"eth0",
					.ifa_addr = (struct sockaddr *)&address,
					.ifa_netmask = (struct sockaddr *)&mask };

	*ifap = NULL;
	if (fakes->prefix) {
		inet_pton(AF_INET, fakes->gids[0].text + strlen("::ffff:"), &address.sin_addr);
		mask.sin_addr.s_addr = htonl(~0U << (32 - fakes->prefix));
		*ifap = &entry;
	}
	return 0;
}

void freeifaddrs(struct ifaddrs *ifa)
{
}

unsigned int if_nametoindex(const char *name)
{
	return 2;
}

size_t shunt_verbs_rails_affordable(void)
{
	return affordable;
}

uint32_t shunt_verbs_pool_size(size_t rails, size_t at_once)
{
	return 100 * rails + at_once;
}

int shunt_verbs_add_rail(struct shunt_host *host, const struct verbs_port *port, bool first)
{
	int error = fakes[port->device - devices].error;

	assert_int_equal(first, !rail_count);
	if (!error)
		added[rail_count++] = (struct verbs_rail){ .host = host, .port = *port };
	return error;
}

static struct side side;

static int survey(const struct fake *list, size_t count, const char *settings)
{
	if (side.host.ops)
		side_close(&side);
	fakes = list;
	fake_count = count;
	rail_count = 0;
	return side_open(&side, 0, NULL, settings);
}

static const char *used(void)
{
	static char names[256];

	names[0] = 0;
	for (size_t i = 0; i < rail_count; i++)
		shunt_append(names, sizeof(names), "%s%s", i ? " " : "", added[i].port.name);
	return names;
}

static struct verbs_port chosen(const struct fake *fake, const char *settings)
{
	assert_int_equal(survey(fake, 1, settings), 0);
	assert_int_equal(rail_count, 1);
	return added[0].port;
}

/* Asks both ways. */
static int reaches(const struct fake *from, const struct fake *to, const char *settings)
{
	struct verbs_rail one = { .port = chosen(from, settings) };
	struct verbs_rail other = { .port = chosen(to, settings) };
	size_t len = sizeof(one.port.address);
	int reach = shunt_verbs_reaches(&one.base, &other.port.address, len);

	assert_int_equal(shunt_verbs_reaches(&other.base, &one.port.address, len), reach);
	assert_int_equal(shunt_verbs_reaches(&one.base, &other.port.address, len - 1), 0);
	return reach;
}

static const struct fake roce = { "roce", EDR,
				  .gids = { { "fe80::1", V1 },
					    { "fe80::1", V2 },
					    { "2001:db8::1", V2 },
					    { "::ffff:169.254.0.1", V2 },
					    { "::ffff:192.0.2.1", V1 },
					    { "::ffff:192.0.2.1", V2 } },
				  .pkeys = { 0xffff } };
static const struct fake sparse = { "sparse", EDR,
				    .gids = { { "fe80::2", V2 }, [3] = { "::ffff:192.0.2.2", V2 } },
				    .pkeys = { 0xffff } };
static const struct fake bare = { "bare", HDR, .gids = { { "fe80::3", V1 }, { "fe80::3", V2 } },
				  .pkeys = { 0xffff } };
static const struct fake infiniband = { "ib10", HDR, .gids = { { "fe80::4", IBV_GID_TYPE_IB } },
					.pkeys = { 0x7fff, 0, 0x0002, 0x8001 } };

static void the_gid_is_routable_wherever_it_stands(void **state)
{
	assert_int_equal(chosen(&roce, NULL).gid_index, 5);
	assert_int_equal(chosen(&sparse, NULL).gid_index, 3);
	assert_int_equal(chosen(&bare, NULL).gid_index, 1);
	assert_int_equal(chosen(&roce, "gid_index = 2").gid_index, 2);
	assert_true(reaches(&roce, &sparse, NULL));
	assert_false(reaches(&roce, &bare, NULL));
	assert_false(reaches(&bare, &infiniband, NULL));
}

static void infiniband_needs_one_subnet_and_one_full_member(void **state)
{
	struct fake other = infiniband;

	other.gids[0].text = "fe80::5";
	assert_int_equal(chosen(&infiniband, NULL).pkey_index, 3);
	assert_int_equal(chosen(&infiniband, "partition_key = 0x8002").pkey_index, 2);
	assert_int_equal(reaches(&infiniband, &other, NULL), SHUNT_REACH_DIRECT);
	assert_false(reaches(&infiniband, &other, "partition_key = 2"));
	other.pkeys[2] = 0x8002;
	assert_true(reaches(&infiniband, &other, "partition_key = 2"));
	assert_false(reaches(&infiniband, &other, NULL));
	other = infiniband;
	other.gids[0].text = "fec0::4";
	assert_false(reaches(&infiniband, &other, NULL));
}

static void routes_follow_the_fabric_and_the_settings(void **state)
{
	struct verbs_address address = chosen(&infiniband, "service_level = 3").address;
	struct ibv_ah_attr route = shunt_verbs_route(added, &address);

	assert_true(!route.is_global && route.dlid == 7 && route.sl == 3 && route.port_num == 1);
	address = chosen(&roce, "traffic_class = 106").address;
	route = shunt_verbs_route(added, &address);
	assert_true(route.is_global && route.grh.sgid_index == 5 && route.grh.traffic_class == 106);
	assert_memory_equal(&route.grh.dgid, address.gid, sizeof(address.gid));
}

static int reach_of(const char *one, int one_prefix, const char *other, int other_prefix)
{
	struct fake from = { "from", EDR, .gids = { { one, V2 } }, .pkeys = { 0xffff } };
	struct fake to = from;

	from.prefix = one_prefix;
	to.gids[0].text = other;
	to.prefix = other_prefix;
	to.guid = 1;
	return reaches(&from, &to, NULL);
}

static void roce_ports_are_ranked_by_subnet(void **state)
{
	const char *own = "::ffff:10.0.1.1";
	int near = reach_of(own, 24, "::ffff:10.0.2.2", 24);
	int far = reach_of(own, 24, "::ffff:10.9.1.2", 24);
	int link = reach_of("fe80::1", 0, "fe80::2", 0);

	assert_int_equal(reach_of(own, 24, "::ffff:10.0.1.2", 24), SHUNT_REACH_DIRECT);
	assert_int_equal(reach_of(own, 16, "::ffff:10.0.2.2", 16), SHUNT_REACH_DIRECT);
	assert_int_equal(reach_of(own, 16, "::ffff:10.0.2.2", 24), near);
	assert_true(SHUNT_REACH_DIRECT > near && near > far && far > link && link > 0);
	assert_int_equal(reach_of(own, 0, "::ffff:10.0.1.2", 0), SHUNT_REACH_DIRECT);
	assert_int_equal(reach_of(own, 0, "::ffff:10.0.2.2", 0), near);
}

static void one_address_is_a_shared_port_or_twins(void **state)
{
	struct fake twin = roce;

	assert_int_equal(reaches(&roce, &twin, NULL), SHUNT_REACH_DIRECT);
	for (twin.guid = 1; twin.guid; twin.guid <<= 7)
		assert_int_equal(reaches(&roce, &twin, NULL), SHUNT_REACH_TWIN);
}

static void every_active_port_is_a_rail_in_order_of_name(void **state)
{
	struct fake list[] = { roce, infiniband, bare, infiniband };

	list[3].name = "ib9";
	assert_int_equal(survey(list, 4, NULL), 0);
	assert_string_equal(used(), "bare:1 ib9:1 ib10:1 roce:1");
	assert_int_equal(added[3].port.pool_size, shunt_verbs_pool_size(4, 4));
	assert_non_null(strstr(side.notes, "ib9:1 used: InfiniBand, 200 Gbit/s, MTU 4096"));
	assert_non_null(strstr(side.notes, "roce:1 used: RoCE v2, 100 Gbit/s"));
	list[1].down = true;
	assert_int_equal(survey(list, 4, "exclude = bare"), 0);
	assert_string_equal(used(), "ib9:1 roce:1");
	assert_non_null(strstr(side.notes, "ib10:1 unused: the port is not active"));
	assert_int_equal(survey(list + 1, 1, NULL), 0);
	assert_int_equal(rail_count, 0);
}

static void a_roce_port_that_is_down_is_kept_beside_a_live_one(void **state)
{
	struct fake list[] = { roce, bare, sparse };

	list[0].down = list[1].down = true;
	assert_int_equal(survey(list, 3, NULL), 0);
	assert_string_equal(used(), "roce:1 sparse:1");
	assert_non_null(strstr(side.notes, "not active yet"));
	assert_int_equal(survey(list, 2, NULL), 0);
	assert_int_equal(rail_count, 0);
	assert_non_null(strstr(side.notes, "roce:1 unused: the port is not active"));
	assert_int_equal(survey(list, 2, "gid_index = 9"), 0);
}

static void the_best_are_kept_of_too_many(void **state)
{
	static const char *const names[] = { "a", "b", "c", "d", "e", "f", "g", "h", "i", "j" };
	struct fake list[ARRAY_SIZE(names)];

	for (size_t i = 0; i < ARRAY_SIZE(list); i++) {
		list[i] = i == 0 ? bare : i == 9 ? infiniband : roce;
		list[i].name = names[i];
	}
	assert_int_equal(survey(list, ARRAY_SIZE(list), NULL), 0);
	assert_string_equal(used(), "b:1 c:1 d:1 e:1 f:1 g:1 h:1 j:1");
	assert_non_null(strstr(side.notes, "a:1 unused: not among the best 8; choose"));
	affordable = 2;
	assert_int_equal(survey(list, ARRAY_SIZE(list), NULL), 0);
	affordable = SHUNT_PORTS_MAX;
	assert_string_equal(used(), "b:1 j:1");
	assert_non_null(strstr(side.notes, "c:1 unused: not among the best 2, which is all"));
}

static void a_port_that_cannot_be_set_up_spoils_no_other(void **state)
{
	struct fake list[] = { bare, roce, sparse };

	list[0].error = list[2].error = -ENOMEM;
	assert_int_equal(survey(list, 3, NULL), 0);
	assert_string_equal(used(), "roce:1");
	assert_non_null(strstr(side.notes, "sparse:1 unused: cannot be set up"));
	assert_int_equal(survey(list, 3, "strict = yes"), -ENOMEM);
	assert_int_equal(survey(list, 1, NULL), -ENOMEM);
}

static void a_gid_is_found_again_when_it_moves(void **state)
{
	struct fake fake = sparse;
	struct verbs_port port = chosen(&fake, NULL);
	struct ibv_context *context = ibv_open_device(devices);

	fake.gids[3].text = "::ffff:192.0.2.9";
	assert_false(shunt_verbs_locate_gid(context, &port));
	fake.gids[5] = sparse.gids[3];
	assert_true(shunt_verbs_locate_gid(context, &port));
	assert_int_equal(port.gid_index, 5);
}

static void a_setting_that_fits_no_port_is_an_error(void **state)
{
	assert_int_equal(survey(&sparse, 1, "gid_index = 2"), -EINVAL);
	assert_non_null(strstr(shunt_last_error(), "sparse:1 has no GID"));
	assert_int_equal(survey(&infiniband, 1, "partition_key = 9"), -EINVAL);
	assert_non_null(strstr(shunt_last_error(), "partition_key"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_gid_is_routable_wherever_it_stands),
		cmocka_unit_test(infiniband_needs_one_subnet_and_one_full_member),
		cmocka_unit_test(routes_follow_the_fabric_and_the_settings),
		cmocka_unit_test(roce_ports_are_ranked_by_subnet),
		cmocka_unit_test(one_address_is_a_shared_port_or_twins),
		cmocka_unit_test(every_active_port_is_a_rail_in_order_of_name),
		cmocka_unit_test(a_roce_port_that_is_down_is_kept_beside_a_live_one),
		cmocka_unit_test(the_best_are_kept_of_too_many),
		cmocka_unit_test(a_port_that_cannot_be_set_up_spoils_no_other),
		cmocka_unit_test(a_gid_is_found_again_when_it_moves),
		cmocka_unit_test(a_setting_that_fits_no_port_is_an_error),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
