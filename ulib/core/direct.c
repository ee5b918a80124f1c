// SPDX-License-Identifier: MIT
/* shunt_recv(), which takes a message straight from a local peer's ring when it can. */
#include "core/message.h"

/* What a user's receive asks for. */
struct wish {
	void *buf;
	size_t len;
	uint64_t tag;
	uint64_t ignore;
	struct shunt_status *status;
	int rank;
};

/*
 * The next packet from a local peer, if it is there or soon comes, starts a
 * message that is wished for, and no other receive or message has a prior claim.
 */
static always_inline const struct shunt_slot *
next_wished(struct shunt_team *team, struct shunt_peer *peer, struct wish wish, bool blocking)
{
	struct shunt *ctx = team->ctx;
	uint32_t channel = shunt_channel(team->id, SHUNT_LANE_USER);
	bool spin = blocking && shunt_may_spin(ctx, 0);
	const struct shunt_slot *slot;

	if (unlikely(!peer->open_link || ctx->matcher.posted ||
		     !list_empty(&ctx->matcher.arrivals[shunt_class(channel)])))
		return NULL;
	slot = shunt_ring_await(&peer->open_link->in, spin ? SHUNT_RING_SPINS : 0, wish.len);
	return likely(slot && slot->header.id == channel &&
		      !((slot->header.tag ^ wish.tag) & ~wish.ignore))
		       ? slot
		       : NULL;
}

/* Takes a whole message of at most `most` bytes straight out of its slot. */
static always_inline bool take_slot(struct shunt_peer *peer, const struct shunt_slot *slot,
				    struct wish wish, size_t most)
{
	struct shunt_ring *ring = &peer->open_link->in;
	uint32_t sent = __atomic_load_n(&slot->header.len, __ATOMIC_RELAXED);

	if (unlikely(slot->header.type != SHUNT_PACKET_SEND || slot->header.flags || sent > most ||
		     sent > wish.len))
		return false;
	shunt_copy(wish.buf, shunt_ring_payload(ring, slot, sent), sent);
	shunt_describe(wish.status,
		       (struct shunt_envelope){ .tag = slot->header.tag, .rank = wish.rank }, sent);
	shunt_ring_consume(ring, sent);
	peer->owed[shunt_class(SHUNT_LANE_USER)] += sent + SHUNT_MESSAGE_COST;
	return true;
}

/* The same for an offer of memory in the sender's heap, if it is too short to share the copying. */
static bool take_mapped_slot(struct shunt_peer *peer, const struct shunt_slot *slot,
			     struct wish wish)
{
	struct shunt_extent extent;
	const void *source;

	memcpy(&extent, slot->payload, sizeof(extent));
	if (slot->header.type != SHUNT_PACKET_OFFER || slot->header.len != sizeof(extent) ||
	    !(slot->header.flags & SHUNT_EXTENT_MAPPED) ||
	    extent.len > MIN(wish.len, SHUNT_SHARE_MIN - 1))
		return false;
	source = shunt_peer_map(peer, extent.address, extent.len);
	if (!source)
		return false;
	shunt_copy(wish.buf, source, extent.len);
	shunt_describe(wish.status,
		       (struct shunt_envelope){ .tag = slot->header.tag, .rank = wish.rank },
		       extent.len);
	shunt_ring_consume(&peer->open_link->in, sizeof(extent));
	shunt_reply(peer, extent.request, 0);
	peer->ctx->stats.bytes_direct += extent.len;
	return true;
}

/* Receives without a request, if the message is next in a local peer's ring. */
static bool receive_direct(struct shunt_team *team, struct wish wish, bool blocking)
{
	struct shunt *ctx = team->ctx;
	struct shunt_peer *peer = ctx->peers[team->members[wish.rank].rank];
	const struct shunt_slot *slot;

	if (!peer || !peer->open_link)
		return false;
	/* Serving the earlier receives now may clear the way for this one and the next. */
	if (ctx->matcher.posted && shunt_ring_peek(&peer->open_link->in) &&
	    !shunt_has_listeners(ctx))
		shunt_link_read(peer->open_link, ctx->matcher.posted);
	slot = next_wished(team, peer, wish, blocking);
	if (!slot)
		return false;
	if (!take_slot(peer, slot, wish, shunt_ring_packet_max(&peer->open_link->in)))
		return take_mapped_slot(peer, slot, wish);
	if (shunt_link_wants_room(peer->link))
		shunt_link_wake(peer->link);
	shunt_credit_settle(peer, shunt_class(SHUNT_LANE_USER));
	return true;
}

static noinline int receive_any(struct shunt_team *team, void *buf, size_t len, int peer,
				uint64_t tag, uint64_t ignore, struct shunt_status *status,
				struct shunt_req **result)
{
	struct wish wish = { buf, len, tag, ignore, status, peer };
	struct shunt_req *req = NULL;
	int ret = shunt_check_buffer(buf, len) ?: shunt_team_enter(team, peer, true);

	if (ret)
		return ret;
	ret = shunt_req_admit(team->ctx, result);
	if (!ret && (peer == SHUNT_ANY_PEER || !receive_direct(team, wish, !result)))
		ret = shunt_start_recv(team, SHUNT_LANE_USER, buf, len, peer, tag, ignore, status,
				       &req);
	return shunt_leave(team->ctx, ret ?: shunt_req_conclude(team->ctx, req, result));
}

/* The same for a message that fits its slot. It calls nothing. */
static always_inline bool receive_tiny(struct shunt_team *team, struct wish wish, bool blocking)
{
	struct shunt_peer *peer = team->ctx->peers[team->members[wish.rank].rank];
	const struct shunt_slot *slot;

	if (unlikely(!peer || !peer->open_link || shunt_link_wants_room(peer->open_link) ||
		     shunt_credit_due(peer, shunt_class(SHUNT_LANE_USER))))
		return false;
	slot = next_wished(team, peer, wish, blocking);
	return likely(slot) && take_slot(peer, slot, wish, SHUNT_COPY_SHORT_MAX);
}

int shunt_recv(struct shunt_team *team, void *buf, size_t len, int peer, uint64_t tag,
	       uint64_t ignore, struct shunt_status *status, struct shunt_req **req)
{
	if (likely(len <= SHUNT_COPY_SHORT_MAX && shunt_team_enter_fast(team, buf, peer))) {
		struct wish wish = { buf, len, tag, ignore, status, peer };
		struct shunt *ctx = team->ctx;
		bool received = shunt_req_has_room(ctx, req) && receive_tiny(team, wish, !req);

		shunt_leave_fast(ctx);
		if (likely(received))
			return shunt_req_conclude(ctx, NULL, req);
	}
	return receive_any(team, buf, len, peer, tag, ignore, status, req);
}
