// SPDX-License-Identifier: MIT
/* Chooses the port, GID and partition to use, and says which addresses they lead to. */
#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/plugin.h"
#include "verbs.h"

#define FULL_MEMBER 0x8000U
#define READS_MAX 16
#define SOFT_ROCE_VENDOR 0xffffff
/* As many as one query can return. */
#define GIDS_MAX (UINT16_MAX / sizeof(struct ibv_gid_entry))

/* Worst first. A GID reaches only those of its own class. */
enum gid_class {
	GID_ROCE_V1,
	GID_IPV6_LINK,
	GID_IPV4_LINK,
	GID_IPV6,
	GID_IPV4,
	GID_INFINIBAND,
};

struct survey {
	struct shunt_host *host;
	/* Has no device until a usable port is found. */
	struct verbs_port best;
	/* Whether a setting ruled out a working port; the error text then says which. */
	bool misconfigured;
};

static enum gid_class classify(const uint8_t gid[16], unsigned int type)
{
	struct in6_addr ip;

	if (type != IBV_GID_TYPE_ROCE_V2)
		return type == IBV_GID_TYPE_IB ? GID_INFINIBAND : GID_ROCE_V1;
	memcpy(&ip, gid, sizeof(ip));
	if (IN6_IS_ADDR_V4MAPPED(&ip))
		return gid[12] == 169 && gid[13] == 254 ? GID_IPV4_LINK : GID_IPV4;
	return IN6_IS_ADDR_LINKLOCAL(&ip) ? GID_IPV6_LINK : GID_IPV6;
}

static enum gid_class class_of(const struct verbs_address *address)
{
	return classify(address->gid, address->gid_type);
}

int shunt_verbs_reaches(struct shunt_rail *base, const void *address, size_t len)
{
	const struct verbs_address *ours = &verbs_rail(base)->port.address;
	struct verbs_address theirs;

	if (len != sizeof(theirs))
		return false;
	memcpy(&theirs, address, len);
	if (class_of(ours) != class_of(&theirs))
		return false;
	/* An InfiniBand GID opens with its subnet's prefix, and LIDs mean nothing outside it. */
	if (class_of(ours) == GID_INFINIBAND && memcmp(ours->gid, theirs.gid, 8) != 0)
		return false;
	return !((ours->pkey ^ theirs.pkey) & ~FULL_MEMBER) &&
	       (ours->pkey | theirs.pkey) & FULL_MEMBER;
}

struct ibv_ah_attr shunt_verbs_route(const struct verbs_rail *rail, const struct verbs_address *to)
{
	struct ibv_ah_attr route = {
		.grh.sgid_index = rail->port.gid_index,
		.grh.hop_limit = UINT8_MAX,
		.grh.traffic_class = (uint8_t)rail->host->settings->traffic_class,
		.dlid = to->lid,
		.sl = (uint8_t)rail->host->settings->service_level,
		.is_global = (rail->port.address.needs | to->needs) & NEEDS_ROUTE_HEADER,
		.port_num = rail->port.number,
	};

	memcpy(route.grh.dgid.raw, to->gid, sizeof(to->gid));
	return route;
}

static bool choose_gid(struct ibv_context *context, struct verbs_port *port, uint64_t wanted)
{
	struct ibv_gid_entry *table = malloc(GIDS_MAX * sizeof(*table));
	ssize_t count = table ? ibv_query_gid_table(context, table, GIDS_MAX, 0) : 0;
	bool found = false;

	for (ssize_t i = 0; i < count; i++) {
		const struct ibv_gid_entry *entry = &table[i];

		if (entry->port_num != port->number || entry->gid_index > UINT8_MAX ||
		    (wanted != SHUNT_AUTO && entry->gid_index != wanted))
			continue;
		if (found && classify(entry->gid.raw, entry->gid_type) <= class_of(&port->address))
			continue;
		memcpy(port->address.gid, entry->gid.raw, sizeof(port->address.gid));
		port->address.gid_type = (uint8_t)entry->gid_type;
		port->gid_index = (uint8_t)entry->gid_index;
		found = true;
	}
	free(table);
	return found;
}

