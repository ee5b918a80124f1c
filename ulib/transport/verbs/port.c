// SPDX-License-Identifier: MIT
/* Chooses the ports that become rails, and the GID and partition of each. */
#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/plugin.h"
#include "verbs.h"

#define READS_MAX 16
#define SOFT_ROCE_VENDOR 0xffffff
/* As many as one query can return. */
#define GIDS_MAX (UINT16_MAX / sizeof(struct ibv_gid_entry))

struct survey {
	struct shunt_host *host;
	/* The best so far, best first; the last place is for one that is being compared. */
	struct verbs_port ports[SHUNT_PORTS_MAX + 1];
	size_t count;
	size_t most;
	/* Whether a setting ruled out a working port; the error text then says which. */
	bool misconfigured;
};

/* The port's best GID at the index `wanted`, or the one that equals `same`. */
static bool find_gid(struct ibv_context *context, uint8_t port, uint64_t wanted,
		     const struct verbs_address *same, struct ibv_gid_entry *best)
{
	struct ibv_gid_entry *table = malloc(GIDS_MAX * sizeof(*table));
	ssize_t count = table ? ibv_query_gid_table(context, table, GIDS_MAX, 0) : 0;
	int best_class = -1;

	for (ssize_t i = 0; i < count; i++) {
		const struct ibv_gid_entry *entry = &table[i];
		int class = (int)shunt_verbs_classify(entry->gid.raw, entry->gid_type);

		if (entry->port_num != port || entry->gid_index > UINT8_MAX ||
		    (wanted != SHUNT_AUTO && entry->gid_index != wanted) || class <= best_class)
			continue;
		if (same && (entry->gid_type != same->gid_type ||
			     memcmp(entry->gid.raw, same->gid, sizeof(same->gid)) != 0))
			continue;
		*best = *entry;
		best_class = class;
	}
	free(table);
	return best_class >= 0;
}

static bool choose_gid(struct ibv_context *context, struct verbs_port *port, uint64_t wanted)
{
	struct ibv_gid_entry entry;

	if (!find_gid(context, port->number, wanted, NULL, &entry))
		return false;
	memcpy(port->address.gid, entry.gid.raw, sizeof(port->address.gid));
	port->address.gid_type = (uint8_t)entry.gid_type;
	port->gid_index = (uint8_t)entry.gid_index;
	shunt_verbs_find_interface(port, entry.ndev_ifindex);
	return true;
}

