// SPDX-License-Identifier: MIT
/* Chooses the network devices that become rails, their addresses, and a port. */
#include <ifaddrs.h>
#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/error.h"
#include "transport/ip/ip.h"

/* After <net/if.h>, for IFF_LOWER_UP: IFF_RUNNING can lag a second behind the carrier. */
#include <linux/if.h>

#define SYSFS "/sys/class/net/"
/* Assumed of a device that does not say. */
#define USUAL_MEGABITS 10000
/* A port that the kernel chose for one address may be taken on another. */
#define ANY_PORT_TRIES 64

struct candidate {
	struct ip_device device;
	bool loopback;
	/* Which to keep if there are too many. */
	uint64_t merit;
};

static uint32_t speed_of(const char *device)
{
	struct ethtool_cmd command = { .cmd = ETHTOOL_GSET };
	struct ifreq request = { .ifr_data = (char *)&command };
	int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	bool said;

	if (fd < 0)
		return 0;
	snprintf(request.ifr_name, sizeof(request.ifr_name), "%s", device);
	said = !ioctl(fd, SIOCETHTOOL, &request) &&
	       ethtool_cmd_speed(&command) != (uint32_t)SPEED_UNKNOWN;
	close(fd);
	return said ? ethtool_cmd_speed(&command) : 0;
}

/*
 * Hardware comes first, since containers' bridges claim 10 Gbit/s. The loopback comes last,
 * since any other address serves inside a host as well.
 */
static uint64_t merit_of(const struct candidate *candidate)
{
	char path[sizeof(SYSFS "/device") + IFNAMSIZ];

	if (candidate->loopback)
		return 0;
	snprintf(path, sizeof(path), SYSFS "%s/device", candidate->device.name);
	return ((uint64_t)!access(path, F_OK) << 32) +
	       (candidate->device.megabits ?: USUAL_MEGABITS);
}

/* An address may carry a label, as in "eth0:1". */
static bool is_address_of(const struct ifaddrs *entry, const char *device, int family)
{
	size_t len = strcspn(entry->ifa_name, ":");

	return entry->ifa_addr && entry->ifa_netmask && entry->ifa_addr->sa_family == family &&
	       !strncmp(entry->ifa_name, device, len) && !device[len];
}

static unsigned int prefix_of(const struct ifaddrs *entry)
{
	struct in6_addr mask = shunt_ip_of(entry->ifa_netmask);
	unsigned int bits = 0;

	for (size_t i = entry->ifa_addr->sa_family == AF_INET ? 3 : 0; i < 4; i++)
		bits += (unsigned int)__builtin_popcount(mask.s6_addr32[i]);
	return bits;
}

/* Adds up to `most` addresses to the last candidate. One that two devices have goes to the first.
 */
static void add_addresses(struct candidate *candidates, size_t last, const struct ifaddrs *entries,
			  int family, size_t most)
{
	struct ip_device *device = &candidates[last].device;

	for (const struct ifaddrs *entry = entries; entry && most; entry = entry->ifa_next) {
		struct in6_addr ip;
		bool usable;

		if (!is_address_of(entry, device->name, family))
			continue;
		ip = shunt_ip_of(entry->ifa_addr);
		usable = !IN6_IS_ADDR_LINKLOCAL(&ip) && !IN6_IS_ADDR_LOOPBACK(&ip);
		for (size_t i = 0; i <= last; i++)
			usable &= !shunt_ip_card_has(&candidates[i].device.card, &ip);
		if (usable)
			shunt_ip_card_add(&device->card, &ip, prefix_of(entry));
		most -= usable;
	}
}

/* Makes the device the last candidate. Returns why it cannot be one, or NULL. */
static const char *consider(struct shunt_host *host, struct candidate *candidates, size_t last,
			    const struct ifaddrs *entries, const struct ifaddrs *entry)
{
	struct candidate *candidate = &candidates[last];
	struct ip_device *device = &candidate->device;

	if (!host->ops->admit(host, entry->ifa_name))
		return "left out by the settings 'rails' and 'exclude'";
	if (!(entry->ifa_flags & IFF_UP))
		return "down";
	if (!(entry->ifa_flags & IFF_LOWER_UP))
		return "no carrier";
	*device = (struct ip_device){ .index = (int)if_nametoindex(entry->ifa_name),
				      .up = true,
				      .card.host = host->id };
	snprintf(device->name, sizeof(device->name), "%s", entry->ifa_name);
	/* Each family gets one address before either gets a second. */
	add_addresses(candidates, last, entries, AF_INET, 1);
	add_addresses(candidates, last, entries, AF_INET6, 1);
	add_addresses(candidates, last, entries, AF_INET, IP_CARD_IPS_MAX);
	if (!device->card.count)
		return "no IPv4 or global IPv6 address";
	device->megabits = speed_of(device->name);
	candidate->loopback = entry->ifa_flags & IFF_LOOPBACK;
	candidate->merit = merit_of(candidate);
	return NULL;
}

