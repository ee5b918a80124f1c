// SPDX-License-Identifier: MIT
/* A rail's address, and what two of them say about the way between their rails. */
#include <arpa/inet.h>
#include <string.h>

#include "transport/ip/ip.h"

/* The bits that all mapped addresses share. */
#define MAPPED_BITS 96

/* Opens a rail's address. Each IP address follows as a prefix length and 4 or 16 bytes. */
struct card_head {
	uint64_t host;
	uint16_t port;
	/* Bit N is set if address N is an IPv6 one. */
	uint8_t ipv6 : 7;
	uint8_t may_refuse : 1;
} __attribute__((packed));

static const struct in6_addr mapped = { .s6_addr = { [10] = 0xff, [11] = 0xff } };

static bool is_ipv4(const struct in6_addr *ip)
{
	return IN6_IS_ADDR_V4MAPPED(ip);
}

/* The leading bits that an address leaves out on the wire. */
static unsigned int implied_bits(const struct in6_addr *ip)
{
	return is_ipv4(ip) ? MAPPED_BITS : 0;
}

socklen_t shunt_ip_endpoint(union ip_endpoint *endpoint, const struct in6_addr *ip, uint16_t port)
{
	if (is_ipv4(ip)) {
		endpoint->ipv4 = (struct sockaddr_in){ .sin_family = AF_INET,
						       .sin_port = htons(port),
						       .sin_addr.s_addr = ip->s6_addr32[3] };
		return sizeof(endpoint->ipv4);
	}
	endpoint->ipv6 = (struct sockaddr_in6){ .sin6_family = AF_INET6,
						.sin6_port = htons(port),
						.sin6_addr = *ip };
	return sizeof(endpoint->ipv6);
}

struct in6_addr shunt_ip_of(const struct sockaddr *address)
{
	const union ip_endpoint *endpoint = (const void *)address;
	struct in6_addr ip = mapped;

	if (address->sa_family != AF_INET)
		return endpoint->ipv6.sin6_addr;
	ip.s6_addr32[3] = endpoint->ipv4.sin_addr.s_addr;
	return ip;
}

const char *shunt_ip_text(const struct in6_addr *ip, char text[INET6_ADDRSTRLEN])
{
	return is_ipv4(ip) ? inet_ntop(AF_INET, &ip->s6_addr32[3], text, INET6_ADDRSTRLEN)
			   : inet_ntop(AF_INET6, ip, text, INET6_ADDRSTRLEN);
}

bool shunt_ip_is_loopback(const struct in6_addr *ip)
{
	return is_ipv4(ip) ? ip->s6_addr[12] == IN_LOOPBACKNET : IN6_IS_ADDR_LOOPBACK(ip);
}

bool shunt_ip_card_has(const struct ip_card *card, const struct in6_addr *ip)
{
	for (size_t i = 0; i < card->count; i++)
		if (IN6_ARE_ADDR_EQUAL(&card->ips[i], ip))
			return true;
	return false;
}

static size_t packed_len(const struct in6_addr *ip)
{
	return 1 + (IP_BITS - implied_bits(ip)) / NBBY;
}

void shunt_ip_card_add(struct ip_card *card, const struct in6_addr *ip, unsigned int prefix)
{
	size_t len = sizeof(struct card_head) + packed_len(ip);

	for (size_t i = 0; i < card->count; i++)
		len += packed_len(&card->ips[i]);
	if (len > IP_CARD_LEN_MAX)
		return;
	card->ips[card->count] = *ip;
	card->prefixes[card->count++] = (uint8_t)(implied_bits(ip) + prefix);
}

