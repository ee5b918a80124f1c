// SPDX-License-Identifier: MIT
/*
 * The IP side of a RoCE port. Making an address handle or starting a queue pair
 * has the kernel resolve the next hop, and on a cut link that blocks for a second
 * with every other rail waiting. So the rail first makes sure that the hop is known.
 */
#include <ifaddrs.h>
#include <string.h>
#include <unistd.h>

#include "transport/ip/ip.h"
#include "transport/ip/query.h"
#include "verbs.h"

#define DISCARD_PORT 9
/* Assumed of an interface in another network namespace: /24 and /64. */
#define USUAL_IPV4_PREFIX (IP_BITS - 8)
#define USUAL_IPV6_PREFIX 64
/* The states in which the kernel uses an entry without asking first. */
#define NUD_USABLE (NUD_PERMANENT | NUD_NOARP | NUD_REACHABLE | NUD_PROBE | NUD_STALE | NUD_DELAY)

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

	port->address.prefix =
		class_of(&port->address) == GID_IPV4 ? USUAL_IPV4_PREFIX : USUAL_IPV6_PREFIX;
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
		port->address.prefix = IP_BITS;
		for (size_t i = family == AF_INET ? 3 : 0; i < ARRAY_SIZE(mask.s6_addr32); i++)
			port->address.prefix -= __builtin_popcount(~mask.s6_addr32[i]);
		port->interface = (int)index;
		break;
	}
	freeifaddrs(entries);
}

/* Returns whether the route leaves through the interface, and so has a next hop. */
static bool find_hop(int fd, struct way *way)
{
	struct ip_query query = ip_query_start(RTM_GETROUTE);
	const void *gateway;

	query.route = (struct rtmsg){ .rtm_family = way->family,
				      .rtm_dst_len = way->len * NBBY,
				      .rtm_src_len = way->len * NBBY };
	ip_query_add(&query, RTA_DST, way->hop, way->len);
	ip_query_add(&query, RTA_SRC, way->source, way->len);
	ip_query_add(&query, RTA_OIF, &way->interface, sizeof(way->interface));
	/* RTA_VIA names a gateway of the other family. */
	if (ip_query_ask(fd, &query) || query.route.rtm_type != RTN_UNICAST ||
	    ip_query_find(&query, RTA_VIA, 0))
		return false;
	gateway = ip_query_find(&query, RTA_GATEWAY, way->len);
	if (gateway)
		memcpy(way->hop, gateway, way->len);
	return true;
}

/* False also on a kernel that cannot say. */
static bool is_unknown(int fd, const struct way *way)
{
	struct ip_query query = ip_query_start(RTM_GETNEIGH);
	int err;

	query.neighbour =
		(struct ndmsg){ .ndm_family = way->family, .ndm_ifindex = way->interface };
	ip_query_add(&query, NDA_DST, way->hop, way->len);
	err = ip_query_ask(fd, &query);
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
