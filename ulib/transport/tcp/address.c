// SPDX-License-Identifier: MIT
/* A rail's address, and which of a peer's IP addresses are worth trying from where. */
#include <arpa/inet.h>
#include <string.h>

#include "transport/tcp/tcp.h"

static bool is_ipv4(const struct in6_addr *ip)
{
	return IN6_IS_ADDR_V4MAPPED(ip);
}

static struct in6_addr map_ipv4(const void *ipv4)
{
	struct in6_addr ip = { .s6_addr = { [10] = 0xff, [11] = 0xff } };

	memcpy(&ip.s6_addr32[3], ipv4, sizeof(struct in_addr));
	return ip;
}

socklen_t shunt_tcp_endpoint(union tcp_endpoint *endpoint, const struct in6_addr *ip, uint16_t port)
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

struct in6_addr shunt_tcp_ip(const struct sockaddr *address)
{
	const union tcp_endpoint *endpoint = (const void *)address;

	return address->sa_family == AF_INET ? map_ipv4(&endpoint->ipv4.sin_addr)
					     : endpoint->ipv6.sin6_addr;
}

const char *shunt_tcp_ip_text(const struct in6_addr *ip, char text[INET6_ADDRSTRLEN])
{
	return is_ipv4(ip) ? inet_ntop(AF_INET, &ip->s6_addr32[3], text, INET6_ADDRSTRLEN)
			   : inet_ntop(AF_INET6, ip, text, INET6_ADDRSTRLEN);
}

bool shunt_tcp_is_loopback(const struct in6_addr *ip)
{
	return is_ipv4(ip) ? ip->s6_addr[12] == IN_LOOPBACKNET : IN6_IS_ADDR_LOOPBACK(ip);
}

static size_t packed_len(const struct in6_addr *ip)
{
	return is_ipv4(ip) ? sizeof(struct in_addr) : sizeof(*ip);
}

bool shunt_tcp_card_has(const struct tcp_card *card, const struct in6_addr *ip)
{
	for (size_t i = 0; i < card->count; i++)
		if (IN6_ARE_ADDR_EQUAL(&card->ips[i], ip))
			return true;
	return false;
}

bool shunt_tcp_card_add(struct tcp_card *card, const struct in6_addr *ip)
{
	size_t len = sizeof(struct tcp_card_head) + packed_len(ip);

	if (shunt_tcp_card_has(card, ip))
		return true;
	for (size_t i = 0; i < card->count; i++)
		len += packed_len(&card->ips[i]);
	if (len > SHUNT_ADDRESS_MAX)
		return false;
	card->ips[card->count++] = *ip;
	return true;
}

size_t shunt_tcp_card_pack(const struct tcp_card *card, uint8_t address[SHUNT_ADDRESS_MAX])
{
	struct tcp_card_head head = { .host = card->host, .port = card->port };
	size_t len = sizeof(head);

	for (size_t i = 0; i < card->count; i++) {
		if (is_ipv4(&card->ips[i])) {
			memcpy(address + len, &card->ips[i].s6_addr32[3], sizeof(struct in_addr));
			len += sizeof(struct in_addr);
			head.ipv4++;
		}
	}
	for (size_t i = 0; i < card->count; i++) {
		if (!is_ipv4(&card->ips[i])) {
			memcpy(address + len, &card->ips[i], sizeof(struct in6_addr));
			len += sizeof(struct in6_addr);
			head.ipv6++;
		}
	}
	memcpy(address, &head, sizeof(head));
	return len;
}

bool shunt_tcp_card_unpack(struct tcp_card *card, const void *address, size_t len)
{
	const uint8_t *next = address;
	struct tcp_card_head head;

	if (len < sizeof(head) || len > SHUNT_ADDRESS_MAX)
		return false;
	memcpy(&head, address, sizeof(head));
	if (len !=
	    sizeof(head) + head.ipv4 * sizeof(struct in_addr) + head.ipv6 * sizeof(struct in6_addr))
		return false;
	card->host = head.host;
	card->port = head.port;
	card->count = 0;
	for (next += sizeof(head); head.ipv4--; next += sizeof(struct in_addr))
		card->ips[card->count++] = map_ipv4(next);
	for (; head.ipv6--; next += sizeof(struct in6_addr))
		memcpy(&card->ips[card->count++], next, sizeof(struct in6_addr));
	return true;
}

/* Whether `ip` can tell its host from the owner of `other`: docker0's, say, is the same on both. */
static bool is_distinct(const struct in6_addr *ip, const struct tcp_card *other)
{
	return !shunt_tcp_is_loopback(ip) && !shunt_tcp_card_has(other, ip);
}

/* Whether the owner of `mine` should try `ip`, an address of `theirs`. */
static bool worth_trying(const struct tcp_card *mine, const struct tcp_card *theirs,
			 const struct in6_addr *ip)
{
	if (mine->host == theirs->host)
		return shunt_tcp_card_has(mine, ip);
	if (!is_distinct(ip, mine))
		return false;
	for (size_t i = 0; i < mine->count; i++)
		if (is_ipv4(&mine->ips[i]) == is_ipv4(ip) && is_distinct(&mine->ips[i], theirs))
			return true;
	return false;
}

int shunt_tcp_reaches(struct shunt_rail *rail, const void *address, size_t len)
{
	struct tcp_card card;

	if (!shunt_tcp_card_unpack(&card, address, len))
		return false;
	for (size_t i = 0; i < card.count; i++)
		if (worth_trying(&tcp_rail_of(rail)->card, &card, &card.ips[i]))
			return true;
	return false;
}

bool shunt_tcp_is_local(const struct tcp_rail *tcp, const struct in6_addr *ip)
{
	for (size_t i = 0; i < tcp->local_count; i++)
		if (IN6_ARE_ADDR_EQUAL(&tcp->locals[i].ip, ip))
			return true;
	return false;
}

static bool in_subnet(const struct tcp_local *local, const struct in6_addr *ip)
{
	for (size_t i = 0; i < ARRAY_SIZE(ip->s6_addr32); i++)
		if ((local->ip.s6_addr32[i] ^ ip->s6_addr32[i]) & local->mask.s6_addr32[i])
			return false;
	return true;
}

size_t shunt_tcp_routes(const struct tcp_rail *tcp, const struct tcp_card *card,
			struct tcp_route routes[TCP_IPS_MAX])
{
	bool same_host = card->host == tcp->card.host;
	bool untried[TCP_IPS_MAX];
	size_t count = 0;

	for (size_t i = 0; i < card->count; i++)
		untried[i] = worth_trying(&tcp->card, card, &card->ips[i]) &&
			     (same_host || !shunt_tcp_is_local(tcp, &card->ips[i]));
	for (size_t own = 0; own < tcp->local_count; own++) {
		const struct tcp_local *local = &tcp->locals[own];

		for (size_t i = 0; i < card->count; i++) {
			if (untried[i] && in_subnet(local, &card->ips[i])) {
				routes[count++] = (struct tcp_route){ local->ip, card->ips[i] };
				untried[i] = false;
			}
		}
	}
	for (size_t i = 0; i < card->count; i++)
		if (untried[i])
			routes[count++] = (struct tcp_route){ .target = card->ips[i] };
	/* Inside one host every address leads the same way. */
	return same_host ? MIN(count, 1) : count;
}
