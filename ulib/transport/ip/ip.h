/* SPDX-License-Identifier: MIT */
/*
 * The kernel's IP network: devices, their rails' addresses, routes and link states. IPv4
 * addresses are held in their IPv6-mapped form. The verbs plug-in has address.c too, so
 * that file calls nothing else of the library.
 */
#ifndef SHUNT_TRANSPORT_IP_IP_H
#define SHUNT_TRANSPORT_IP_IP_H

#include <net/if.h>
#include <netinet/in.h>

#include "transport/rail.h"

/* What a rail's address may take: six IPv4 addresses, three and an IPv6 one, or two IPv6 ones. */
#define IP_CARD_LEN_MAX 45
#define IP_CARD_IPS_MAX 6
#define IP_BITS 128
#define IP_SHARED_SUBNET \
	"it shares its subnet with another device, and may need net.ipv4.conf.all.arp_ignore=1"

/* A rail's address, unpacked. */
struct ip_card {
	uint64_t host;
	uint16_t port;
	/* A call may come in through another device, and is then refused though the rank lives. */
	bool may_refuse;
	size_t count;
	struct in6_addr ips[IP_CARD_IPS_MAX];
	/* The lengths of their subnets' prefixes, out of IP_BITS. */
	uint8_t prefixes[IP_CARD_IPS_MAX];
};

struct ip_device {
	char name[IFNAMSIZ];
	int index;
	/* 0 for a device that does not say. */
	uint32_t megabits;
	bool up;
	/* Its subnet is routed through another device, so its listeners must be bound to it. */
	bool shadowed;
	/* The transport fills in the port. */
	struct ip_card card;
	struct shunt_rail *rail;
};

struct ip_devices {
	struct shunt_host *host;
	/* The loopback first, then by name. */
	struct ip_device list[SHUNT_PORTS_MAX];
	size_t count;
	/* Netlink sockets: for questions about routes, and for news of links. */
	int routes;
	struct shunt_watch links;
};

/* How packets get to leave through a device. */
enum ip_way {
	IP_WAY_ROUTED,
	/* Only from a socket that is bound to it, which then hears no other device. */
	IP_WAY_BOUND,
};

struct ip_route {
	struct in6_addr source;
	struct in6_addr target;
};

union ip_endpoint {
	struct sockaddr any;
	struct sockaddr_in ipv4;
	struct sockaddr_in6 ipv6;
};

/* address.c */
socklen_t shunt_ip_endpoint(union ip_endpoint *endpoint, const struct in6_addr *ip, uint16_t port);
struct in6_addr shunt_ip_of(const struct sockaddr *address);
const char *shunt_ip_text(const struct in6_addr *ip, char text[INET6_ADDRSTRLEN]);
bool shunt_ip_is_loopback(const struct in6_addr *ip);
bool shunt_ip_card_has(const struct ip_card *card, const struct in6_addr *ip);
/* `prefix` counts from the start of the address as it is written. Does nothing without room. */
void shunt_ip_card_add(struct ip_card *card, const struct in6_addr *ip, unsigned int prefix);
size_t shunt_ip_card_pack(const struct ip_card *card, uint8_t address[SHUNT_ADDRESS_MAX]);
bool shunt_ip_card_unpack(struct ip_card *card, const void *address, size_t len);
/* An enum shunt_reach, for one address of each card. */
int shunt_ip_reach_between(const struct ip_card *ours, size_t own, const struct ip_card *theirs,
			   size_t their);
/* The same for the two rails. If it is above SHUNT_REACH_NONE, `route` is their likeliest pair. */
int shunt_ip_pair(const struct ip_card *ours, const struct ip_card *theirs, struct ip_route *route);
int shunt_ip_reach(const struct ip_card *ours, const struct ip_card *theirs);

/* devices.c */
/* Chooses the devices, and notes every one. Call it first: it initialises `devices`. */
int shunt_ip_open(struct ip_devices *devices, struct shunt_host *host);
/* Also after shunt_ip_open() has failed. */
void shunt_ip_close(struct ip_devices *devices);
/* Makes `rail` the device's, and fills in its device, sysfs, address, rate and `down`. */
void shunt_ip_describe(struct ip_device *device, struct shunt_rail *rail);

/* routes.c. Failures are negative errnos without a text: -EXDEV if only other devices lead there.
 */
/* A kept descriptor, or -1. */
int shunt_ip_netlink(struct shunt_host *host);
/* An enum ip_way. */
int shunt_ip_way(const struct ip_devices *devices, const struct ip_device *device,
		 const struct ip_route *route);
/* Picks the likeliest pair of addresses, or if that has no way, one that has. Returns the way. */
int shunt_ip_route(const struct ip_devices *devices, const struct ip_device *device,
		   const struct ip_card *theirs, struct ip_route *route);
/* Whether packets for the subnet of the device's address number `own` need IP_WAY_BOUND. */
bool shunt_ip_is_shadowed(const struct ip_devices *devices, const struct ip_device *device,
			  size_t own);
int shunt_ip_bind(int fd, const struct ip_device *device);

/* links.c: from now on calls link_changed for the devices' rails, where the kernel allows. */
void shunt_ip_watch_links(struct ip_devices *devices);

#endif
