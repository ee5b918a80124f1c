// SPDX-License-Identifier: MIT
/*
 * A peer's life, from its first mention to its end. A rank with evidence of a
 * death tells the peers that it is connected to, and they tell theirs.
 */
#include <stdarg.h>
#include <stdio.h>

#include "core/message.h"
#include "core/rails.h"

/* A report of a death can overtake the dead rank's last packets by about this much. */
#define GRACE (20 * MILLISECOND)

struct shunt_peer *shunt_peer_find(struct shunt *ctx, int rank)
{
	uint8_t card[SHUNT_CARD_MAX];
	struct shunt_peer *peer = ctx->peers[rank];
	int len;

	if (peer)
		return peer;
	len = shunt_card_fetch(ctx, rank, card);
	if (len < 0)
		return NULL;
	peer = calloc(1, sizeof(*peer) + (size_t)len);
	if (!peer) {
		shunt_set_error("out of memory");
		return NULL;
	}
	peer->ctx = ctx;
	peer->rank = rank;
	for (int i = 0; i < SHUNT_CLASSES; i++)
		peer->credit[i] = ctx->credit;
	peer->unsent.end = &peer->unsent.first;
	peer->burst = ctx->pauses - 1;
	list_init(&peer->transfers);
	list_init(&peer->streams);
	list_init(&peer->slicing);
	list_init(&peer->backlog_entry);
	list_append(&ctx->known_peers, &peer->entry);
	peer->card_len = (size_t)len;
	peer->host_name = shunt_card_host_name(memcpy(peer->card, card, peer->card_len));
	ctx->stats.peers++;
	ctx->peers[rank] = peer;
	return peer;
}

int shunt_peer_error(const struct shunt_peer *peer)
{
	return shunt_fail(peer->error, "rank %d on %s %s", peer->rank, peer->host_name,
			  peer->error_text ?: "has failed");
}

static void mark_failed(struct shunt_peer *peer, int error, const char *text)
{
	peer->error = error;
	peer->error_text = strdup(text);
	shunt_steer_review(peer);
	peer->short_max = 0;
	memset(peer->credit, 0, sizeof(peer->credit));
	peer->pushed_req = NULL;
	if (peer->pushed_message)
		shunt_match_drop(peer->pushed_message);
	peer->ctx->failures++;
}

void shunt_peer_fail(struct shunt_peer *peer, int error, const char *format, ...)
{
	char text[SHUNT_ERROR_MAX];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	if (!peer->error)
		mark_failed(peer, error, text);
	shunt_strands_close(peer);
}

void shunt_peer_misbehaved(struct shunt_peer *peer, const struct shunt_header *header)
{
	shunt_peer_fail(peer, -EPROTO, "sent a packet of type %u that breaks the protocol",
			header->type);
}

void shunt_peer_starved(struct shunt_peer *peer)
{
	shunt_peer_fail(peer, -ENOMEM,
			"is cut off: no memory is left for what it sends or is sent");
}

struct shunt_peer *shunt_peer_open(struct shunt *ctx, int rank)
{
	struct shunt_peer *peer = shunt_peer_find(ctx, rank);
	int ret;

	if (!peer || peer->rail || peer->error)
		return peer;
	ret = shunt_strands_make(peer);
	if (ret)
		shunt_peer_fail(peer, ret, "%s", shunt_last_error());
	else
		shunt_strands_tend(peer);
	return peer;
}

static void report_death(struct shunt_peer *dead)
{
	struct shunt_header header = { .type = SHUNT_PACKET_DEATH, .rank = (uint32_t)dead->rank };
	struct shunt *ctx = dead->ctx;

	if (dead->doomed_at || dead->error || ctx->leaving)
		return;
	dead->doomed_at = shunt_now(ctx) + GRACE;
	shunt_tick_by(ctx, dead->doomed_at);
	list_for_each(peer, &ctx->known_peers, struct shunt_peer, entry)
		if (peer != dead && peer->rail && peer->rank != ctx->host.rank)
			shunt_post(peer, header, NULL, 0);
}

void shunt_peer_died(struct shunt_peer *peer, const char *why)
{
	report_death(peer);
	shunt_peer_fail(peer, -EHOSTDOWN, "has died: %s", why);
}

void shunt_on_death(struct shunt_peer *peer, const struct shunt_header *header, const void *payload)
{
	struct shunt *ctx = peer->ctx;
	struct shunt_peer *dead;

	if (header->rank >= (uint32_t)ctx->host.size) {
		shunt_peer_misbehaved(peer, header);
	} else if (header->rank != (uint32_t)ctx->host.rank) {
		dead = shunt_peer_find(ctx, (int)header->rank);
		if (dead)
			report_death(dead);
	}
}

/* A rank that goes on must close the paths, since a rail may hold its buffers. */
void shunt_on_bye(struct shunt_peer *peer, const struct shunt_header *header, const void *payload)
{
	if (!peer->link)
		shunt_acknowledge_all(peer, SHUNT_ACK_PLAIN);
	mark_failed(peer, -ENOTCONN, "has finalized");
	if (!peer->ctx->closing)
		shunt_peer_fail(peer, -ENOTCONN, "has finalized");
}

void shunt_peers_tick(struct shunt *ctx, uint64_t now)
{
	list_for_each(peer, &ctx->known_peers, struct shunt_peer, entry) {
		if (!peer->error && peer->doomed_at && now >= peer->doomed_at)
			shunt_peer_fail(peer, -EHOSTDOWN, "has died, as another rank reports");
		if (!peer->error && peer->look_at && now >= peer->look_at)
			shunt_watchdog_look(peer, now);
		if (!peer->error)
			shunt_tick_by(ctx, MIN(peer->doomed_at ?: UINT64_MAX,
					       peer->look_at ?: UINT64_MAX));
	}
}

void shunt_peers_close(struct shunt *ctx)
{
	list_for_each(peer, &ctx->known_peers, struct shunt_peer, entry) {
		shunt_strands_close(peer);
		free(peer->strands);
		free(peer->error_text);
		free(peer);
	}
	free(ctx->peers);
}

int shunt_reconnect(struct shunt_team *team, int peer)
{
	struct shunt_peer *target;
	int ret = shunt_team_enter(team, peer, false);

	if (ret)
		return ret;
	target = team->ctx->peers[team->members[peer].rank];
	if (target && target->error) {
		ret = shunt_peer_error(target);
	} else if (target && target->usable && !target->link) {
		unsigned int strands = target->usable;

		target->reconnecting = true;
		for_each_strand_in(strand, target, strands) {
			shunt_strand_drop(strand, SHUNT_FAULT_NONE, NULL);
			strand->retry_at = 0;
		}
		shunt_strands_tend(target);
	}
	return shunt_leave(team->ctx, ret);
}
