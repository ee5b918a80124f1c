// SPDX-License-Identifier: MIT
/* Checks the choice of port, GID and partition, on made-up devices in place of libibverbs. */
#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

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
};

static const struct fake *fakes;
static size_t fake_count;
static struct ibv_device devices[4];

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
	*device_attr = (struct ibv_device_attr){ .max_qp_wr = 32768,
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

static void destroy(struct shunt_rail *rail)
{
	free(rail);
}

int shunt_verbs_add_rail(struct shunt_host *host, const struct verbs_port *port)
{
	static const struct shunt_rail_ops ops = { .destroy = destroy };
	struct verbs_rail *rail = calloc(1, sizeof(*rail));

	assert_non_null(rail);
	*rail = (struct verbs_rail){ .base.ops = &ops, .host = host, .port = *port };
	return host->ops->add_rail(host, &rail->base);
}

static struct side side;

static int survey(const struct fake *list, size_t count, const char *settings)
{
	if (side.host.ops)
		side_close(&side);
	fakes = list;
	fake_count = count;
	return side_open(&side, 0, NULL, settings);
}

static struct verbs_port chosen(const struct fake *fake, const char *settings)
{
	assert_int_equal(survey(fake, 1, settings), 0);
	assert_non_null(side.rail);
	return verbs_rail(side.rail)->port;
}

static bool reaches(const struct fake *from, const struct fake *to, const char *settings)
{
	struct verbs_address address = chosen(to, settings).address;

	chosen(from, settings);
	return shunt_verbs_reaches(side.rail, &address, sizeof(address));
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

	assert_int_equal(chosen(&infiniband, NULL).pkey_index, 3);
	assert_int_equal(chosen(&infiniband, "partition_key = 0x8002").pkey_index, 2);
	assert_true(reaches(&infiniband, &other, NULL));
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
	struct ibv_ah_attr route = shunt_verbs_route(verbs_rail(side.rail), &address);

	assert_true(!route.is_global && route.dlid == 7 && route.sl == 3 && route.port_num == 1);
	address = chosen(&roce, "traffic_class = 106").address;
	route = shunt_verbs_route(verbs_rail(side.rail), &address);
	assert_true(route.is_global && route.grh.sgid_index == 5 && route.grh.traffic_class == 106);
	assert_memory_equal(&route.grh.dgid, address.gid, sizeof(address.gid));
}

static void the_best_port_is_used_and_the_others_explained(void **state)
{
	struct fake list[] = { bare, roce, infiniband, infiniband };

	list[3].name = "ib9";
	assert_int_equal(survey(list, 4, NULL), 0);
	assert_non_null(strstr(side.notes, "ib9:1 used: InfiniBand, 200 Gbit/s, MTU 4096"));
	assert_non_null(strstr(side.notes, "ib10:1 unused: one port is used"));
	list[2].down = true;
	assert_int_equal(survey(list, 3, NULL), 0);
	assert_non_null(strstr(side.notes, "roce:1 used: RoCE v2, 100 Gbit/s"));
	assert_non_null(strstr(side.notes, "ib10:1 unused: the port is not active"));
	assert_int_equal(survey(list + 2, 1, NULL), 0);
	assert_null(side.rail);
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
		cmocka_unit_test(the_best_port_is_used_and_the_others_explained),
		cmocka_unit_test(a_setting_that_fits_no_port_is_an_error),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