static int by_name(const void *left, const void *right)
{
	const struct candidate *one = left, *other = right;

	return other->loopback - one->loopback ?: strverscmp(one->device.name, other->device.name);
}

static int by_merit(const void *left, const void *right)
{
	const struct candidate *one = left, *other = right;

	return (one->merit < other->merit) - (one->merit > other->merit) ?: by_name(left, right);
}

static void choose(struct ip_devices *devices, struct candidate *candidates, size_t count)
{
	struct shunt_host *host = devices->host;
	char text[INET6_ADDRSTRLEN];

	devices->count = MIN(count, SHUNT_PORTS_MAX);
	qsort(candidates, count, sizeof(*candidates), by_merit);
	qsort(candidates, devices->count, sizeof(*candidates), by_name);
	for (size_t i = 0; i < devices->count; i++) {
		const struct ip_device *device = &candidates[i].device;

		devices->list[i] = *device;
		host->ops->note_device(host, device->name, true, "%s%s",
				       shunt_ip_text(&device->card.ips[0], text),
				       candidates[i].loopback ? ", for ranks on this host" : "");
	}
	for (size_t i = devices->count; i < count; i++)
		host->ops->note_device(host, candidates[i].device.name, false,
				       "not among the best %d; choose with the setting 'rails'",
				       SHUNT_PORTS_MAX);
}

int shunt_ip_find_devices(struct ip_devices *devices, struct shunt_host *host)
{
	struct candidate *candidates;
	struct ifaddrs *entries;
	size_t count = 0;

	*devices = (struct ip_devices){ .host = host, .links.fd = -1 };
	if (getifaddrs(&entries))
		return shunt_fail_errno("cannot list the network devices");
	for (struct ifaddrs *entry = entries; entry; entry = entry->ifa_next)
		count++;
	candidates = calloc(MAX(count, 1), sizeof(*candidates));
	if (!candidates) {
		freeifaddrs(entries);
		return shunt_fail_memory();
	}
	count = 0;
	for (struct ifaddrs *entry = entries; entry; entry = entry->ifa_next) {
		const char *why;

		/* Each device has one entry for its hardware address, even if it has none. */
		if (entry->ifa_addr && entry->ifa_addr->sa_family != AF_PACKET)
			continue;
		why = consider(host, candidates, count, entries, entry);
		if (why)
			host->ops->note_device(host, entry->ifa_name, false, "%s", why);
		else
			count++;
	}
	choose(devices, candidates, count);
	free(candidates);
	freeifaddrs(entries);
	return 0;
}

void shunt_ip_describe(struct ip_device *device, struct shunt_rail *rail)
{
	device->rail = rail;
	snprintf(rail->device, sizeof(rail->device), "%s", device->name);
	snprintf(rail->sysfs, sizeof(rail->sysfs), SYSFS "%s", device->name);
	rail->address_len = shunt_ip_card_pack(&device->card, rail->address);
	rail->bytes_per_us = howmany(device->megabits ?: USUAL_MEGABITS, NBBY);
}

int shunt_ip_take_port(struct shunt_host *host, const char *transport,
		       int (*take)(void *arg, uint16_t port), void *arg)
{
	const uint64_t *range = host->settings->port_range;
	uint64_t lowest = MAX(range[0], 1);
	uint64_t ports = range[1] ? range[1] - lowest + 1 : ANY_PORT_TRIES;
	int error = -EADDRINUSE;

	/* Ranks of one host start at different ports. */
	for (uint64_t i = 0; error == -EADDRINUSE && i < ports; i++)
		error = take(arg, range[1] ? lowest + (host->rank + i) % ports : 0);
	if (error == -EADDRINUSE && range[1])
		return shunt_fail(
			error,
			"%s: every port from %u to %u is in use; each rank on a host needs one, so widen the setting 'port_range'",
			transport, (unsigned int)lowest, (unsigned int)range[1]);
	return error;
}