bool shunt_verbs_locate_gid(struct ibv_context *context, struct verbs_port *port)
{
	struct ibv_gid_entry entry;

	if (!find_gid(context, port->number, SHUNT_AUTO, &port->address, &entry))
		return false;
	port->gid_index = (uint8_t)entry.gid_index;
	if (port->interface)
		port->interface = (int)entry.ndev_ifindex;
	return true;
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

static void note_inactive(struct shunt_host *host, const struct verbs_port *port)
{
	host->ops->note_device(host, port->name, false, "the port is not active");
}

/* An IP address shows that it is meant for use, and will still hold. A LID would not. */
static bool may_return(struct survey *survey, struct ibv_context *context, struct verbs_port *port)
{
	return choose_gid(context, port, survey->host->settings->gid_index) &&
	       (class_of(&port->address) == GID_IPV4 || class_of(&port->address) == GID_IPV6);
}

/* Completes the port's description, or notes why it is of no use. */
static bool examine(struct survey *survey, struct ibv_context *context, struct verbs_port *port)
{
	struct shunt_host *host = survey->host;
	const struct shunt_settings *settings = host->settings;
	struct ibv_port_attr attr;

	if (ibv_query_port(context, port->number, &attr) ||
	    (attr.state != IBV_PORT_ACTIVE && !may_return(survey, context, port))) {
		note_inactive(host, port);
		return false;
	}
	port->active = attr.state == IBV_PORT_ACTIVE;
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

/*
 * A port with only a link-local address is rarely one that was set up for traffic.
 * A device's second port shares the first one's bus.
 */
static uint64_t merit(const struct verbs_port *port)
{
	enum gid_class class = class_of(&port->address);

	return (uint64_t)port->active << 49 | (uint64_t)(class >= GID_IPV6) << 48 |
	       (uint64_t)port->bytes_per_us << 16 | class << 8 | (UINT8_MAX - port->number);
}

static int by_name(const void *left, const void *right)
{
	const struct verbs_port *one = left, *other = right;

	return strverscmp(one->name, other->name);
}

static int by_merit(const void *left, const void *right)
{
	return (merit(left) < merit(right)) - (merit(left) > merit(right)) ?: by_name(left, right);
}

static void compare(struct survey *survey, const struct verbs_port *port)
{
	survey->ports[survey->count++] = *port;
	qsort(survey->ports, survey->count, sizeof(*port), by_merit);
	if (survey->count <= survey->most)
		return;
	survey->host->ops->note_device(
		survey->host, survey->ports[--survey->count].name, false,
		"not among the best %zu%s", survey->most,
		survey->most < SHUNT_PORTS_MAX
			? ", which is all that the limit on locked memory allows; raise ulimit -l"
			: "; choose with the setting 'rails'");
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

		for (size_t i = 0; i < sizeof(limits->node_guid); i++)
			port.address.node[i % sizeof(port.address.node)] ^=
				(uint8_t)(limits->node_guid >> NBBY * i);
		snprintf(port.name, sizeof(port.name), "%.58s:%u", ibv_get_device_name(port.device),
			 port.number);
		if (!survey->host->ops->admit(survey->host, port.name))
			survey->host->ops->note_device(survey->host, port.name, false,
						       "left out by the setting rails or exclude");
		else if (examine(survey, context, &port))
			compare(survey, &port);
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
			       "%s, %u Gbit/s, MTU %u, GID %u (%s), partition %#x%s%s",
			       fabrics[MIN(port->address.gid_type, IBV_GID_TYPE_ROCE_V2)],
			       port->bytes_per_us / 125, 128U << port->address.mtu, port->gid_index,
			       gid, port->address.pkey, port->active ? "" : "; not active yet",
			       ibv_is_fork_initialized() == IBV_FORK_DISABLED
				       ? "; on this kernel, fork() needs RDMAV_FORK_SAFE=1"
				       : "");
}

/* A port that cannot be set up is an error only if none can, or under the setting strict. */
static int add_rails(struct survey *survey)
{
	struct shunt_host *host = survey->host;
	bool first = true;
	int err = 0;

	/* With no port that works, peers should turn to another transport at once. */
	while (survey->count && !survey->ports[0].active)
		note_inactive(host, &survey->ports[--survey->count]);
	qsort(survey->ports, survey->count, sizeof(*survey->ports), by_name);
	for (size_t i = 0; i < survey->count; i++) {
		struct verbs_port *port = &survey->ports[i];

		port->pool_size = shunt_verbs_pool_size(survey->count, host->settings->max_rails);
		err = shunt_verbs_add_rail(host, port, first);
		if (!err)
			note_choice(host, port);
		else if (host->settings->strict)
			return err;
		else
			host->ops->note_device(host, port->name, false, "cannot be set up: %s%s",
					       strerror(-err),
					       err == -ENOMEM ? "; check ulimit -l" : "");
		first &= err != 0;
	}
	return first ? err : 0;
}

static int open_transport(struct shunt_host *host)
{
	/* NULL where the kernel has no RDMA support. */
	struct ibv_device **devices = ibv_get_device_list(NULL);
	struct survey survey = { .host = host, .most = shunt_verbs_rails_affordable() };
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
	err = !survey.count && survey.misconfigured ? -EINVAL : add_rails(&survey);
	ibv_free_device_list(devices);
	return err;
}

SHUNT_PLUGIN_EXPORT const struct shunt_transport shunt_transport_verbs = {
	.version = SHUNT_WIRE_VERSION,
	.open = open_transport,
};
