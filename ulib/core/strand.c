// SPDX-License-Identifier: MIT
/*
 * A strand's life: it is dialled, breaks, and is dialled again. Of two paths the
 * one with the higher epoch wins, and at equal epochs the one that the higher
 * rank made.
 */
#include "core/message.h"
#include "core/rails.h"

/* After a break that is nobody's fault. */
#define RETRY_MIN (MILLISECOND / 2)
#define RETRY_DOUBLINGS 9U
/* After a fault: the pause doubles every few attempts, less often on a strand that once worked. */
#define REDIAL_MIN (250 * MILLISECOND)
#define REDIALS_PER_DOUBLING 4
#define REDIAL_DOUBLINGS 4U
#define REDIAL_DOUBLINGS_UNPROVEN 7U
/* A dial has gone unanswered for this long before a lower tier is tried. */
#define TIER_PATIENCE (4 * SHUNT_DIAL_MAX)
/* How long a rank that was dialled leaves the other strands to the rank that dialled it. */
#define COURTESY (200 * MILLISECOND)
/* How long a rank that is leaving tries to replace a path that it still has packets for. */
#define LAST_CHANCE SECOND

static const char link_down[] = "its link is down";

static void blame(struct shunt_strand *strand, enum shunt_fault fault, const char *why)
{
	struct shunt_peer *peer = strand->peer;

	if (shunt_strand_is_witness(strand))
		return;
	/* What answered on a strand that never led to the peer may be somebody else. */
	if (fault == SHUNT_FAULT_DEAD && !strand->live &&
	    (peer->met || strand->tier == SHUNT_TIER_SPARE))
		fault = SHUNT_FAULT_UNREACHABLE;
	strand->rail->stats.failures += !strand->fault && strand->live;
	strand->fault = fault;
	strand->failed_at = shunt_now(peer->ctx);
	free(strand->why);
	strand->why = strdup(why);
}

static bool is_barred(const struct shunt_strand *strand)
{
	return strand->tier == SHUNT_TIER_FALLBACK && strand->peer->ctx->settings.strict;
}

static void add_strand(struct shunt_peer *peer, const struct shunt_pairing *pairing,
		       struct shunt_pair pair)
{
	int we = peer->ctx->host.rank > peer->rank;
	const struct shunt_port *ours = &pairing->sides[we].list[pair.ends[we]];
	const struct shunt_port *theirs = &pairing->sides[!we].list[pair.ends[!we]];
	struct shunt_strand *strand = &peer->strands[peer->strand_count];

	strand->peer = peer;
	strand->rail = peer->ctx->rails[pair.ends[we]];
	strand->epoch = peer->strand_count++;
	strand->sent.end = &strand->sent.first;
	list_init(&strand->slices);
	strand->tier = pair.tier;
	strand->rate = strand->nominal = MIN(ours->bytes_per_us, theirs->bytes_per_us) * 1000;
	strand->window = SHUNT_WINDOW_MIN;
	strand->far = ours->far + theirs->far;
	strand->remote_rail = pair.ends[!we];
	strand->address = theirs->address;
	strand->address_len = theirs->len;
	peer->packet_max = MIN(peer->packet_max ?: SIZE_MAX, strand->rail->packet_max);
	if (is_barred(strand))
		blame(strand, SHUNT_FAULT_UNREACHABLE,
		      "the setting strict forbids falling back to it");
	else if (strand->rail->down)
		blame(strand, SHUNT_FAULT_CUT, link_down);
}

static void survey(const struct shunt_peer *peer, struct shunt_pairing *pairing)
{
	const struct shunt *ctx = peer->ctx;
	int we = ctx->host.rank > peer->rank;

	shunt_card_ours(ctx, &pairing->sides[we]);
	shunt_card_theirs(peer, &pairing->sides[!we]);
	for (int i = 0; i < ctx->rail_count; i++) {
		struct shunt_rail *rail = ctx->rails[i];

		for (int j = 0; j < pairing->sides[!we].count; j++) {
			const struct shunt_port *port = &pairing->sides[!we].list[j];
			bool alike = port->transport == rail->transport && port->len &&
				     rail->address_len;

			pairing->reach[we ? j : i][we ? i : j] =
				(int16_t)(alike ? rail->ops->reaches(rail, port->address, port->len)
						: SHUNT_REACH_NONE);
		}
	}
	/* A rank reaches itself through memory, whatever the settings. */
	if (peer->rank == ctx->host.rank)
		pairing->reach[0][0] = SHUNT_REACH_LOCAL;
	pairing->mix = ctx->settings.mix_transports;
}

int shunt_strands_make(struct shunt_peer *peer)
{
	struct shunt_pair pairs[SHUNT_STRANDS_MAX];
	struct shunt_pairing pairing;
	unsigned int count;

	if (peer->strands)
		return 0;
	survey(peer, &pairing);
	count = shunt_pair_rails(&pairing, pairs);
	if (!count)
		return shunt_fail(
			-EHOSTUNREACH,
			"shares no rail with this rank; compare the output of shunt info on both hosts");
	peer->strands = calloc(count, sizeof(*peer->strands));
	if (!peer->strands)
		return shunt_fail(-ENOMEM, "is cut off: no memory is left for its connections");
	for (unsigned int i = 0; i < count; i++)
		add_strand(peer, &pairing, pairs[i]);
	shunt_steer_review(peer);
	return 0;
}

