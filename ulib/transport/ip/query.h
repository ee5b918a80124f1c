/* SPDX-License-Identifier: MIT */
/* A question to the kernel about a route or a neighbour, which its answer then replaces. */
#ifndef SHUNT_TRANSPORT_IP_QUERY_H
#define SHUNT_TRANSPORT_IP_QUERY_H

#include <errno.h>
#include <linux/rtnetlink.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <sys/socket.h>

struct ip_query {
	struct nlmsghdr header;
	union {
		struct rtmsg route;
		struct ndmsg neighbour;
		int error;
	};
	char attributes[1024];
};

_Static_assert(sizeof(struct rtmsg) == sizeof(struct ndmsg), "attributes follow either");

static inline struct ip_query ip_query_start(uint16_t type)
{
	return (struct ip_query){ .header = { .nlmsg_len = offsetof(struct ip_query, attributes),
					      .nlmsg_type = type,
					      .nlmsg_flags = NLM_F_REQUEST } };
}

static inline void ip_query_add(struct ip_query *query, uint16_t type, const void *data, size_t len)
{
	struct rtattr *attribute = (void *)((char *)query + query->header.nlmsg_len);

	*attribute = (struct rtattr){ .rta_len = RTA_LENGTH(len), .rta_type = type };
	memcpy(RTA_DATA(attribute), data, len);
	query->header.nlmsg_len += RTA_SPACE(len);
}

/* On a NETLINK_ROUTE socket. The kernel has answered when the send returns. */
static inline int ip_query_ask(int fd, struct ip_query *query)
{
	if (send(fd, query, query->header.nlmsg_len, 0) < 0 ||
	    recv(fd, query, sizeof(*query), MSG_DONTWAIT) < 0)
		return -errno;
	if (query->header.nlmsg_len > sizeof(*query))
		return -EMSGSIZE;
	return query->header.nlmsg_type == NLMSG_ERROR ? query->error : 0;
}

/* The data of an answer's attribute that has at least `len` bytes, or NULL. */
static inline const void *ip_query_find(struct ip_query *query, uint16_t type, size_t len)
{
	int left = (int)RTM_PAYLOAD(&query->header);

	for (struct rtattr *attribute = (void *)query->attributes; RTA_OK(attribute, left);
	     attribute = RTA_NEXT(attribute, left))
		if (attribute->rta_type == type && RTA_PAYLOAD(attribute) >= len)
			return RTA_DATA(attribute);
	return NULL;
}

#endif