size_t shunt_ip_card_pack(const struct ip_card *card, uint8_t address[SHUNT_ADDRESS_MAX])
{
	struct card_head head = { .host = card->host,
				  .port = card->port,
				  .may_refuse = card->may_refuse };
	size_t len = sizeof(head);

	for (size_t i = 0; i < card->count; i++) {
		const struct in6_addr *ip = &card->ips[i];

		head.ipv6 |= (uint8_t)(!is_ipv4(ip) << i);
		address[len] = (uint8_t)(card->prefixes[i] - implied_bits(ip));
		memcpy(address + len + 1, ip->s6_addr + implied_bits(ip) / NBBY,
		       packed_len(ip) - 1);
		len += packed_len(ip);
	}
	memcpy(address, &head, sizeof(head));
	return len;
}

bool shunt_ip_card_unpack(struct ip_card *card, const void *address, size_t len)
{
	const uint8_t *bytes = address;
	struct card_head head;

	if (len <= sizeof(head) || len > IP_CARD_LEN_MAX)
		return false;
	memcpy(&head, address, sizeof(head));
	*card = (struct ip_card){ .host = head.host,
				  .port = head.port,
				  .may_refuse = head.may_refuse };
	for (size_t at = sizeof(head); at < len; head.ipv6 >>= 1) {
		struct in6_addr ip = head.ipv6 & 1 ? in6addr_any : mapped;
		unsigned int implied = implied_bits(&ip);
		size_t size = packed_len(&ip);

		if (size > len - at || implied + bytes[at] > IP_BITS)
			return false;
		memcpy(ip.s6_addr + implied / NBBY, bytes + at + 1, size - 1);
		if (implied_bits(&ip) != implied)
			return false;
		shunt_ip_card_add(card, &ip, bytes[at]);
		at += size;
	}
	return !head.ipv6;
}

static unsigned int shared_bits(const struct in6_addr *one, const struct in6_addr *other)
{
	for (unsigned int i = 0; i < ARRAY_SIZE(one->s6_addr32); i++) {
		uint32_t difference = ntohl(one->s6_addr32[i] ^ other->s6_addr32[i]);

		if (difference)
			return 32 * i + (unsigned int)__builtin_clz(difference);
	}
	return IP_BITS;
}

/* Whether `ip` can tell its host from the owner of `other`. */
static bool is_distinct(const struct in6_addr *ip, const struct ip_card *other)
{
	return !shunt_ip_is_loopback(ip) && !shunt_ip_card_has(other, ip);
}

int shunt_ip_reach_between(const struct ip_card *ours, size_t own, const struct ip_card *theirs,
			   size_t their)
{
	const struct in6_addr *source = &ours->ips[own];
	const struct in6_addr *target = &theirs->ips[their];
	unsigned int shared = shared_bits(source, target);

	if (ours->host == theirs->host)
		return shared == IP_BITS ? SHUNT_REACH_LOCAL : SHUNT_REACH_NONE;
	if (is_ipv4(source) != is_ipv4(target) || !is_distinct(source, theirs) ||
	    !is_distinct(target, ours))
		return SHUNT_REACH_NONE;
	if (shared >= MAX(ours->prefixes[own], theirs->prefixes[their]))
		return SHUNT_REACH_DIRECT;
	return SHUNT_REACH_ROUTED + (int)shared;
}

int shunt_ip_pair(const struct ip_card *ours, const struct ip_card *theirs, struct ip_route *route)
{
	int best = SHUNT_REACH_NONE;

	for (size_t own = 0; own < ours->count; own++) {
		for (size_t their = 0; their < theirs->count; their++) {
			int reach = shunt_ip_reach_between(ours, own, theirs, their);

			if (reach > best)
				*route = (struct ip_route){ ours->ips[own], theirs->ips[their] };
			best = MAX(best, reach);
		}
	}
	/* A further address that both have, such as a service's, spoils neither rail. */
	if (best == SHUNT_REACH_NONE && !shunt_ip_is_loopback(&ours->ips[0]) &&
	    IN6_ARE_ADDR_EQUAL(&ours->ips[0], &theirs->ips[0]))
		return SHUNT_REACH_TWIN;
	return best;
}

int shunt_ip_reach(const struct ip_card *ours, const struct ip_card *theirs)
{
	struct ip_route route;

	return shunt_ip_pair(ours, theirs, &route);
}
