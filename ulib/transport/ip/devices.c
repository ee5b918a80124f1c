// SPDX-License-Identifier: MIT
/* Chooses the network devices that become rails, and their addresses. */
#include <glob.h>
#include <ifaddrs.h>
#include <libgen.h>
#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/error.h"
#include "base/text.h"
#include "transport/ip/ip.h"

/* After <net/if.h>, for IFF_LOWER_UP: IFF_RUNNING can lag a second behind the carrier. */
#include <linux/if.h>

#define SYSFS "/sys/class/net/"
/* Assumed of a device that does not say. */
#define USUAL_MEGABITS 10000
#define SYSFS_MAX (sizeof(SYSFS) + IFNAMSIZ)
/* As in a bridge on a VLAN on a bond. */
#define LAYERS_MAX 4

struct candidate {
	struct ip_device device;
	bool loopback;
	/* Which to keep if there are too many. */
	uint64_t merit;
};

static bool ask_ethtool(const char *device, void *command)
{
	struct ifreq request = { .ifr_data = command };
	int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	bool answered;

	if (fd < 0)
		return false;
	snprintf(request.ifr_name, sizeof(request.ifr_name), "%s", device);
	answered = !ioctl(fd, SIOCETHTOOL, &request);
	close(fd);
	return answered;
}

static uint32_t speed_of(const char *device)
{
	struct ethtool_cmd command = { .cmd = ETHTOOL_GSET };

	return ask_ethtool(device, &command) &&
			       ethtool_cmd_speed(&command) != (uint32_t)SPEED_UNKNOWN
		       ? ethtool_cmd_speed(&command)
		       : 0;
}

static bool is_bridge(const char *device)
{
	struct ethtool_drvinfo command = { .cmd = ETHTOOL_GDRVINFO };

	return ask_ethtool(device, &command) && !strcmp(command.driver, "bridge");
}

/* 0 if there is none. */
static long number_in(const char *path)
{
	FILE *file = fopen(path, "re");
	char text[32] = "";

	if (!file)
		return 0;
	if (!fgets(text, sizeof(text), file))
		text[0] = 0;
	fclose(file);
	return strtol(text, NULL, 10);
}

/*
 * Finds the sysfs directory of the hardware that is the device, or lies under it if it is a
 * bond, bridge or VLAN. Without hardware it is the device's own, and the result is false.
 */
static bool find_hardware(const struct ip_device *device, char directory[SYSFS_MAX])
{
	static const char lower[] = "/lower_*/lower_*/lower_*/lower_*";
	char path[SYSFS_MAX + sizeof(lower) + sizeof("/device")];
	bool found = false;

	snprintf(directory, SYSFS_MAX, SYSFS "%s", device->name);
	snprintf(path, sizeof(path), "%s/ifindex", directory);
	/* /sys shows the network namespace of whoever mounted it. */
	if (number_in(path) != device->index)
		directory[0] = 0;
	for (size_t layers = 0; directory[0] && !found && layers <= LAYERS_MAX; layers++) {
		glob_t matches;

		snprintf(path, sizeof(path), "%s%.*s/device", directory,
			 (int)(layers * strlen(lower) / LAYERS_MAX), lower);
		found = !glob(path, 0, NULL, &matches);
		if (found && layers)
			snprintf(directory, SYSFS_MAX, SYSFS "%s",
				 strrchr(dirname(matches.gl_pathv[0]), '/') + strlen("/lower_"));
		globfree(&matches);
	}
	return found;
}

/*
 * Hardware comes first, since containers' bridges claim 10 Gbit/s. The loopback comes after
 * all that work, since any other address serves inside a host as well.
 */
