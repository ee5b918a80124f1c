// SPDX-License-Identifier: MIT
/*
 * A peer's life: connecting, replacing its path, and its end. Of two paths the
 * one with the higher epoch wins, and at equal epochs the one that the higher
 * rank made. A rank with evidence of a death tells the peers that it is
 * connected to, and they tell theirs.
 */
#include <stdarg.h>
#include <stdio.h>

#include "core/message.h"
#include "core/rails.h"

#define RETRY_MIN (MILLISECOND / 2)
#define RETRY_DOUBLINGS 9U
/* A report of a death can overtake the dead rank's last packets by about this much. */
#define GRACE (20 * MILLISECOND)
/* How long a rank that is leaving tries to replace a path that it still has packets for. */
#define LAST_CHANCE SECOND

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
	peer->tail = &peer->oldest;
	peer->burst = ctx->pauses - 1;
	list_init(&peer->transfers);
	list_init(&peer->streams);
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

static void close_path(struct shunt_peer *peer)
{
	if (peer->path)
		peer->rail->ops->close(peer->path);
	peer->path = NULL;
	peer->ready = peer->resumed = false;
	peer->open_link = NULL;
}

static void mark_failed(struct shunt_peer *peer, int error, const char *text)
{
	peer->error = error;
	peer->error_text = strdup(text);
	peer->open_link = NULL;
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
	close_path(peer);
	shunt_sequence_clear(peer);
	if (!peer->error)
		mark_failed(peer, error, text);
}

void shunt_peer_misbehaved(struct shunt_peer *peer, const struct shunt_header *header)
{
	shunt_peer_fail(peer, -EPROTO, "sent a packet of type %u that breaks the protocol",
			header->type);
}

static void take_path(struct shunt_peer *peer, struct shunt_path *path, bool initiator)
{
	struct shunt *ctx = peer->ctx;

	path->peer = peer;
	peer->path = path;
	peer->rail = path->rail;
	peer->epoch = path->epoch;
	peer->initiator = initiator;
	peer->retry_at = 0;
	if (path->rail == &ctx->shm->rail) {
		peer->link = peer->open_link = container_of(path, struct shunt_link, path);
		peer->ready = peer->resumed = true;
	}
	peer->short_max = shunt_short_limit(peer);
}

/* False if the fallback is not allowed. */
static bool allow_fallback(struct shunt_peer *peer, const struct shunt_rail *rail)
{
	struct shunt *ctx = peer->ctx;
	const char *name = shunt_transport_names[rail->transport];

	if (ctx->settings.strict) {
		shunt_peer_fail(
			peer, -EHOSTUNREACH,
			"cannot be reached by RDMA, and the setting strict forbids falling back to %s",
			name);
		return false;
	}
	if (!ctx->warned_fallback)
		shunt_warn("rank %d cannot reach rank %d on %s by RDMA; falling back to %s",
			   ctx->host.rank, peer->rank, peer->host_name, name);
	ctx->warned_fallback = true;
	return true;
}

static void connect_path(struct shunt_peer *peer)
{
	struct shunt_pairing pairing;
	struct shunt_path *path;
	int ret;

	peer->retry_at = 0;
	if (!shunt_card_pair(peer, &pairing)) {
		shunt_peer_fail(
			peer, -EHOSTUNREACH,
			"shares no rail with this rank; compare the output of shunt info on both hosts");
		return;
	}
	if (pairing.fallback && !allow_fallback(peer, pairing.rail))
		return;
	ret = pairing.rail->ops->connect(pairing.rail, peer->rank, peer->epoch + 1, pairing.address,
					 pairing.len, &path);
	if (ret) {
		shunt_peer_fail(peer, ret, "cannot be connected to: %s", shunt_last_error());
		return;
	}
	peer->remote_rail = pairing.remote_rail;
	take_path(peer, path, true);
}

struct shunt_peer *shunt_peer_open(struct shunt *ctx, int rank)
{
	struct shunt_peer *peer = shunt_peer_find(ctx, rank);