static void close_path(struct shunt_strand *strand)
{
	if (!strand->path)
		return;
	if (strand->ready)
		strand->closed = strand->path->epoch;
	strand->rail->ops->close(strand->path);
	strand->path = NULL;
	strand->unsettled |= strand->resumed;
	strand->ready = strand->resumed = strand->probing = strand->suspect = false;
	strand->acks_due = 0;
	strand->waiting_since = 0;
}

static void take_path(struct shunt_strand *strand, struct shunt_path *path, bool initiator)
{
	struct shunt_peer *peer = strand->peer;

	path->peer = peer;
	path->strand = strand;
	strand->path = path;
	strand->initiator = initiator;
	strand->retry_at = 0;
	if (path->rail->transport == SHUNT_TRANSPORT_SHM) {
		peer->link = container_of(path, struct shunt_link, path);
		strand->ready = strand->resumed = true;
		shunt_steer_review(peer);
		return;
	}
	strand->epoch = MAX(strand->epoch, path->epoch);
	strand->waiting_since = shunt_now(peer->ctx);
	shunt_watchdog_start(peer);
}

static uint64_t pause_after(const struct shunt_strand *strand, enum shunt_fault fault)
{
	const struct shunt_peer *peer = strand->peer;
	unsigned int most = strand->live ? REDIAL_DOUBLINGS : REDIAL_DOUBLINGS_UNPROVEN;

	if (fault)
		return REDIAL_MIN << MIN(strand->attempts / REDIALS_PER_DOUBLING,
					 peer->usable ? most : 0);
	/* The pause lets a better path from the peer arrive; the lower rank's is the longer. */
	return (RETRY_MIN << MIN(strand->attempts, RETRY_DOUBLINGS)) *
	       (peer->ctx->host.rank < peer->rank ? 3 : 1);
}

void shunt_strand_drop(struct shunt_strand *strand, enum shunt_fault fault, const char *why)
{
	struct shunt_peer *peer = strand->peer;
	bool was_ready = strand->ready, was_usable = peer->usable;

	/* First, since `why` may belong to the path. */
	if (fault)
		blame(strand, fault, why);
	close_path(strand);
	shunt_steer_review(peer);
	/* One that has been out for long, and is seldom dialled, may work by now. */
	if (was_usable && !peer->usable)
		for_each_strand(other, peer)
			if (!shunt_strand_is_witness(other))
				other->retry_at = other->attempts = 0;
	strand->retry_at = shunt_now(peer->ctx) + pause_after(strand, fault);
	strand->attempts++;
	/* The peer must close its end too; and its answer shows that it lives. */
	if (was_ready || fault == SHUNT_FAULT_DEAD)
		shunt_acknowledge_all(peer, SHUNT_ACK_PROBE);
	shunt_watchdog_start(peer);
}

static void dial(struct shunt_strand *strand)
{
	struct shunt_peer *peer = strand->peer;
	struct shunt_path *path;
	int ret = strand->rail->ops->connect(strand->rail, peer->rank,
					     strand->epoch + SHUNT_EPOCH_STEP, strand->address,
					     strand->address_len, &path);

	if (!ret)
		take_path(strand, path, true);
	else if (peer->strand_count == 1 && !peer->met)
		shunt_peer_fail(peer, ret, "cannot be connected to: %s", shunt_last_error());
	else
		shunt_strand_drop(strand, SHUNT_FAULT_UNREACHABLE, shunt_last_error());
}

/* Dials a tier's `most` best strands, and the faulty ones before them. False if none is sound. */
static bool dial_tier(struct shunt_peer *peer, enum shunt_tier tier, uint64_t most, uint64_t now)
{
	bool sound = false;

	for_each_strand(strand, peer) {
		if (strand->tier != tier || !most || strand->rail->down || is_barred(strand) ||
		    peer->error)
			continue;
		if (!strand->path && now >= strand->retry_at)
			dial(strand);
		if (!strand->path)
			shunt_watchdog_look_by(peer, strand->retry_at);
		if (strand->fault)
			continue;
		most -= !shunt_strand_is_unanswered(strand, now, SHUNT_DIAL_MAX);
		sound |= !shunt_strand_is_unanswered(strand, now, TIER_PATIENCE);
	}
	return sound;
}

static void put_in_use(struct shunt_peer *peer)
{
	if (peer->rail)
		return;
	peer->rail = peer->strands->rail;
	shunt_steer_review(peer);
}

void shunt_strands_tend(struct shunt_peer *peer)
{
	uint64_t now = shunt_now(peer->ctx);
	/* Before a death is believed there is only time to try all strands at once. */
	bool urgent = shunt_watchdog_fears(peer, now);
	uint64_t most = urgent ? SHUNT_STRANDS_MAX : peer->ctx->settings.max_rails;

	put_in_use(peer);
	for (int tier = 0; tier < SHUNT_TIERS; tier++)
		if (dial_tier(peer, tier, most, now) && !urgent)
			break;
	shunt_watchdog_judge(peer, now);
}