/* Two limited members of a partition cannot talk, so the first full membership wins. */
static bool choose_partition(struct ibv_context *context, struct verbs_port *port, int count,
			     uint64_t wanted)
{
	for (int i = 0; i < count && !(port->address.pkey & FULL_MEMBER); i++) {
		uint16_t key;

		if (ibv_query_pkey(context, port->number, i, &key))
			break;
		key = ntohs(key);
		if (!(key & ~FULL_MEMBER) ||
		    (wanted != SHUNT_AUTO && (key ^ wanted) & ~FULL_MEMBER))
			continue;
		if (!port->address.pkey || key & FULL_MEMBER) {
			port->address.pkey = key;
			port->pkey_index = (uint16_t)i;
		}
	}
	return port->address.pkey;
}

/* Both fields have one bit set. */
static uint32_t bytes_per_us(const struct ibv_port_attr *attr)
{
	static const uint32_t lanes[] = { 1, 1, 4, 8, 12, 2, 2, 2, 2 };
	static const uint32_t lane_rates[] = { 250, 250, 500, 1000, 1250, 1700, 3125, 6250, 12500 };

	return lanes[ffs(attr->active_width)] * lane_rates[ffs(attr->active_speed)];
}

static void lacks(struct survey *survey, const struct verbs_port *port, const char *what,
		  const char *setting, uint64_t wanted)
{
	struct shunt_host *host = survey->host;

	if (errno == EMFILE) {
		host->ops->note_device(host, port->name, false, "cannot read its %s: %s", what,
				       strerror(errno));
		return;
	}
	if (wanted == SHUNT_AUTO) {
		host->ops->note_device(host, port->name, false, "it has no %s", what);
		return;
	}
	host->ops->note_device(host, port->name, false, "it has no %s that matches %s", what,
			       setting);
	host->ops->set_error("%s has no %s that matches the setting %s; unset it, or choose from "
			     "those under /sys/class/infiniband/%s/ports/%u",
			     port->name, what, setting, ibv_get_device_name(port->device),
			     port->number);
	survey->misconfigured = true;
}

/* Completes the port's description, or notes why it is of no use. */
static bool examine(struct survey *survey, struct ibv_context *context, struct verbs_port *port)
{
	struct shunt_host *host = survey->host;
	const struct shunt_settings *settings = host->settings;
	struct ibv_port_attr attr;

	if (ibv_query_port(context, port->number, &attr) || attr.state != IBV_PORT_ACTIVE) {
		host->ops->note_device(host, port->name, false, "the port is not active");
		return false;
	}
	errno = 0;
	if (!choose_gid(context, port, settings->gid_index)) {
		lacks(survey, port, "GID", "gid_index", settings->gid_index);
		return false;
	}
	if (!choose_partition(context, port, attr.pkey_tbl_len, settings->partition_key)) {
		lacks(survey, port, "partition", "partition_key", settings->partition_key);
		return false;
	}
	port->address.lid = attr.lid;
	port->address.mtu = attr.active_mtu;
	if (attr.link_layer == IBV_LINK_LAYER_ETHERNET || attr.flags & IBV_QPF_GRH_REQUIRED)
		port->address.needs |= NEEDS_ROUTE_HEADER;
	port->bytes_per_us = bytes_per_us(&attr);
	port->message_max = attr.max_msg_sz;
	return true;
}

/* A port with only a link-local address is rarely the one that was set up for traffic. */
static uint64_t merit(const struct verbs_port *port)
{
	enum gid_class class = class_of(&port->address);

	return (uint64_t)(class >= GID_IPV6) << 48 | (uint64_t)port->bytes_per_us << 8 | class;
}

/* Ties go by name, so that like hosts choose alike. */
static void compare(struct survey *survey, struct verbs_port port)
{
	struct verbs_port *best = &survey->best;
	struct verbs_port loser = port;

	if (!best->device || merit(&port) > merit(best) ||
	    (merit(&port) == merit(best) && strverscmp(port.name, best->name) < 0)) {
		loser = *best;
		*best = port;
	}
	if (loser.device)
		survey->host->ops->note_device(survey->host, loser.name, false,
					       "one port is used, and another is at least as good");
}

