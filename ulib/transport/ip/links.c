// SPDX-License-Identifier: MIT
/* Hears from the kernel when a device loses or regains its link. */
#include <linux/rtnetlink.h>
#include <sys/epoll.h>

#include "transport/ip/ip.h"

/* After <net/if.h>, for IFF_LOWER_UP. */
#include <linux/if.h>

/* Each comes in a datagram of its own, of which the rest is not needed. */
struct link_message {
	struct nlmsghdr header;
	union {
		struct ifinfomsg link;
		int error;
	};
};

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

/* Some sandboxes give no such news. A lost link is then noticed by its silence. */
void shunt_ip_watch_links(struct ip_devices *devices)
{
	struct sockaddr_nl group = { .nl_family = AF_NETLINK, .nl_groups = RTMGRP_LINK };
	struct shunt_host *host = devices->host;

	devices->links = (struct shunt_watch){ .fd = shunt_ip_netlink(host), .ready = links_ready };
	if (devices->links.fd < 0 ||
	    bind(devices->links.fd, (struct sockaddr *)&group, sizeof(group)) ||
	    host->ops->watch(host, &devices->links, EPOLLIN))
		return;
	/* One may have changed since it was listed. */
	ask_about_links(devices);
}