	if (peer && !peer->rail && !peer->error)
		connect_path(peer);
	return peer;
}

bool shunt_path_offer(struct shunt_host *host, struct shunt_path *path)
{
	struct shunt *ctx = container_of(host, struct shunt, host);
	struct shunt_peer *peer = shunt_peer_find(ctx, path->rank);
	struct shunt_pairing pairing;

	if (!peer || peer->error || peer->link)
		return false;
	if (peer->path &&
	    (path->epoch < peer->epoch ||
	     (path->epoch == peer->epoch && peer->initiator && host->rank > peer->rank)))
		return false;
	close_path(peer);
	peer->remote_rail = shunt_card_pair(peer, &pairing) && pairing.rail == path->rail
				    ? pairing.remote_rail
				    : -1;
	take_path(peer, path, false);
	return true;
}

void shunt_path_ready(struct shunt_path *path)
{
	struct shunt_peer *peer = path->peer;

	path->rail->proven = true;
	peer->ready = true;
	peer->ctx->stats.paths_opened++;
	shunt_acknowledge(peer);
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

void shunt_path_broken(struct shunt_path *path, enum shunt_break verdict, const char *why)
{
	struct shunt_peer *peer = path->peer;
	struct shunt *ctx = peer->ctx;
	/* At the end the peer may just have left, and then a NIC answers with silence. */
	bool parting = ctx->leaving && peer->resumed;
	struct shunt_pairing pairing;

	if (verdict == SHUNT_BREAK_DEAD || peer->error || (parting && !peer->oldest)) {
		report_death(peer);
		shunt_peer_fail(peer, -EHOSTDOWN, "has died: %s", why);
		return;
	}
	if (parting)
		peer->doomed_at = shunt_now(ctx) + LAST_CHANCE;
	if (verdict == SHUNT_BREAK_UNREACHABLE) {
		peer->ruled_out |= 1U << path->rail->index;
		if (!shunt_card_pair(peer, &pairing)) {
			shunt_peer_fail(peer, -EHOSTUNREACH, "cannot be reached: %s", why);
			return;
		}
	}
	close_path(peer);
	/* The pause lets a better path from the peer arrive; the lower rank's is the longer. */
	peer->retry_at = shunt_now(ctx) + (RETRY_MIN << MIN(peer->attempts, RETRY_DOUBLINGS)) *
						  (ctx->host.rank < peer->rank ? 3 : 1);
	peer->attempts++;
	shunt_tick_by(ctx, peer->retry_at);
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

/* A rank that goes on must close the path, since the rail may hold its buffers. */
void shunt_on_bye(struct shunt_peer *peer, const struct shunt_header *header, const void *payload)
{
	if (!peer->link)
		shunt_acknowledge(peer);
	mark_failed(peer, -ENOTCONN, "has finalized");
	if (!peer->ctx->closing)
		shunt_peer_fail(peer, -ENOTCONN, "has finalized");
}

void shunt_peers_tick(struct shunt *ctx, uint64_t now)
{
	list_for_each(peer, &ctx->known_peers, struct shunt_peer, entry) {
		if (!peer->error && peer->doomed_at && now >= peer->doomed_at)
			shunt_peer_fail(peer, -EHOSTDOWN, "has died, as another rank reports");
		if (!peer->error && peer->retry_at && now >= peer->retry_at)
			connect_path(peer);
		if (!peer->error)
			shunt_tick_by(ctx, MIN(peer->doomed_at ?: UINT64_MAX,
					       peer->retry_at ?: UINT64_MAX));
	}
}

void shunt_peers_close(struct shunt *ctx)
{
	list_for_each(peer, &ctx->known_peers, struct shunt_peer, entry) {
		close_path(peer);
		shunt_sequence_clear(peer);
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
	} else if (target && target->resumed && !target->link) {
		close_path(target);
		connect_path(target);
	}
	return shunt_leave(team->ctx, ret);
}