static void survey_ports(struct survey *survey, struct ibv_context *context,
			 const struct ibv_device_attr *limits)
{
	for (unsigned int number = 1; number <= limits->phys_port_cnt; number++) {
		struct verbs_port port = {
			.device = context->device,
			.number = (uint8_t)number,
			.address.reads = (uint8_t)MIN(limits->max_qp_rd_atom, READS_MAX),
			.address.needs = limits->vendor_id == SOFT_ROCE_VENDOR ? NEEDS_WITNESS : 0,
		};

		snprintf(port.name, sizeof(port.name), "%.58s:%u", ibv_get_device_name(port.device),
			 port.number);
		if (!survey->host->ops->admit(survey->host, port.name))
			survey->host->ops->note_device(survey->host, port.name, false,
						       "left out by the setting rails or exclude");
		else if (examine(survey, context, &port))
			compare(survey, port);
	}
}

static void survey_device(struct survey *survey, struct ibv_device *device)
{
	struct shunt_host *host = survey->host;
	const char *name = ibv_get_device_name(device);
	struct ibv_device_attr limits;
	struct ibv_context *context;

	if (device->transport_type != IBV_TRANSPORT_IB) {
		host->ops->note_device(host, name, false, "it is neither InfiniBand nor RoCE");
		return;
	}
	context = ibv_open_device(device);
	if (!context) {
		host->ops->note_device(host, name, false, "cannot open /dev/infiniband/%s: %s",
				       device->dev_name, strerror(errno));
		return;
	}
	if (ibv_query_device(context, &limits) || limits.max_qp_wr < DATAGRAMS_IN ||
	    limits.max_sge < 2 || limits.max_qp_rd_atom < 1 || limits.max_qp_init_rd_atom < 1)
		host->ops->note_device(host, name, false, "its queue pairs are too limited");
	else
		survey_ports(survey, context, &limits);
	ibv_close_device(context);
}

static void note_choice(struct shunt_host *host, const struct verbs_port *port)
{
	static const char *const fabrics[] = { "InfiniBand", "RoCE v1", "RoCE v2" };
	char gid[INET6_ADDRSTRLEN];

	inet_ntop(AF_INET6, port->address.gid, gid, sizeof(gid));
	host->ops->note_device(host, port->name, true,
			       "%s, %u Gbit/s, MTU %u, GID %u (%s), partition %#x%s",
			       fabrics[MIN(port->address.gid_type, IBV_GID_TYPE_ROCE_V2)],
			       port->bytes_per_us / 125, 128U << port->address.mtu, port->gid_index,
			       gid, port->address.pkey,
			       ibv_is_fork_initialized() == IBV_FORK_DISABLED
				       ? "; on this kernel, fork() needs RDMAV_FORK_SAFE=1"
				       : "");
}

static int open_transport(struct shunt_host *host)
{
	/* NULL where the kernel has no RDMA support. */
	struct ibv_device **devices = ibv_get_device_list(NULL);
	struct survey survey = { .host = host };
	int err;

	/* libibverbs passes over a device that it cannot examine without a word. */
	if (!devices || !*devices)
		host->ops->note_device(
			host, "-", false, "%s",
			access("/dev/infiniband", F_OK)
				? "this host has no RDMA device"
				: "libibverbs finds no device in /dev/infiniband: its provider "
				  "(ibverbs-providers) may be missing, or ulimit -n too low");
	if (!devices)
		return 0;
	for (struct ibv_device **device = devices; *device; device++)
		survey_device(&survey, *device);
	if (survey.best.device) {
		err = shunt_verbs_add_rail(host, &survey.best);
		if (!err)
			note_choice(host, &survey.best);
	} else {
		err = survey.misconfigured ? -EINVAL : 0;
	}
	ibv_free_device_list(devices);
	return err;
}

SHUNT_PLUGIN_EXPORT const struct shunt_transport shunt_transport_verbs = {
	.version = SHUNT_WIRE_VERSION,
	.open = open_transport,
};
