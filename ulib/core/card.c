// SPDX-License-Identifier: MIT
/*
 * The card that a rank publishes at start-up: the wire version, its host's name
 * ending in a zero, then entries of a kind, a length and that many bytes. An
 * entry's kind is a transport's number, for each rail in order; rank 0 adds the
 * job's key.
 */
#include <sodium.h>
#include <sys/utsname.h>

#include "core/rails.h"

#define KIND_KEY 0xff

struct entry {
	uint8_t kind;
	uint8_t len;
	uint8_t bytes[];
};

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
		if (count > SHUNT_RAILS_MAX || end - next < 2 || end - next < 2 + next[1])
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

static int add_entry(uint8_t *card, size_t *len, uint8_t kind, const void *bytes, size_t size)
{
	if (*len + sizeof(struct entry) + size > SHUNT_CARD_MAX)
		return shunt_fail(
			-E2BIG,
			"this host's addresses are too many to publish; name some devices in the setting rails");
	card[(*len)++] = kind;
	card[(*len)++] = (uint8_t)size;
	memcpy(card + *len, bytes, size);
	*len += size;
	return 0;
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
		ret = add_entry(card, &len, (uint8_t)ctx->rails[i]->transport,
				ctx->rails[i]->address, ctx->rails[i]->address_len);
	if (!ret && ctx->host.rank == 0) {
		randombytes_buf(ctx->key, sizeof(ctx->key));
		ret = add_entry(card, &len, KIND_KEY, ctx->key, sizeof(ctx->key));
	}
	return ret ?: ctx->boot->ops->publish(ctx->boot, card, len) ?: learn_key(ctx);
}

bool shunt_card_pair(const struct shunt_peer *peer, struct shunt_pairing *pairing)
{
	const struct entry *entries[SHUNT_RAILS_MAX + 1];
	const struct shunt *ctx = peer->ctx;
	int count = read_entries(peer->card, peer->card_len, entries);
	bool both_have_rdma = false;

	*pairing = (struct shunt_pairing){ .rail = ctx->rails[0] };
	if (peer->rank == ctx->host.rank)
		return true;
	/* The lower rank's preferences come first, at both ends. */
	for (int i = 0; i < SHUNT_RAILS_MAX * SHUNT_RAILS_MAX; i++) {
		int lower = i / SHUNT_RAILS_MAX, higher = i % SHUNT_RAILS_MAX;
		int ours = ctx->host.rank < peer->rank ? lower : higher;
		int theirs = ctx->host.rank < peer->rank ? higher : lower;
		struct shunt_rail *rail = ours < ctx->rail_count ? ctx->rails[ours] : NULL;

		if (!rail || theirs >= count || entries[theirs]->kind != rail->transport ||
		    !rail->address_len || !entries[theirs]->len)
			continue;
		if (!(peer->ruled_out & 1U << ours) &&
		    rail->ops->reaches(rail, entries[theirs]->bytes, entries[theirs]->len)) {
			*pairing = (struct shunt_pairing){ rail, entries[theirs]->bytes,
							   entries[theirs]->len, theirs,
							   both_have_rdma && !rail->ops->transfer };
			return true;
		}
		both_have_rdma |= rail->ops->transfer != NULL;
	}
	return false;
}
