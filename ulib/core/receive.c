// SPDX-License-Identifier: MIT
/* The receiver's side of a message: receives, probes, and the packets that bring messages. */
#include "core/message.h"
#include "core/region.h"

/* Looks at a ring before a blocking receive takes the general way: a few microseconds. */
#define RING_SPINS 256
/* From here up, two cores that copy half each beat one. */
#define SHARE_MIN (32 * KIB)

static struct shunt_envelope envelope_in(const struct shunt_header *header)
{
	return (struct shunt_envelope){ header->tag, header->id, (int)(header->rank & INT32_MAX) };
}

static void reply(struct shunt_peer *peer, uint32_t request, uint16_t flags)
{
	shunt_post(
		peer,
		(struct shunt_header){ .type = SHUNT_PACKET_REPLY, .flags = flags, .id = request },
		NULL, 0);
}

static int truncated(const struct shunt_peer *peer, size_t sent, size_t room)
{
	return shunt_fail(
		-EMSGSIZE,
		"a message of %zu bytes from rank %d on %s was truncated to the buffer's %zu", sent,
		peer->rank, peer->host_name, room);
}

static void describe(struct shunt_status *status, struct shunt_envelope envelope, size_t len)
{
	if (status)
		*status = (struct shunt_status){ envelope.tag, len, envelope.rank };
}

/* Gives a receive its message, whose data is still to be moved. */
static void bind(struct shunt_req *req, struct shunt_peer *peer, struct shunt_envelope envelope,
		 size_t sent)
{
	if (req->state == SHUNT_REQ_POSTED)
		shunt_match_unpost(req);
	req->state = SHUNT_REQ_FILL;
	req->peer = peer;
	req->message.sent = sent;
	req->len = MIN(req->len, sent);
	describe(req->message.status, envelope, sent);
}

void shunt_recv_finish(struct shunt_req *req)
{
	if (req->message.offered)
		reply(req->peer, req->remote, 0);
	shunt_req_finish(req, unlikely(req->message.sent > req->len)
				      ? truncated(req->peer, req->message.sent, req->len)
				      : 0);
}

void shunt_recv_ask(struct shunt_req *req, size_t offset)
{
	struct shunt_extent extent = { .len = req->len - offset, .request = req->id };

	if (req->peer->link)
		extent.address =
			shunt_heap_offset(&req->ctx->shm->heap, req->buf + offset, extent.len);
	req->state = SHUNT_REQ_FILL;
	shunt_post(req->peer,
		   (struct shunt_header){ .type = SHUNT_PACKET_ACCEPT,
					  .flags = extent.address ? SHUNT_EXTENT_MAPPED : 0,
					  .len = sizeof(extent),
					  .id = req->remote,
					  .tag = offset },
		   &extent, 0);
}

/* Copies out of the sender's heap, leaving half to a sender that has nothing better to do. */
static void fetch_mapped(struct shunt_req *req, const char *source, bool sender_waits)
{
	struct shunt *ctx = req->ctx;
	size_t share = req->len;

	if (sender_waits && share >= SHARE_MIN && !ctx->crowded &&
	    shunt_heap_offset(&ctx->shm->heap, req->buf, req->len)) {
		share = roundup(share / 2, CACHE_LINE);
		shunt_recv_ask(req, share);
	}
	shunt_copy_long(req->buf, source, share);
	ctx->stats.bytes_direct += share;
	req->moved = share;
	if (share == req->len)
		shunt_recv_finish(req);
}

static void take_offer(struct shunt_req *req, const struct shunt_extent *extent, unsigned int flags)
{
	const char *source = flags & SHUNT_EXTENT_MAPPED
				     ? shunt_peer_map(req->peer, extent->address, req->len)
				     : NULL;

	req->remote = extent->request;
	req->message.offered = true;
	if (req->peer->error)
		shunt_req_finish(req, shunt_peer_error(req->peer));
	else if (!req->len)
		shunt_recv_finish(req);
	else if (source)
		fetch_mapped(req, source, flags & SHUNT_EXTENT_WAITING);
	else if (!(flags & SHUNT_EXTENT_KEYED) ||
		 !shunt_bulk_transfer(req, extent->address, extent->key, (int)extent->rail))
		shunt_recv_ask(req, 0);
}

/* Takes in the next bytes of a pushed message. `moved` also counts those that do not fit. */
static void take_pushed(struct shunt_req *req, const void *data, size_t len)
{
	if (req->moved < req->len && data != req->buf + req->moved)
		shunt_copy(req->buf + req->moved, data, MIN(len, req->len - req->moved));
	req->moved += len;
	if (req->moved < req->message.sent) {
		req->peer->pushed_req = req;
		return;
	}
	if (req->peer->pushed_req == req)
		req->peer->pushed_req = NULL;
	shunt_recv_finish(req);
}

