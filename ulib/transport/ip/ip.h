/* SPDX-License-Identifier: MIT */
/*
 * What the transports over the kernel's IP share: devices, their rails' addresses,
 * routes and link states. IPv4 addresses are held in their IPv6-mapped form.
 */
#ifndef SHUNT_TRANSPORT_IP_IP_H
#define SHUNT_TRANSPORT_IP_IP_H

#include <net/if.h>
#include <netinet/in.h>

#include "transport/rail.h"

/* What a rail's address may take: five IPv4 addresses, or two and an IPv6 one. */
#define IP_CARD_LEN_MAX 40
#define IP_CARD_IPS_MAX 5

/* A rail's address, unpacked. */
struct ip_card {
	uint64_t host;
	uint16_t port;
	size_t count;
	struct in6_addr ips[IP_CARD_IPS_MAX];
	/* The lengths of their subnets' prefixes, out of 128 bits. */
	uint8_t prefixes[IP_CARD_IPS_MAX];
};

struct ip_device {
	char name[IFNAMSIZ];
	int index;
	/* 0 for a device that does not say. */
	uint32_t megabits;
	bool up;
	/* The transport fills in the port. */
	struct ip_card card;
	struct shunt_rail *rail;
};

struct ip_devices {
	struct shunt_host *host;
	/* The loopback first, then by name. */
	struct ip_device list[SHUNT_PORTS_MAX];
	size_t count;
	struct shunt_watch links;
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
/* An enum shunt_reach. If it is above SHUNT_REACH_NONE, `route` is the best pair of addresses. */
int shunt_ip_pair(const struct ip_card *ours, const struct ip_card *theirs, struct ip_route *route);
/* A rail's `reaches`. */
int shunt_ip_reaches(const struct ip_device *device, const void *address, size_t len);

/* devices.c */
/* Chooses the devices, and notes every one. Call it first: it initialises `devices`. */
int shunt_ip_find_devices(struct ip_devices *devices, struct shunt_host *host);
/* Makes `rail` the device's, and fills in its device, sysfs, address and bytes_per_us. */
void shunt_ip_describe(struct ip_device *device, struct shunt_rail *rail);
/*
 * Offers `take` the ports of the setting port_range in turn, or else 0 for the
 * kernel's choice, until it returns something other than -EADDRINUSE.
 */
int shunt_ip_take_port(struct shunt_host *host, const char *transport,
		       int (*take)(void *arg, uint16_t port), void *arg);

/* netlink.c */
/*
 * Picks the addresses for a path from the device. Returns a negative errno, without a
 * text, if there is no route: -EXDEV if it leaves through another device.
 */
int shunt_ip_route(const struct ip_device *device, const struct ip_card *theirs,
		   struct ip_route *route);
/* From now on calls link_changed for the devices' rails. */
int shunt_ip_watch_links(struct ip_devices *devices);
/* Harmless at any time after shunt_ip_find_devices(). */
void shunt_ip_unwatch_links(struct ip_devices *devices);

#endif
