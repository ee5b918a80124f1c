// SPDX-License-Identifier: MIT
/*
 * Makes a rail's packets leave through its device. A socket is bound to the device only if the
 * routing table would choose another: Linux answers ARP for any of its addresses on every
 * device, so a bound socket may miss what a peer sends.
 */
#include "transport/ip/ip.h"
#include "transport/ip/query.h"

/* What a question about a route gives besides the target. */
enum premise {
	TARGET_ALONE,
	FROM_SOURCE,
	THROUGH_DEVICE,
};

int shunt_ip_netlink(struct shunt_host *host)
{
	return host->ops->keep_fd(
		socket(AF_NETLINK, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, NETLINK_ROUTE));
}

static size_t len_of(const struct in6_addr *ip)
{
	return IN6_IS_ADDR_V4MAPPED(ip) ? sizeof(struct in_addr) : sizeof(*ip);
}

/* The address as the kernel writes it. */
static const void *bytes_of(const struct in6_addr *ip)
{
	return ip->s6_addr + sizeof(*ip) - len_of(ip);
}

static bool has_attribute(struct ip_query *answer, uint16_t type, const void *data, size_t len)
{
	const void *found = ip_query_find(answer, type, len);

	return found && !memcmp(found, data, len);
}

/* As `ip route get`. */
static int look_up(int fd, const struct ip_device *device, const struct ip_route *route,
		   enum premise premise, struct ip_query *query)
{
	size_t len = len_of(&route->target);
	int error;

	*query = ip_query_start(RTM_GETROUTE);
	query->route.rtm_family = len == sizeof(struct in_addr) ? AF_INET : AF_INET6;
	query->route.rtm_dst_len = len * NBBY;
	ip_query_add(query, RTA_DST, bytes_of(&route->target), len);
	if (premise == FROM_SOURCE) {
		query->route.rtm_src_len = len * NBBY;
		ip_query_add(query, RTA_SRC, bytes_of(&route->source), len);
	} else if (premise == THROUGH_DEVICE) {
		/* Without a matching entry, IPv4 would assume that the target is on the link. */
		query->route.rtm_flags = RTM_F_FIB_MATCH;
		ip_query_add(query, RTA_OIF, &device->index, sizeof(device->index));
	}
	error = ip_query_ask(fd, query);
	/* Such as one of this host's own addresses. */
	return !error && query->route.rtm_type != RTN_UNICAST ? -EADDRNOTAVAIL : error;
}

int shunt_ip_way(const struct ip_devices *devices, const struct ip_device *device,
		 const struct ip_route *route)
{
	struct ip_query query;
	int error;

	if (IN6_ARE_ADDR_EQUAL(&route->source, &route->target))
		return IP_WAY_ROUTED;
	error = look_up(devices->routes, device, route, FROM_SOURCE, &query);
	/* Some sandboxes answer no such question. */
	if (error == -EOPNOTSUPP ||
	    (!error && has_attribute(&query, RTA_OIF, &device->index, sizeof(device->index))))
		return IP_WAY_ROUTED;
	if (error == -EADDRNOTAVAIL)
		return error;
	if (!look_up(devices->routes, device, route, THROUGH_DEVICE, &query))
		return IP_WAY_BOUND;
	/* A host may keep the address that its routes prefer on a device with no wire. */
	if (!error && !look_up(devices->routes, device, route, TARGET_ALONE, &query) &&
	    has_attribute(&query, RTA_PREFSRC, bytes_of(&route->source), len_of(&route->source)))
		return IP_WAY_ROUTED;
	return error ?: -EXDEV;
}

int shunt_ip_route(const struct ip_devices *devices, const struct ip_device *device,
		   const struct ip_card *theirs, struct ip_route *route)
{
	const struct ip_card *ours = &device->card;
	int way;

	*route = (struct ip_route){ ours->ips[0], theirs->ips[0] };
	if (shunt_ip_pair(ours, theirs, route) <= SHUNT_REACH_NONE)
		return -ENETUNREACH;
	way = shunt_ip_way(devices, device, route);
	for (size_t i = 0; way < 0 && i < ours->count * theirs->count; i++) {
		size_t own = i / theirs->count, their = i % theirs->count;
		struct ip_route other = { ours->ips[own], theirs->ips[their] };
		int other_way;

		if (shunt_ip_reach_between(ours, own, theirs, their) == SHUNT_REACH_NONE)
			continue;
		other_way = shunt_ip_way(devices, device, &other);
		if (other_way >= 0) {
			*route = other;
			way = other_way;
		}
	}
	return way;
}

/* Asks about a near address that is neither this host's nor the subnet's broadcast. */
bool shunt_ip_is_shadowed(const struct ip_devices *devices, const struct ip_device *device,
			  size_t own)
{
	unsigned int bits = MIN(IP_BITS - device->card.prefixes[own], NBBY);
	int way = -EADDRNOTAVAIL;

	/* All of the loopback's subnet is this host's. */
	if (shunt_ip_is_loopback(&device->card.ips[own]))
		return false;
	for (unsigned int flip = 1; way == -EADDRNOTAVAIL && flip < 1U << bits; flip++) {
		struct ip_route route = { device->card.ips[own], device->card.ips[own] };

		route.target.s6_addr[sizeof(route.target) - 1] ^= flip;
		way = shunt_ip_way(devices, device, &route);
	}
	return way == IP_WAY_BOUND;
}

/* Before Linux 5.7 this takes CAP_NET_RAW. */
int shunt_ip_bind(int fd, const struct ip_device *device)
{
	return setsockopt(fd, SOL_SOCKET, SO_BINDTODEVICE, device->name, strlen(device->name))
		       ? -EXDEV
		       : 0;
}
