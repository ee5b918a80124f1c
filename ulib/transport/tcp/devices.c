// SPDX-License-Identifier: MIT
/* Finds this host's usable IP addresses, fastest device first. */
#include <ifaddrs.h>
#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/error.h"
#include "base/text.h"
#include "transport/tcp/tcp.h"

/* After <net/if.h>, for IFF_LOWER_UP: IFF_RUNNING can lag a second behind the carrier. */
#include <linux/if.h>

/* 0 for a device that does not say. */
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

/* Why a device is not used, or NULL. */
static const char *objection(struct shunt_host *host, const struct ifaddrs *entry)
{
	if (!host->ops->admit(host, entry->ifa_name))
		return "left out by the settings 'rails' and 'exclude'";
	if (!(entry->ifa_flags & IFF_UP))
		return "down";
	return entry->ifa_flags & IFF_LOWER_UP ? NULL : "no carrier";
}

static bool has_usable_ip(const struct ifaddrs *entry)
{
	struct in6_addr ip;

	if (!entry->ifa_addr || !entry->ifa_netmask)
		return false;
	if (entry->ifa_addr->sa_family != AF_INET6)
		return entry->ifa_addr->sa_family == AF_INET;
	ip = shunt_tcp_ip(entry->ifa_addr);
	return !IN6_IS_ADDR_LINKLOCAL(&ip) && !IN6_IS_ADDR_LOOPBACK(&ip);
}

/* Keeps `locals` sorted by speed, and otherwise in the kernel's order. */
static void add_local(struct tcp_rail *tcp, const struct ifaddrs *entry)
{
	struct tcp_local local = { .ip = shunt_tcp_ip(entry->ifa_addr),
				   .mask = shunt_tcp_ip(entry->ifa_netmask) };
	size_t at = tcp->local_count++;

	/* A mapped mask must cover the prefix too, or it would match IPv6 addresses. */
	if (entry->ifa_addr->sa_family == AF_INET)
		memset(&local.mask, 0xff, sizeof(local.mask) - sizeof(struct in_addr));
	snprintf(local.device, sizeof(local.device), "%s", entry->ifa_name);
	local.megabits = shunt_tcp_is_loopback(&local.ip) ? UINT32_MAX : speed_of(local.device);
	for (; at && tcp->locals[at - 1].megabits < local.megabits; at--)
		tcp->locals[at] = tcp->locals[at - 1];
	tcp->locals[at] = local;
}

static bool is_first_of_device(const struct tcp_rail *tcp, size_t index)
{
	for (size_t i = 0; i < index; i++)
		if (!strcmp(tcp->locals[i].device, tcp->locals[index].device))
			return false;
	return true;
}

/* Every device gets one address onto the card before any gets a second. */
static void fill_card(struct tcp_rail *tcp)
{
	for (size_t i = 0; i < tcp->local_count; i++)
		if (is_first_of_device(tcp, i) &&
		    !shunt_tcp_card_add(&tcp->card, &tcp->locals[i].ip))
			break;
	for (size_t i = 0; i < tcp->local_count; i++)
		shunt_tcp_card_add(&tcp->card, &tcp->locals[i].ip);
}

/* The devices in use, best first and as many as fit; the loopback only if it is alone. */
static void name_rail(struct tcp_rail *tcp)
{
	char *name = tcp->rail.device;

	for (size_t i = 0; i < tcp->local_count; i++) {
		const struct tcp_local *local = &tcp->locals[i];

		if (shunt_tcp_is_loopback(&local->ip) || !is_first_of_device(tcp, i))
			continue;
		if (strlen(name) + 1 + strlen(local->device) >= sizeof(tcp->rail.device))
			break;
		shunt_append(name, sizeof(tcp->rail.device), "%s%s", *name ? "," : "",
			     local->device);
	}
	if (!*name)
		snprintf(name, sizeof(tcp->rail.device), "%s", tcp->locals[0].device);
}

/* An address may carry a label, as in "eth0:1". */
static bool belongs_to(const struct tcp_local *local, const char *device)
{
	size_t len = strcspn(local->device, ":");

	return !strncmp(local->device, device, len) && !device[len];
}

static void note_device(struct tcp_rail *tcp, const struct ifaddrs *entry)
{
	struct shunt_host *host = tcp->host;
	const char *why = objection(host, entry);
	char text[INET6_ADDRSTRLEN];

	for (size_t i = 0; i < tcp->local_count; i++) {
		const struct tcp_local *local = &tcp->locals[i];

		if (!belongs_to(local, entry->ifa_name))
			continue;
		if (shunt_tcp_card_has(&tcp->card, &local->ip)) {
			host->ops->note_device(host, entry->ifa_name, true, "%s%s",
					       shunt_tcp_ip_text(&local->ip, text),
					       shunt_tcp_is_loopback(&local->ip)
						       ? ", for ranks on this host"
						       : "");
			return;
		}
		why = "too many addresses to advertise; choose devices with the setting 'rails'";
	}
	host->ops->note_device(host, entry->ifa_name, false, "%s",
			       why ?: "no IPv4 or global IPv6 address");
}

int shunt_tcp_find_devices(struct tcp_rail *tcp)
{
	struct ifaddrs *entries;
	/* One more, so that there is a first entry to name the rail after. */
	size_t count = 1;

	if (getifaddrs(&entries))
		return shunt_fail_errno("tcp: cannot list the network devices");
	for (struct ifaddrs *entry = entries; entry; entry = entry->ifa_next)
		count += has_usable_ip(entry);
	tcp->locals = calloc(count, sizeof(*tcp->locals));
	if (!tcp->locals) {
		freeifaddrs(entries);
		return shunt_fail_memory();
	}
	for (struct ifaddrs *entry = entries; entry; entry = entry->ifa_next)
		if (has_usable_ip(entry) && !objection(tcp->host, entry))
			add_local(tcp, entry);
	fill_card(tcp);
	name_rail(tcp);
	/* Each device has one entry for its hardware address, even if it has none. */
	for (struct ifaddrs *entry = entries; entry; entry = entry->ifa_next)
		if (!entry->ifa_addr || entry->ifa_addr->sa_family == AF_PACKET)
			note_device(tcp, entry);
	freeifaddrs(entries);
	return 0;
}