static void keep_pushed(struct shunt_message *message, const void *data, uint32_t len)
{
	shunt_copy(message->data + message->arrived, data, len);
	message->arrived += len;
	message->peer->pushed_message = message->arrived < message->extent.len ? message : NULL;
}

void shunt_on_send(struct shunt_peer *peer, const struct shunt_header *header, const void *payload)
{
	size_t len = header->len + (size_t)header->flags * SHUNT_PUSH_UNIT;
	struct shunt_envelope envelope = envelope_in(header);
	struct shunt_req *req = shunt_match_request(peer->ctx, envelope);
	struct shunt_message *message;

	if (unlikely(peer->pushed_req || peer->pushed_message)) {
		shunt_peer_misbehaved(peer, header);
	} else if (req) {
		bind(req, peer, envelope, len);
		take_pushed(req, payload, header->len);
		shunt_credit_return(peer, shunt_class(header->id), len);
	} else {
		message = shunt_match_keep(peer, envelope, &(struct shunt_extent){ .len = len },
					   SHUNT_EXTENT_PUSHED);
		if (message)
			keep_pushed(message, payload, header->len);
	}
}

void shunt_on_offer(struct shunt_peer *peer, const struct shunt_header *header, const void *payload)
{
	struct shunt_envelope envelope = envelope_in(header);
	struct shunt_req *req = shunt_match_request(peer->ctx, envelope);
	struct shunt_extent extent;

	memcpy(&extent, payload, sizeof(extent));
	if (req) {
		bind(req, peer, envelope, extent.len);
		take_offer(req, &extent, header->flags);
	} else {
		shunt_match_keep(peer, envelope, &extent, header->flags);
	}
}

void *shunt_push_place(struct shunt_peer *peer, const struct shunt_header *header)
{
	struct shunt_req *req = peer->pushed_req;

	return req && req->moved + header->len <= req->len ? req->buf + req->moved : NULL;
}

/* With neither a receive nor a kept message, its team has been freed. */
void shunt_on_push(struct shunt_peer *peer, const struct shunt_header *header, const void *payload)
{
	struct shunt_message *message = peer->pushed_message;
	struct shunt_req *req = peer->pushed_req;

	if (req && header->len <= req->message.sent - req->moved) {
		take_pushed(req, payload, header->len);
	} else if (message && header->len <= message->extent.len - message->arrived) {
		keep_pushed(message, payload, header->len);
	} else if (req || message) {
		shunt_peer_misbehaved(peer, header);
	}
}

void shunt_on_retract(struct shunt_peer *peer, const struct shunt_header *header,
		      const void *payload)
{
	struct shunt_message *message;
	struct shunt_extent extent;

	memcpy(&extent, payload, sizeof(extent));
	message = shunt_match_offer(peer->ctx, envelope_in(header), extent.request);
	if (message)
		shunt_match_discard(message);
}

void shunt_match_discard(struct shunt_message *message)
{
	if (!(message->flags & SHUNT_EXTENT_PUSHED))
		reply(message->peer, message->extent.request, SHUNT_REPLY_RETRACTED);
	shunt_match_drop(message);
}

/* Moves a kept message into a new receive. */
static void take_kept(struct shunt_req *req, struct shunt_message *message)
{
	bind(req, message->peer, message->envelope, message->extent.len);
	if (!(message->flags & SHUNT_EXTENT_PUSHED))
		take_offer(req, &message->extent, message->flags);
	else
		take_pushed(req, message->data, message->arrived);
	shunt_match_drop(message);
}

/* The peer to be awaited, connected so that its death is noticed. Fails if the wait is hopeless. */
static int find_source(struct shunt_team *team, int rank, struct shunt_peer **peer)
{
	*peer = rank == SHUNT_ANY_PEER ? team->dead : shunt_team_peer(team, rank);
	if (unlikely(!*peer))
		return rank == SHUNT_ANY_PEER ? 0 : -EIO;
	return unlikely((*peer)->error) ? shunt_peer_error(*peer) : 0;
}

int shunt_start_recv(struct shunt_team *team, enum shunt_lane lane, void *buf, size_t len, int rank,
		     uint64_t tag, uint64_t ignore, struct shunt_status *status,
		     struct shunt_req **result)
{
	struct shunt *ctx = team->ctx;
	struct shunt_envelope envelope = { tag, shunt_channel(team->id, lane), rank };
	struct shunt_message *message =
		ctx->matcher.unexpected ? shunt_match_message(ctx, envelope, ignore) : NULL;
	struct shunt_peer *peer = NULL;
	struct shunt_req *req;
	int ret = message ? 0 : find_source(team, rank, &peer);

