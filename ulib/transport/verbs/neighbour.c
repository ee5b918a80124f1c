// SPDX-License-Identifier: MIT
/*
 * The IP side of a RoCE port. Making an address handle or starting a queue pair
 * has the kernel resolve the next hop, and on a cut link that blocks for a second
 * with every other rail waiting. So the rail first makes sure that the hop is known.
 */
#include <ifaddrs.h>
#include <linux/rtnetlink.h>
#include <string.h>
#include <unistd.h>

#include "transport/ip/ip.h"
#include "verbs.h"

#define DISCARD_PORT 9
/* The states in which the kernel uses an entry without asking first. */
#define NUD_USABLE (NUD_PERMANENT | NUD_NOARP | NUD_REACHABLE | NUD_PROBE | NUD_STALE | NUD_DELAY)

struct query {
	struct nlmsghdr header;
	union {
		struct rtmsg route;
		struct ndmsg neighbour;
		int error;
	};
	char attributes[512];
};

_Static_assert(sizeof(struct rtmsg) == sizeof(struct ndmsg), "attributes follow either");

/* The way to a port, with addresses as the kernel writes them. */
struct way {
	uint8_t family;
	size_t len;
	int interface;
	const uint8_t *source;
	/* The port's address, then its gateway's if it has one. */
	uint8_t hop[sizeof(struct in6_addr)];
};

void shunt_verbs_find_interface(struct verbs_port *port, unsigned int index)
{
	struct ifaddrs *entries;

	port->address.prefix = sizeof(port->address.gid) * NBBY;
	if (port->address.gid_type != IBV_GID_TYPE_ROCE_V2 || getifaddrs(&entries))
		return;
	for (const struct ifaddrs *entry = entries; entry; entry = entry->ifa_next) {
		int family = entry->ifa_addr && entry->ifa_netmask ? entry->ifa_addr->sa_family : 0;
		struct in6_addr ip, mask;

		if (family != AF_INET && family != AF_INET6)
			continue;
		ip = shunt_ip_of(entry->ifa_addr);
		/* The index may be another namespace's, and then means nothing here. */
		if (memcmp(&ip, port->address.gid, sizeof(ip)) != 0 ||
		    if_nametoindex(entry->ifa_name) != index)
			continue;
		mask = shunt_ip_of(entry->ifa_netmask);
		for (size_t i = family == AF_INET ? 3 : 0; i < ARRAY_SIZE(mask.s6_addr32); i++)
			port->address.prefix -= __builtin_popcount(~mask.s6_addr32[i]);
		port->interface = (int)index;
		break;
	}
	freeifaddrs(entries);
}

static struct query start_query(uint16_t type)
{
	return (struct query){ .header = { .nlmsg_len = offsetof(struct query, attributes),
					   .nlmsg_type = type,
					   .nlmsg_flags = NLM_F_REQUEST } };
}

static void add(struct query *query, uint16_t type, const void *data, size_t len)
{
	struct rtattr *attribute = (void *)((char *)query + query->header.nlmsg_len);

	*attribute = (struct rtattr){ .rta_len = RTA_LENGTH(len), .rta_type = type };
	memcpy(RTA_DATA(attribute), data, len);
	query->header.nlmsg_len += RTA_SPACE(len);
}

/* Replaces a query by its answer, which the kernel has given when the send returns. */
static int ask(int fd, struct query *query)
{
	if (send(fd, query, query->header.nlmsg_len, 0) < 0 ||
	    recv(fd, query, sizeof(*query), MSG_DONTWAIT) < 0)
		return -errno;
	if (query->header.nlmsg_type == NLMSG_ERROR)
		return query->error;
	return query->header.nlmsg_len > sizeof(*query) ? -EMSGSIZE : 0;
}

/* Returns whether the route leaves through the interface, and so has a next hop. */
static bool find_hop(int fd, struct way *way)
{
	struct query query = start_query(RTM_GETROUTE);
	int left;

	query.route = (struct rtmsg){ .rtm_family = way->family,
				      .rtm_dst_len = way->len * NBBY,
				      .rtm_src_len = way->len * NBBY };
	add(&query, RTA_DST, way->hop, way->len);
	add(&query, RTA_SRC, way->source, way->len);
	add(&query, RTA_OIF, &way->interface, sizeof(way->interface));
	if (ask(fd, &query) || query.route.rtm_type != RTN_UNICAST)
		return false;
	left = (int)RTM_PAYLOAD(&query.header);
	for (struct rtattr *attribute = (void *)query.attributes; RTA_OK(attribute, left);
	     attribute = RTA_NEXT(attribute, left)) {
		/* A gateway of the other family. */
		if (attribute->rta_type == RTA_VIA)
			return false;
		if (attribute->rta_type == RTA_GATEWAY && RTA_PAYLOAD(attribute) == way->len)
			memcpy(way->hop, RTA_DATA(attribute), way->len);
	}
	return true;
}

/* False also on a kernel that cannot say. */
static bool is_unknown(int fd, const struct way *way)
{
	struct query query = start_query(RTM_GETNEIGH);
	int err;

	query.neighbour =
		(struct ndmsg){ .ndm_family = way->family, .ndm_ifindex = way->interface };
	add(&query, NDA_DST, way->hop, way->len);
	err = ask(fd, &query);
	return err ? err == -ENOENT : !(query.neighbour.ndm_state & NUD_USABLE);
}

/* Without privileges, only traffic makes the kernel look. Returns whether there was a way to. */
static bool prompt(const struct way *way, const struct in6_addr *target)
{
	union ip_endpoint endpoint;
	socklen_t len = shunt_ip_endpoint(&endpoint, target, DISCARD_PORT);
	int fd = socket(way->family, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	bool sent;

	if (fd < 0)
		return false;
	sent = !setsockopt(fd, SOL_SOCKET, SO_BINDTOIFINDEX, &way->interface,
			   sizeof(way->interface)) &&
	       !sendto(fd, "", 0, 0, &endpoint.any, len);
	close(fd);
	return sent;
}

bool shunt_verbs_must_resolve(const struct verbs_port *port, const struct verbs_address *to)
{
	struct way way = { .family = AF_INET6,
			   .len = sizeof(way.hop),
			   .interface = port->interface };
	struct in6_addr target;
	bool unknown;
	int fd;

	if (!port->interface)
		return false;
	memcpy(&target, to->gid, sizeof(target));
	if (IN6_IS_ADDR_V4MAPPED(&target)) {
		way.family = AF_INET;
		way.len = sizeof(struct in_addr);
	}
	way.source = port->address.gid + sizeof(target) - way.len;
	memcpy(way.hop, to->gid + sizeof(target) - way.len, way.len);
	fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE);
	if (fd < 0)
		return false;
	unknown = find_hop(fd, &way) && is_unknown(fd, &way) && prompt(&way, &target) &&
		  is_unknown(fd, &way);
	close(fd);
	return unknown;
}
