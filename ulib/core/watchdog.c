// SPDX-License-Identifier: MIT
/*
 * Notices strands that have gone silent, and peers that are beyond reach. Silence
 * on every strand proves nothing, since the peer may only be paused; so a strand
 * is closed when another answers in its place, or on the word of its rail.
 */
#include "base/text.h"
#include "core/peer.h"

/* Between looks: where a strand can be compared with others or is in trouble; and elsewhere. */
#define BRISK (100 * MILLISECOND)
#define LEISURELY (500 * MILLISECOND)
/* How long a strand may be silent while another answers: two of TCP's retransmissions. */
#define SILENCE_MAX (600 * MILLISECOND)
/*
 * How long a first attempt to connect holds off the verdict that the peer is dead.
 * It comes on top of a NIC's retries, and a death must be known within 2 s.
 */
#define HOPE_MAX (300 * MILLISECOND)
/* How long a peer is awaited before it is probed. */
#define QUIET_MAX (2 * SECOND)

void shunt_watchdog_look_by(struct shunt_peer *peer, uint64_t when)
{
	peer->look_at = MIN(peer->look_at ?: UINT64_MAX, MAX(when, 1));
	shunt_tick_by(peer->ctx, peer->look_at);
}

/* All peers' looks fall together, so that many peers cost no more wake-ups than one. */
static void look_again(struct shunt_peer *peer, uint64_t now)
{
	uint64_t period = peer->striped || !peer->usable ? BRISK : LEISURELY;

	peer->watched = true;
	shunt_watchdog_look_by(peer, (now / period + 1) * period);
}

void shunt_watchdog_start(struct shunt_peer *peer)
{
	if (peer->rail)
		look_again(peer, shunt_now(peer->ctx));
}

void shunt_watchdog_ask(struct shunt_peer *peer, uint64_t now)
{
	if (peer->quiet_mark != peer->expected || peer->watched) {
		peer->quiet_mark = peer->expected;
		peer->quiet_since = now;
	}
	if (now - peer->quiet_since < QUIET_MAX || peer->link || !peer->usable)
		return;
	shunt_acknowledge_all(peer, SHUNT_ACK_PROBE);
	shunt_watchdog_start(peer);
}

static enum shunt_contact contact(const struct shunt_strand *strand)
{
	const struct shunt_rail_ops *ops = strand->rail->ops;

	return strand->path && ops->contact ? ops->contact(strand->path) : SHUNT_CONTACT_UNKNOWN;
}

static bool is_waiting(const struct shunt_strand *strand)
{
	return strand->path && (!strand->resumed || strand->probing || strand->sent.first ||
				!list_empty(&strand->slices));
}

/* Returns whether it has been silent for a whole look, and still has its path. */
static bool check_strand(struct shunt_strand *strand, uint64_t now)
{
	uint64_t patience = strand->ready ? SILENCE_MAX : SHUNT_DIAL_MAX;
	/* Traffic may be waiting for a dial too, unless its strand is known to be faulty. */
	bool heard = strand->heard, needed = strand->ready || !strand->fault;

	strand->heard = false;
	if (heard || !strand->waiting_since || !is_waiting(strand)) {
		strand->waiting_since = is_waiting(strand) ? now : 0;
		strand->suspect = false;
		return false;
	}
	if (contact(strand) == SHUNT_CONTACT_LOST) {
		shunt_strand_drop(strand, SHUNT_FAULT_CUT, "its host does not answer");
		return false;
	}
	/* A peer that has just woken up gets one more look to answer on all strands. */
	if (strand->suspect) {
		shunt_strand_drop(strand, SHUNT_FAULT_CUT, "it went silent while others answered");
		return false;
	}
	strand->suspect = needed && strand->peer->striped &&
			  strand->peer->answered_at >= strand->waiting_since + patience;
	return needed;
}