	*result = NULL;
	if (ret)
		return ret;
	req = shunt_req_new(ctx, SHUNT_REQ_RECV, peer, &team->users);
	if (!req)
		return -ENOMEM;
	req->buf = buf;
	req->len = len;
	req->message.team = team;
	req->message.status = status;
	req->message.tag = tag;
	req->message.ignore = ignore;
	req->message.channel = envelope.channel;
	req->message.rank = rank;
	if (message)
		take_kept(req, message);
	else
		shunt_match_post(req);
	*result = req;
	return 0;
}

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
 * The next packet from a local peer, if it comes within `spins` looks, starts a
 * message that is wished for, and no other receive or message has a prior claim.
 */
static always_inline const struct shunt_slot *
next_wished(struct shunt_team *team, struct shunt_peer *peer, struct wish wish, bool blocking)
{
	struct shunt *ctx = team->ctx;
	uint32_t channel = shunt_channel(team->id, SHUNT_LANE_USER);
	bool spin = blocking && !(ctx->crowded | ctx->held) && !ctx->requests.pending;
	const struct shunt_slot *slot;

	if (unlikely(!peer || !peer->open_link || ctx->matcher.posted ||
		     !list_empty(&ctx->matcher.arrivals[shunt_class(channel)])))
		return NULL;
	slot = shunt_ring_await(&peer->open_link->in, spin ? RING_SPINS : 0, wish.len);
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
	describe(wish.status, (struct shunt_envelope){ .tag = slot->header.tag, .rank = wish.rank },
		 sent);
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
	    extent.len > MIN(wish.len, SHARE_MIN - 1))
		return false;
	source = shunt_peer_map(peer, extent.address, extent.len);
	if (!source)
		return false;
	memcpy(wish.buf, source, extent.len);
	describe(wish.status, (struct shunt_envelope){ .tag = slot->header.tag, .rank = wish.rank },
		 extent.len);
	shunt_ring_consume(&peer->open_link->in, sizeof(extent));
	reply(peer, extent.request, 0);
	peer->ctx->stats.bytes_direct += extent.len;
	return true;
}

/* Receives without a request, if the message is next in a local peer's ring. */
static bool receive_direct(struct shunt_team *team, struct wish wish, bool blocking)
{
	struct shunt *ctx = team->ctx;
	struct shunt_peer *peer = ctx->peers[team->members[wish.rank].rank];
	const struct shunt_slot *slot;

	/* Serving the earlier receives now may clear the way for this one and the next. */
	if (peer && peer->open_link && ctx->matcher.posted &&
	    shunt_ring_peek(&peer->open_link->in) && !shunt_has_listeners(ctx))
		shunt_link_read(peer->open_link, ctx->matcher.posted);
	slot = next_wished(team, peer, wish, blocking);
	if (!slot)
		return false;
	if (!take_slot(peer, slot, wish, SHUNT_RING_PACKET_MAX))
		return take_mapped_slot(peer, slot, wish);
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

	if (unlikely(!peer || shunt_credit_due(peer, shunt_class(SHUNT_LANE_USER))))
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

static int probe(struct shunt_team *team, struct shunt_envelope envelope, uint64_t ignore,
		 struct shunt_status *status, int timeout_ms)
{
	struct shunt_waiter waiter = { .timeout_ms = timeout_ms };
	struct shunt_message *message;
	struct shunt_peer *peer;

	while (!(message = shunt_match_message(team->ctx, envelope, ignore))) {
		int ret = find_source(team, envelope.rank, &peer);

		if (ret)
			return ret;
		if (!shunt_wait_step(team->ctx, &waiter))
			return shunt_time_out(timeout_ms, peer, "to send a message");
	}
	describe(status, message->envelope, message->extent.len);
	return 0;
}

int shunt_probe(struct shunt_team *team, int peer, uint64_t tag, uint64_t ignore,
		struct shunt_status *status, int timeout_ms)
{
	struct shunt_envelope envelope = { .tag = tag, .rank = peer };
	int ret = shunt_check_timeout(timeout_ms) ?: shunt_team_enter(team, peer, true);

	if (ret)
		return ret;
	envelope.channel = shunt_channel(team->id, SHUNT_LANE_USER);
	team->users++;
	ret = probe(team, envelope, ignore, status, timeout_ms);
	team->users--;
	return shunt_leave(team->ctx, ret);
}