static uint64_t merit_of(const struct candidate *candidate)
{
	char directory[SYSFS_MAX];

	if (!candidate->device.up || candidate->loopback)
		return candidate->loopback;
	return ((uint64_t)find_hardware(&candidate->device, directory) << 32) + 1 +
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

/* Gives the last candidate up to `most` addresses that no other has. */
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
	/* A cable may come back. A bridge without a carrier, as docker0 often is, has no ports. */
	if (!(entry->ifa_flags & IFF_LOWER_UP) && is_bridge(entry->ifa_name))
		return "no carrier";
	*device = (struct ip_device){ .index = (int)if_nametoindex(entry->ifa_name),
				      .up = entry->ifa_flags & IFF_LOWER_UP,
				      .card.host = host->id };
	snprintf(device->name, sizeof(device->name), "%s", entry->ifa_name);
	/* Each family gets one address before either gets a second. */
	add_addresses(candidates, last, entries, AF_INET, 1);
	add_addresses(candidates, last, entries, AF_INET6, 1);
	add_addresses(candidates, last, entries, AF_INET, IP_CARD_IPS_MAX);
	add_addresses(candidates, last, entries, AF_INET6, IP_CARD_IPS_MAX);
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

static void check_subnets(const struct ip_devices *devices, struct ip_device *device)
{
	struct ip_card *card = &device->card;

	for (size_t own = 0; own < card->count; own++)
		device->shadowed |= shunt_ip_is_shadowed(devices, device, own);
	/* IPv6 answers for an address only on its own device. */
	card->may_refuse = device->shadowed && IN6_IS_ADDR_V4MAPPED(&card->ips[0]) &&
			   !number_in("/proc/sys/net/ipv4/conf/all/arp_ignore");
}

static void note_used(struct shunt_host *host, const struct ip_device *device, bool loopback)
{
	char why[SHUNT_ERROR_MAX] = "";
	char text[INET6_ADDRSTRLEN];

	for (size_t i = 0; i < device->card.count; i++)
		shunt_append(why, sizeof(why), "%s%s", i ? ", " : "",
			     shunt_ip_text(&device->card.ips[i], text));
	if (loopback)
		shunt_append(why, sizeof(why), ", for ranks on this host");
	else if (!device->up)
		shunt_append(why, sizeof(why), ", once it has a carrier");
	else if (device->megabits)
		shunt_append(why, sizeof(why), ", %u Mbit/s", device->megabits);
	if (device->card.may_refuse)
		shunt_append(why, sizeof(why), "; %s", IP_SHARED_SUBNET);
	host->ops->note_device(host, device->name, true, "%s", why);
}

static void choose(struct ip_devices *devices, struct candidate *candidates, size_t count)
{
	struct shunt_host *host = devices->host;

	devices->count = MIN(count, SHUNT_PORTS_MAX);
	qsort(candidates, count, sizeof(*candidates), by_merit);
	qsort(candidates, devices->count, sizeof(*candidates), by_name);
	for (size_t i = 0; i < devices->count; i++) {
		struct ip_device *device = &devices->list[i];

		*device = candidates[i].device;
		check_subnets(devices, device);
		note_used(host, device, candidates[i].loopback);
	}
	for (size_t i = devices->count; i < count; i++)
		host->ops->note_device(host, candidates[i].device.name, false,
				       "not among the best %d; choose with the setting 'rails'",
				       SHUNT_PORTS_MAX);
}

int shunt_ip_open(struct ip_devices *devices, struct shunt_host *host)
{
	struct candidate *candidates;
	struct ifaddrs *entries;
	size_t count = 0;

	*devices = (struct ip_devices){ .host = host,
					.routes = shunt_ip_netlink(host),
					.links.fd = -1 };
	if (devices->routes < 0 || getifaddrs(&entries))
		return shunt_fail_errno("tcp: cannot list the network devices");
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
	rail->down = !device->up;
	snprintf(rail->device, sizeof(rail->device), "%s", device->name);
	find_hardware(device, rail->sysfs);
	rail->address_len = shunt_ip_card_pack(&device->card, rail->address);
	rail->bytes_per_us = howmany(device->megabits ?: USUAL_MEGABITS, NBBY);
}

void shunt_ip_close(struct ip_devices *devices)
{
	struct shunt_host *host = devices->host;

	host->ops->watch(host, &devices->links, 0);
	host->ops->close_fd(devices->links.fd);
	host->ops->close_fd(devices->routes);
}
