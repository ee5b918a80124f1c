// SPDX-License-Identifier: MIT
/* The receiver's side of a message: receives, probes, and the packets that bring messages. */
#include "core/message.h"
#include "core/region.h"

static struct shunt_envelope envelope_in(const struct shunt_header *header)
{
	return (struct shunt_envelope){ header->tag, header->id, (int)(header->rank & INT32_MAX) };
}

static int truncated(const struct shunt_peer *peer, size_t sent, size_t room)
{
	return shunt_fail(
		-EMSGSIZE,
		"a message of %zu bytes from rank %d on %s was truncated to the buffer's %zu", sent,
		peer->rank, peer->host_name, room);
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
	shunt_describe(req->message.status, envelope, sent);
}

void shunt_recv_finish(struct shunt_req *req)
{
	if (req->message.offered)
		shunt_reply(req->peer, req->remote, 0);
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

	if (sender_waits && share >= SHUNT_SHARE_MIN && !ctx->crowded &&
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

static bool fetch_keyed(struct shunt_req *req, uint64_t address, const void *unaligned_keys)
{
	struct shunt_keys keys;

	return shunt_transfer_whole(req, address, memcpy(&keys, unaligned_keys, sizeof(keys)));
}

static void take_offer(struct shunt_req *req, const struct shunt_extent *extent, unsigned int flags,
		       const void *keys)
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
	else if (!(flags & SHUNT_EXTENT_KEYED) || !fetch_keyed(req, extent->address, keys))
		shunt_piece_want(req);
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

	peer->pushed_sequence = header->sequence;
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
	const char *keys = (const char *)payload + sizeof(struct shunt_extent);
	struct shunt_message *message;
	struct shunt_extent extent;

	memcpy(&extent, payload, sizeof(extent));
	if (req) {
		bind(req, peer, envelope, extent.len);
		take_offer(req, &extent, header->flags, keys);
		return;
	}
	message = shunt_match_keep(peer, envelope, &extent, header->flags);
	if (message)
		memcpy(message->data, keys, header->len - sizeof(extent));
}

void *shunt_push_place(struct shunt_peer *peer, const struct shunt_header *header)
{
	struct shunt_req *req = peer->pushed_req;

	if (!req || header->id != peer->pushed_sequence || header->tag < req->moved ||
	    header->tag > req->len || header->len > req->len - header->tag)
		return NULL;
	return req->buf + header->tag;
}

/* With neither a receive nor a kept message, its team has been freed. */
void shunt_on_push(struct shunt_peer *peer, const struct shunt_header *header, const void *payload)
{
	struct shunt_message *message = peer->pushed_message;
	struct shunt_req *req = peer->pushed_req;

	if (req && header->tag == req->moved && header->len <= req->message.sent - req->moved) {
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
		shunt_reply(message->peer, message->extent.request, SHUNT_REPLY_RETRACTED);
	shunt_match_drop(message);
}

/* Moves a kept message into a new receive. */
static void take_kept(struct shunt_req *req, struct shunt_message *message)
{
	bind(req, message->peer, message->envelope, message->extent.len);
	if (!(message->flags & SHUNT_EXTENT_PUSHED))
		take_offer(req, &message->extent, message->flags, message->data);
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
	shunt_describe(status, message->envelope, message->extent.len);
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