/* Returns whether anything is still awaited. */
static bool inspect(struct shunt_peer *peer, uint64_t now)
{
	bool silence = false, again = false;

	for_each_strand(strand, peer)
		silence |= check_strand(strand, now);
	for_each_strand(strand, peer) {
		if (peer->striped && strand->resumed && !strand->probing &&
		    (silence || strand->echoes < SHUNT_ECHOES))
			shunt_acknowledge(strand, SHUNT_ACK_PROBE);
		again |= is_waiting(strand);
	}
	if (peer->striped) {
		again |= shunt_stripe_explore(peer);
		shunt_steer(peer);
	}
	return again;
}

void shunt_watchdog_look(struct shunt_peer *peer, uint64_t now)
{
	bool again = peer->watched;

	peer->look_at = 0;
	peer->watched = false;
	/* A look that is only for dialling comes too soon to judge silence. */
	if (now / BRISK != peer->inspected_at / BRISK) {
		peer->inspected_at = now;
		again = inspect(peer, now);
	}
	shunt_strands_tend(peer);
	if (again)
		look_again(peer, now);
}

/* Whether a strand may yet show that the peer lives. */
static bool is_hopeful(const struct shunt_strand *strand, uint64_t now)
{
	enum shunt_contact state = contact(strand);

	if (strand->ready)
		return state != SHUNT_CONTACT_LOST;
	if (!strand->path)
		return !strand->fault && now < strand->retry_at;
	return state == SHUNT_CONTACT_MADE ||
	       ((!strand->fault || !strand->attempts) && now < strand->waiting_since + HOPE_MAX);
}

/*
 * A peer that went away during a dial leaves it unanswered for ever. One that we
 * have never met, or have left of our own accord, is more likely to be paused.
 */
static bool is_lost(const struct shunt_strand *strand, uint64_t now)
{
	return strand->fault || (strand->peer->met && !strand->peer->reconnecting &&
				 shunt_strand_is_unanswered(strand, now, SHUNT_DIAL_MAX));
}

static void give_up(struct shunt_peer *peer)
{
	char causes[SHUNT_ERROR_MAX] = "";
	int room = (SHUNT_ERROR_MAX - 96) / (int)peer->strand_count;

	for_each_strand(strand, peer)
		shunt_append(causes, sizeof(causes), "%s%s %s: %.*s", causes[0] ? "; " : "",
			     shunt_transport_names[strand->rail->transport], strand->rail->device,
			     MAX(room - 16, 24),
			     strand->fault ? strand->why ?: "out of memory" : "no answer");
	shunt_peer_fail(peer, -EHOSTUNREACH, "cannot be reached: %s", causes);
}

static const struct shunt_strand *find_witness(const struct shunt_peer *peer)
{
	const struct shunt_strand *witness = NULL;

	for_each_strand(strand, peer)
		if (shunt_strand_is_witness(strand))
			witness = strand;
	return witness;
}

bool shunt_watchdog_fears(const struct shunt_peer *peer, uint64_t now)
{
	/* The host of a peer that is only paused still answers. */
	for_each_strand_in(strand, peer, peer->usable)
		if (!strand->waiting_since || strand->heard ||
		    now < strand->waiting_since + SILENCE_MAX ||
		    contact(strand) == SHUNT_CONTACT_MADE)
			return false;
	return peer->usable || find_witness(peer);
}

void shunt_watchdog_judge(struct shunt_peer *peer, uint64_t now)
{
	const struct shunt_strand *witness = find_witness(peer);
	bool all_lost = true, hopeless = !peer->met;

	if (peer->error)
		return;
	for_each_strand(strand, peer) {
		all_lost &= is_lost(strand, now);
		hopeless &= strand->fault == SHUNT_FAULT_UNREACHABLE;
	}
	if (!witness && !all_lost)
		return;
	look_again(peer, now);
	if (all_lost && !peer->lost_at)
		peer->lost_at = now;
	for_each_strand(strand, peer)
		if (is_hopeful(strand, now))
			return;
	if (witness)
		shunt_peer_died(peer, witness->why ?: "its connection has broken");
	else if (hopeless || now - peer->lost_at >= peer->ctx->settings.rail_timeout)
		give_up(peer);
}