void shunt_strands_close(struct shunt_peer *peer)
{
	for_each_strand(strand, peer) {
		close_path(strand);
		free(strand->why);
		strand->why = NULL;
	}
	shunt_sequence_clear(peer);
}

static bool prefers(const struct shunt_strand *strand, const struct shunt_path *rival)
{
	const struct shunt_peer *peer = strand->peer;

	if (rival->rail != strand->rail || strand->rail->down || is_barred(strand) ||
	    rival->epoch <= strand->closed)
		return false;
	if (!strand->path || rival->epoch > strand->path->epoch)
		return true;
	return rival->epoch == strand->path->epoch && !strand->ready && strand->initiator &&
	       peer->ctx->host.rank < peer->rank;
}

bool shunt_path_offer(struct shunt_host *host, struct shunt_path *path)
{
	struct shunt *ctx = container_of(host, struct shunt, host);
	struct shunt_peer *peer = shunt_peer_find(ctx, path->rank);
	unsigned int number =
		path->rail->transport == SHUNT_TRANSPORT_SHM ? 0 : path->epoch % SHUNT_EPOCH_STEP;

	if (!peer || peer->error || peer->link || shunt_strands_make(peer) ||
	    number >= peer->strand_count || !prefers(&peer->strands[number], path))
		return false;
	if (!peer->rail)
		for_each_strand(strand, peer)
			strand->retry_at = shunt_now(ctx) + COURTESY;
	put_in_use(peer);
	close_path(&peer->strands[number]);
	shunt_steer_review(peer);
	take_path(&peer->strands[number], path, false);
	return true;
}

void shunt_path_ready(struct shunt_path *path)
{
	struct shunt_strand *strand = path->strand;

	path->rail->proven = true;
	strand->ready = true;
	strand->waiting_since = shunt_now(path->peer->ctx);
	path->peer->ctx->stats.paths_opened++;
	shunt_acknowledge(strand, SHUNT_ACK_PLAIN);
}

void shunt_strand_resume(struct shunt_strand *strand)
{
	struct shunt_peer *peer = strand->peer;

	shunt_sequence_settle(strand);
	strand->rail->stats.recoveries += strand->fault && strand->live;
	strand->resumed = true;
	strand->live = strand->path->epoch;
	strand->fault = SHUNT_FAULT_NONE;
	strand->attempts = 0;
	strand->window = SHUNT_WINDOW_MIN;
	peer->met = true;
	peer->reconnecting = false;
	peer->lost_at = 0;
	peer->answered_at = shunt_now(peer->ctx);
	if (peer->ctx->leaving)
		peer->doomed_at = 0;
	shunt_steer_review(peer);
	shunt_peer_backlog(peer);
}

void shunt_path_broken(struct shunt_path *path, enum shunt_break verdict, const char *why)
{
	static const enum shunt_fault faults[] = {
		[SHUNT_BREAK_RETRY] = SHUNT_FAULT_NONE,
		[SHUNT_BREAK_UNREACHABLE] = SHUNT_FAULT_UNREACHABLE,
		[SHUNT_BREAK_DEAD] = SHUNT_FAULT_DEAD,
	};
	enum shunt_fault fault = faults[verdict];
	struct shunt_strand *strand = path->strand;
	struct shunt_peer *peer = path->peer;
	struct shunt *ctx = peer->ctx;
	/* At the end the peer may just have left, and then a NIC answers with silence. */
	bool parting = ctx->leaving && peer->usable == shunt_strand_bit(strand);

	if (peer->link || peer->error || (parting && !shunt_sequence_pending(peer))) {
		shunt_peer_died(peer, why);
		return;
	}
	if (parting) {
		peer->doomed_at = shunt_now(ctx) + LAST_CHANCE;
		shunt_tick_by(ctx, peer->doomed_at);
	}
	peer->reconnecting &= verdict == SHUNT_BREAK_UNREACHABLE;
	/* A peer that has given us up, or that bars this strand, declines every dial. */
	if (!fault && !strand->fault && strand->attempts >= RETRY_DOUBLINGS)
		fault = SHUNT_FAULT_CUT;
	shunt_strand_drop(strand, fault, why);
	shunt_strands_tend(peer);
}

void shunt_link_changed(struct shunt_host *host, struct shunt_rail *rail, bool up)
{
	struct shunt *ctx = container_of(host, struct shunt, host);

	if (rail->down != up)
		return;
	rail->down = !up;
	list_for_each(peer, &ctx->known_peers, struct shunt_peer, entry) {
		for_each_strand(strand, peer) {
			if (strand->rail != rail || peer->error || is_barred(strand))
				continue;
			if (!up)
				shunt_strand_drop(strand, SHUNT_FAULT_CUT, link_down);
			strand->retry_at = strand->attempts = 0;
		}
		if (peer->rail && !peer->link && !peer->error)
			shunt_strands_tend(peer);
	}
}
