// SPDX-License-Identifier: MIT
/* Asks the kernel where a route leads, and hears from it when a device loses or regains its link.
 */
#include <linux/rtnetlink.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "base/error.h"
#include "transport/ip/ip.h"

/* After <net/if.h>, for IFF_LOWER_UP. */
#include <linux/if.h>

struct route_message {
	struct nlmsghdr header;
	union {
		struct rtmsg route;
		int error;
	};
	char attributes[1024];
};

/* Each comes in a datagram of its own, of which the rest is not needed. */
struct link_message {
	struct nlmsghdr header;
	union {
		struct ifinfomsg link;
		int error;
	};
};

static int open_netlink(void)
{
	return socket(AF_NETLINK, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, NETLINK_ROUTE);
}

/* The address as the kernel writes it: the last `len` bytes of its mapped form. */
static const void *tail_of(const struct in6_addr *ip, size_t len)
{
	return ip->s6_addr + sizeof(*ip) - len;
}

static void add_attribute(struct route_message *message, uint16_t type, const void *data,
			  size_t len)
{
	struct rtattr *attribute = (void *)((char *)message + message->header.nlmsg_len);

	*attribute = (struct rtattr){ .rta_len = RTA_LENGTH(len), .rta_type = type };
	memcpy(RTA_DATA(attribute), data, len);
	message->header.nlmsg_len += RTA_SPACE(len);
}

static bool has_attribute(struct route_message *message, uint16_t type, const void *data,
			  size_t len)
{
	int left = (int)RTM_PAYLOAD(&message->header);

	for (struct rtattr *attribute = (void *)message->attributes; RTA_OK(attribute, left);
	     attribute = RTA_NEXT(attribute, left))
		if (attribute->rta_type == type && RTA_PAYLOAD(attribute) == len)
			return !memcmp(RTA_DATA(attribute), data, len);
	return false;
}

/* As `ip route get TARGET [from SOURCE]`. The kernel has answered when the send returns. */
static int look_up(int fd, const struct ip_route *route, size_t len, bool from_source,
		   struct route_message *message)
{
	*message = (struct route_message){
		.header = { .nlmsg_len = NLMSG_LENGTH(sizeof(struct rtmsg)),
			    .nlmsg_type = RTM_GETROUTE,
			    .nlmsg_flags = NLM_F_REQUEST },
		.route = { .rtm_family = len == sizeof(struct in_addr) ? AF_INET : AF_INET6,
			   .rtm_dst_len = len * NBBY,
			   .rtm_src_len = from_source ? len * NBBY : 0 },
	};
	add_attribute(message, RTA_DST, tail_of(&route->target, len), len);
	if (from_source)
		add_attribute(message, RTA_SRC, tail_of(&route->source, len), len);
	if (send(fd, message, message->header.nlmsg_len, 0) < 0 ||
	    recv(fd, message, sizeof(*message), 0) < 0)
		return -errno;
	if (message->header.nlmsg_len > sizeof(*message))
		return -EMSGSIZE;
	return message->header.nlmsg_type == NLMSG_ERROR ? message->error : 0;
}

static int check_route(int fd, const struct ip_device *device, const struct ip_route *route)
{
	size_t len = IN6_IS_ADDR_V4MAPPED(&route->target) ? sizeof(struct in_addr)
							  : sizeof(struct in6_addr);
	struct route_message message;
	int error = look_up(fd, route, len, true, &message);

	if (error)
		return error;
	if (message.route.rtm_type == RTN_LOCAL)
		return -EXDEV;
	if (has_attribute(&message, RTA_OIF, &device->index, sizeof(device->index)))
		return 0;
	/* A host may keep the address that its routes prefer on a device with no wire. */
	if (!look_up(fd, route, len, false, &message) &&
	    has_attribute(&message, RTA_PREFSRC, tail_of(&route->source, len), len))
		return 0;
	return -EXDEV;
}

int shunt_ip_route(const struct ip_device *device, const struct ip_card *theirs,
		   struct ip_route *route)
{
	int reach = shunt_ip_pair(&device->card, theirs, route);
	int error, fd;

	if (reach <= SHUNT_REACH_NONE) {
		*route = (struct ip_route){ device->card.ips[0], theirs->ips[0] };
		return -ENETUNREACH;
	}
	if (reach >= SHUNT_REACH_DIRECT)
		return 0;
	fd = open_netlink();
	if (fd < 0)
		return -errno;
	error = check_route(fd, device, route);
	close(fd);
	return error;
}

/* An answer looks like news; for a device that is gone it is an error, numbered by its index. */
static void ask_about_links(struct ip_devices *devices)
{
	for (size_t i = 0; i < devices->count; i++) {
		int index = devices->list[i].index;
		struct link_message message = {
			.header = { .nlmsg_len = sizeof(message),
				    .nlmsg_type = RTM_GETLINK,
				    .nlmsg_flags = NLM_F_REQUEST,
				    .nlmsg_seq = (uint32_t)index },
			.link.ifi_index = index,
		};

		send(devices->links.fd, &message, sizeof(message), 0);
	}
}

static void set_link(struct ip_devices *devices, int index, bool up)
{
	for (size_t i = 0; i < devices->count; i++) {
		struct ip_device *device = &devices->list[i];

		if (device->index == index && device->up != up) {
			device->up = up;
			devices->host->ops->link_changed(devices->host, device->rail, up);
		}
	}
}

static void hear(struct ip_devices *devices, const struct link_message *message)
{
	const struct ifinfomsg *link = &message->link;
	uint16_t type = message->header.nlmsg_type;

	if (type == NLMSG_ERROR && message->error == -ENODEV)
		set_link(devices, (int)message->header.nlmsg_seq, false);
	/* A bridge speaks of its ports in the same words, but in its own family. */
	else if ((type == RTM_NEWLINK || type == RTM_DELLINK) && link->ifi_family == AF_UNSPEC)
		set_link(devices, link->ifi_index,
			 type == RTM_NEWLINK && link->ifi_flags & IFF_LOWER_UP);
}

static void links_ready(struct shunt_watch *watch, uint32_t events)
{
	struct ip_devices *devices = container_of(watch, struct ip_devices, links);
	struct link_message message;
	bool missed = false;

	for (;;) {
		ssize_t got = recv(watch->fd, &message, sizeof(message), 0);

		if (got == sizeof(message))
			hear(devices, &message);
		else if (got < 0 && errno == ENOBUFS)
			missed = true;
		else if (got < 0)
			break;
	}
	/* Only now is there room for the answers. */
	if (missed)
		ask_about_links(devices);
}

int shunt_ip_watch_links(struct ip_devices *devices)
{
	struct sockaddr_nl group = { .nl_family = AF_NETLINK, .nl_groups = RTMGRP_LINK };
	struct shunt_host *host = devices->host;
	int fd = host->ops->keep_fd(open_netlink());

	devices->links = (struct shunt_watch){ .fd = fd, .ready = links_ready };
	if (fd < 0 || bind(fd, (struct sockaddr *)&group, sizeof(group)))
		return shunt_fail_errno("cannot watch the network devices");
	/* One may have changed since it was listed. */
	ask_about_links(devices);
	return host->ops->watch(host, &devices->links, EPOLLIN);
}

void shunt_ip_unwatch_links(struct ip_devices *devices)
{
	struct shunt_host *host = devices->host;

	host->ops->watch(host, &devices->links, 0);
	host->ops->close_fd(devices->links.fd);
	devices->links.fd = -1;
}
