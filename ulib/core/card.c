// SPDX-License-Identifier: MIT
/*
 * The card that a rank publishes at start-up: the wire version, its host's name
 * ending in a zero, then entries: one for each rail in order, whose kind is its
 * transport's number, and from rank 0 one with the job's key.
 */
#include <sodium.h>
#include <sys/utsname.h>

#include "core/rails.h"

#define KIND_KEY 0xff
#define RATE_UNIT 4

struct entry {
	uint8_t kind;
	uint8_t len;
	/* Twice the adapter's number, plus 1 if it is far. */
	uint8_t place;
	/* In units of RATE_UNIT bytes a microsecond. */
	uint16_t rate;
	uint8_t bytes[];
} __attribute__((__packed__));

const char *shunt_card_host_name(const uint8_t *card)
{
	return (const char *)card + 1;
}

/* Lists a card's entries and returns how many, or -1 if it is malformed. */
static int read_entries(const uint8_t *card, size_t len, const struct entry **entries)
{
	const uint8_t *end = card + len;
	const uint8_t *next = len ? memchr(card + 1, 0, len - 1) : NULL;
	int count = 0;

	if (!next)
		return -1;
	for (next++; next < end; next += sizeof(struct entry) + entries[count++]->len) {
		size_t left = (size_t)(end - next);

		if (count > SHUNT_RAILS_MAX || left < sizeof(struct entry) ||
		    left < sizeof(struct entry) + next[offsetof(struct entry, len)])
			return -1;
		entries[count] = (const struct entry *)next;
	}
	return count;
}

int shunt_card_fetch(struct shunt *ctx, int rank, uint8_t card[SHUNT_CARD_MAX])
{
	const struct entry *entries[SHUNT_RAILS_MAX + 1];
	int len = ctx->boot->ops->fetch(ctx->boot, rank, card);

	if (len > 0 && card[0] != SHUNT_WIRE_VERSION)
		return shunt_fail(
			-EPROTO,
			"rank %d speaks wire version %d and this rank %d; use one release of Shunt",
			rank, card[0], SHUNT_WIRE_VERSION);
	if (len >= 0 && read_entries(card, (size_t)len, entries) < 0)
		return shunt_fail(-EPROTO, "the address that rank %d published is malformed", rank);
	return len;
}

static int add_entry(uint8_t *card, size_t *len, struct entry entry, const void *bytes)
{
	if (*len + sizeof(entry) + entry.len > SHUNT_CARD_MAX)
		return shunt_fail(
			-E2BIG,
			"this host's addresses are too many to publish; name some devices in the setting rails");
	memcpy(mempcpy(card + *len, &entry, sizeof(entry)), bytes, entry.len);
	*len += sizeof(entry) + entry.len;
	return 0;
}

static struct entry entry_for(const struct shunt_rail *rail)
{
	return (struct entry){ .kind = (uint8_t)rail->transport,
			       .len = (uint8_t)rail->address_len,
			       .place = (uint8_t)(2 * rail->adapter + rail->far),
			       .rate = (uint16_t)MIN(rail->bytes_per_us / RATE_UNIT, UINT16_MAX) };
}

static int learn_key(struct shunt *ctx)
{
	const struct entry *entries[SHUNT_RAILS_MAX + 1];
	uint8_t card[SHUNT_CARD_MAX];
	int len = shunt_card_fetch(ctx, 0, card);
	int count = len < 0 ? 0 : read_entries(card, (size_t)len, entries);

	if (len < 0)
		return len;
	if (count < 1 || entries[count - 1]->kind != KIND_KEY ||
	    entries[count - 1]->len != sizeof(ctx->key))
		return shunt_fail(-EPROTO, "rank 0 published no key");
	memcpy(ctx->key, entries[count - 1]->bytes, sizeof(ctx->key));
	return 0;
}

int shunt_card_publish(struct shunt *ctx)
{
	uint8_t card[SHUNT_CARD_MAX] = { SHUNT_WIRE_VERSION };
	struct utsname system;
	size_t len;
	int ret = 0;

	uname(&system);
	len = (size_t)((uint8_t *)stpcpy((char *)card + 1, system.nodename) + 1 - card);
	for (int i = 0; i < ctx->rail_count && !ret; i++)
		ret = add_entry(card, &len, entry_for(ctx->rails[i]), ctx->rails[i]->address);
	if (!ret && ctx->host.rank == 0) {
		randombytes_buf(ctx->key, sizeof(ctx->key));
		ret = add_entry(card, &len,
				(struct entry){ .kind = KIND_KEY, .len = sizeof(ctx->key) },
				ctx->key);
	}
	return ret ?: ctx->boot->ops->publish(ctx->boot, card, len) ?: learn_key(ctx);
}

static void add_port(struct shunt_ports *ports, struct entry entry, const uint8_t *address)
{
	ports->list[ports->count++] =
		(struct shunt_port){ .transport = entry.kind,
				     .bytes_per_us = MAX(entry.rate, 1U) * RATE_UNIT,
				     .adapter = entry.place / 2,
				     .far = entry.place % 2,
				     .len = entry.len,
				     .address = address };
}

void shunt_card_ours(const struct shunt *ctx, struct shunt_ports *ports)
{
	ports->count = 0;
	for (int i = 0; i < ctx->rail_count; i++)
		add_port(ports, entry_for(ctx->rails[i]), ctx->rails[i]->address);
}

void shunt_card_theirs(const struct shunt_peer *peer, struct shunt_ports *ports)
{
	const struct entry *entries[SHUNT_RAILS_MAX + 1];
	int count = read_entries(peer->card, peer->card_len, entries);

	ports->count = 0;
	for (int i = 0; i < MIN(count, SHUNT_RAILS_MAX) && entries[i]->kind != KIND_KEY; i++)
		add_port(ports, *entries[i], entries[i]->bytes);
}
