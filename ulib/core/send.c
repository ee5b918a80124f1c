// SPDX-License-Identifier: MIT
/*
 * The sender's side of a message. A short one is a single packet. A longer one
 * is pushed in several while the receiver's credit lasts. Otherwise only an
 * offer travels, and the receiver fetches the data or asks for it.
 */
#include "core/message.h"

/* From here up, one copy out of the heap beats two through the ring. */
#define MAPPED_MIN (4 * KIB)
/*
 * With no CPU idle, keeping a copy of a collective's longer network message costs
 * more than a handshake; sooner if other transfers are under way to hide that.
 */
#define CROWDED_KEEP_MAX (384 * KIB)
/* A pushed message is divided all at once, by rates that may be out of date. */
#define STRIPED_PUSH_MAX (256 * KIB)
/* Behind others, the parts of a longer one would overtake its start, and be copied again. */
#define STRIPED_QUEUE_MAX (64 * KIB)

/* The longest message that may be sent ahead of its receive. */
static size_t eager_limit(const struct shunt_peer *peer)
{
	uint64_t limit = peer->ctx->settings.eager_limit;

	if (limit == SHUNT_AUTO)
		limit = MIN(peer->rail->eager_max, peer->striped ? STRIPED_PUSH_MAX : SIZE_MAX);
	return MIN(limit, peer->ctx->credit / 4);
}

size_t shunt_short_limit(const struct shunt_peer *peer)
{
	return MIN(peer->link ? MAPPED_MIN : shunt_fragment_size(peer, 0), eager_limit(peer));
}

void shunt_credit_send(struct shunt_peer *peer, unsigned int class)
{
	struct shunt_header header = { .type = SHUNT_PACKET_CREDIT,
				       .id = class,
				       .tag = peer->owed[class] };

	peer->owed[class] = 0;
	shunt_post(peer, header, NULL, peer->ctx->helper.running ? SHUNT_SEND_MORE : 0);
}

void shunt_on_credit(struct shunt_peer *peer, const struct shunt_header *header,
		     const void *payload)
{
	if (header->id >= SHUNT_CLASSES || header->tag > SHUNT_CREDIT_MAX)
		shunt_peer_misbehaved(peer, header);
	else
		peer->credit[header->id] += (uint32_t)header->tag;
}

static always_inline struct shunt_header address(const struct shunt_team *team, int rank,
						 enum shunt_lane lane, uint64_t tag,
						 enum shunt_packet_type type, size_t len)
{
	return (struct shunt_header){ .type = type,
				      .len = (uint32_t)len,
				      .id = shunt_channel(team->members[rank].id, lane),
				      .rank = (uint32_t)team->rank,
				      .tag = tag };
}

static always_inline bool has_credit(const struct shunt_peer *peer, enum shunt_lane lane,
				     size_t len)
{
	return peer->credit[shunt_class(lane)] >= len + SHUNT_MESSAGE_COST;
}

static always_inline void count_eager(struct shunt_peer *peer, enum shunt_lane lane, size_t len)
{
	struct shunt_stats *stats = &peer->ctx->stats;

	peer->credit[shunt_class(lane)] -= (uint32_t)len + SHUNT_MESSAGE_COST;
	stats->messages_sent++;
	stats->bytes_sent += len;
	stats->bytes_copied += len;
}

/* Says in `offer` how the receiver can reach the data by itself, and returns the flags for it. */
static uint16_t expose(struct shunt_req *req, struct shunt_keyed_extent *offer)
{
	if (req->peer->link) {
		offer->extent.address = shunt_heap_offset(&req->ctx->shm->heap, req->buf, req->len);
		return offer->extent.address ? SHUNT_EXTENT_MAPPED : 0;
	}
	if (!shunt_keys_acquire(req, 0, req->len, SHUNT_ACCESS_REMOTE_READ, NULL, false))
		return 0;
	offer->extent.address = (uintptr_t)req->buf;
	offer->keys = shunt_keys_of(&req->pins);
	return SHUNT_EXTENT_KEYED;
}

static void offer(struct shunt_req *req, struct shunt_header header, bool waiting)
{
	struct shunt_stats *stats = &req->ctx->stats;
	struct shunt_keyed_extent offer;

	offer.extent = (struct shunt_extent){ .len = req->len, .request = req->id };
	header.flags = expose(req, &offer) | (waiting ? SHUNT_EXTENT_WAITING : 0);
	header.len = shunt_extent_len(header.flags);
	req->state = SHUNT_REQ_REPLY;
	req->message.offered = true;
	shunt_post(req->peer, header, &offer, 0);
	stats->messages_sent++;
	stats->bytes_sent += req->len;
	stats->rendezvous++;
}

static bool goes_ahead(struct shunt_peer *peer, enum shunt_lane lane, const void *buf, size_t len)
{
	struct shunt *ctx = peer->ctx;

	if (len > eager_limit(peer) || !has_credit(peer, lane, len))
		return false;
	if (ctx->settings.eager_limit != SHUNT_AUTO)
		return true;
	if (peer->striped && MIN(len, peer->queued) > STRIPED_QUEUE_MAX)
		return false;
	if (!peer->link)
		return lane != SHUNT_LANE_COLLECTIVE || !ctx->crowded ||
		       len * MIN(ctx->requests.pending + 1, 3) <= CROWDED_KEEP_MAX;
	return len < MAPPED_MIN || ctx->crowded || !shunt_heap_offset(&ctx->shm->heap, buf, len);
}

static noinline int send_long(struct shunt_team *team, enum shunt_lane lane, const void *buf,
			      size_t len, int rank, uint64_t tag, struct shunt_manner manner,
			      struct shunt_req **result)
{
	struct shunt_peer *peer = shunt_team_peer(team, rank);
	struct shunt_header header = address(team, rank, lane, tag, SHUNT_PACKET_OFFER, 0);
	struct shunt_req *req;

	if (!peer)
		return -EIO;
	if (peer->error)
		return shunt_peer_error(peer);
	if (goes_ahead(peer, lane, buf, len)) {
		bool in_burst = lane == SHUNT_LANE_USER && !manner.waiting && !peer->link;
		unsigned int flags = in_burst ? shunt_burst_flag(peer) : 0;

		count_eager(peer, lane, len);
		shunt_push(peer, address(team, rank, lane, tag, SHUNT_PACKET_SEND, 0), buf, len,
			   flags, manner);
		if (in_burst && !flags)
			shunt_burst_begin(peer);
		return peer->error ? shunt_peer_error(peer) : 0;
	}
	req = shunt_req_new(team->ctx, SHUNT_REQ_SEND, peer, &team->users);
	if (!req)
		return -ENOMEM;
	req->buf = (char *)buf;
	req->len = len;
	req->message.channel = header.id;
	req->message.rank = team->rank;
	req->message.tag = tag;
	offer(req, header, manner.waiting);
	*result = req;
	return 0;
}

/* NULL for a member that is not in use. */
static always_inline struct shunt_peer *known_peer(const struct shunt_team *team, int rank)
{
	return team->ctx->peers[team->members[rank].rank];
}

static always_inline bool is_short(const struct shunt_peer *peer, enum shunt_lane lane, size_t len)
{
	return likely(peer && len < peer->short_max && has_credit(peer, lane, len));
}

/* Sends a message that fits one packet to a peer that is in use. False if it is not one. */
static always_inline bool send_short(struct shunt_team *team, enum shunt_lane lane, const void *buf,
				     size_t len, int rank, uint64_t tag, bool in_burst)
{
	struct shunt_peer *peer = known_peer(team, rank);

	if (!is_short(peer, lane, len))
		return false;
	if (!shunt_post_direct(peer, address(team, rank, lane, tag, SHUNT_PACKET_SEND, len), buf)) {
		struct shunt_header header = address(team, rank, lane, tag, SHUNT_PACKET_SEND, len);
		unsigned int flags = in_burst ? shunt_burst_flag(peer) : 0;

		shunt_post_sequenced(peer, &header, buf, flags);
		if (in_burst && !flags)
			shunt_burst_begin(peer);
	}
	count_eager(peer, lane, len);
	return true;
}

int shunt_start_send(struct shunt_team *team, enum shunt_lane lane, const void *buf, size_t len,
		     int rank, uint64_t tag, struct shunt_manner manner, struct shunt_req **result)
{
	*result = NULL;
	if (send_short(team, lane, buf, len, rank, tag, false))
		return 0;
	return send_long(team, lane, buf, len, rank, tag, manner, result);
}

static noinline int send_any(struct shunt_team *team, const void *buf, size_t len, int peer,
			     uint64_t tag, struct shunt_req **result)
{
	struct shunt_req *req = NULL;
	int ret = shunt_check_buffer(buf, len) ?: shunt_team_enter(team, peer, false);

	if (ret)
		return ret;
	ret = shunt_req_admit(team->ctx, result);
	if (!ret && !send_short(team, SHUNT_LANE_USER, buf, len, peer, tag, result))
		ret = send_long(team, SHUNT_LANE_USER, buf, len, peer, tag,
				(struct shunt_manner){ .waiting = !result }, &req);
	return shunt_leave(team->ctx, ret ?: shunt_req_conclude(team->ctx, req, result));
}

/* Puts a message of one slot into the ring of a peer that is awake. It calls nothing. */
static always_inline bool send_tiny(struct shunt_team *team, struct shunt_peer *peer,
				    const void *buf, size_t len, int rank, uint64_t tag)
{
	struct shunt_link *link = peer->open_link;

	if (unlikely(!link || shunt_link_asleep(link) ||
		     !shunt_ring_write(
			     &link->out,
			     address(team, rank, SHUNT_LANE_USER, tag, SHUNT_PACKET_SEND, len),
			     buf)))
		return false;
	count_eager(peer, SHUNT_LANE_USER, len);
	return true;
}

/* Ends a blocking send of a short message whose peer has no open ring, and leaves the context. */
static noinline int send_sequenced(struct shunt_team *team, const void *buf, size_t len, int rank,
				   uint64_t tag, struct shunt_peer *peer)
{
	struct shunt_header header =
		address(team, rank, SHUNT_LANE_USER, tag, SHUNT_PACKET_SEND, len);

	shunt_post_sequenced(peer, &header, buf, 0);
	count_eager(peer, SHUNT_LANE_USER, len);
	shunt_leave_fast(peer->ctx);
	return 0;
}

int shunt_send(struct shunt_team *team, const void *buf, size_t len, int peer, uint64_t tag,
	       struct shunt_req **req)
{
	if (likely(len <= SHUNT_COPY_SHORT_MAX && shunt_team_enter_fast(team, buf, peer))) {
		struct shunt *ctx = team->ctx;
		struct shunt_peer *to = known_peer(team, peer);
		bool sent = false;

		if (is_short(to, SHUNT_LANE_USER, len)) {
			if (unlikely(!to->open_link) && !req)
				return send_sequenced(team, buf, len, peer, tag, to);
			sent = shunt_req_has_room(ctx, req) &&
			       send_tiny(team, to, buf, len, peer, tag);
		}
		shunt_leave_fast(ctx);
		if (likely(sent))
			return shunt_req_conclude(ctx, NULL, req);
	}
	return send_any(team, buf, len, peer, tag, req);
}

struct shunt_req *shunt_send_asked(struct shunt_peer *peer, const struct shunt_header *header,
				   const void *payload, struct shunt_extent *extent)
{
	struct shunt_req *req = shunt_req_find(peer, header->id, SHUNT_REQ_REPLY);

	memcpy(extent, payload, sizeof(*extent));
	if (!req || req->kind != SHUNT_REQ_SEND || header->tag > req->len ||
	    extent->len > req->len - header->tag) {
		shunt_peer_misbehaved(peer, header);
		return NULL;
	}
	req->message.offered = false;
	return req;
}

/* The receiver asks for the data from `tag` on, as packets or written into its heap. */
void shunt_on_accept(struct shunt_peer *peer, const struct shunt_header *header,
		     const void *payload)
{
	struct shunt_extent extent;
	struct shunt_req *req = shunt_send_asked(peer, header, payload, &extent);
	void *target;

	if (!req)
		return;
	target = header->flags & SHUNT_EXTENT_MAPPED
			 ? shunt_peer_map(peer, extent.address, extent.len)
			 : NULL;
	if (target) {
		shunt_copy_across(&peer->copier, target, req->buf + header->tag, extent.len);
		shunt_post(peer,
			   (struct shunt_header){ .type = SHUNT_PACKET_WRITTEN,
						  .id = extent.request,
						  .tag = extent.len },
			   NULL, 0);
		peer->ctx->stats.bytes_direct += extent.len;
		return;
	}
	req->remote = extent.request;
	req->moved = header->tag;
	req->len = header->tag + extent.len;
	shunt_bulk_stream(req);
}

void shunt_withdraw(struct shunt_req *req)
{
	if (req->state == SHUNT_REQ_POSTED) {
		shunt_req_finish(req, shunt_fail(-ECANCELED, "the receive was cancelled"));
	} else if (req->state == SHUNT_REQ_REPLY && req->kind == SHUNT_REQ_SEND &&
		   req->message.offered) {
		struct shunt_extent extent = { .request = req->id };

		req->message.offered = false;
		shunt_post(req->peer,
			   (struct shunt_header){ .type = SHUNT_PACKET_RETRACT,
						  .len = sizeof(extent),
						  .id = req->message.channel,
						  .rank = (uint32_t)req->message.rank,
						  .tag = req->message.tag },
			   &extent, 0);
	}
}

void shunt_on_reply(struct shunt_peer *peer, const struct shunt_header *header, const void *payload)
{
	bool refused = header->flags & SHUNT_REPLY_REFUSED;
	struct shunt_req *req = shunt_req_find(peer, header->id, SHUNT_REQ_REPLY)
					?: shunt_req_find(peer, header->id, SHUNT_REQ_FILL);
	int outcome = 0;

	if (!req || (req->state == SHUNT_REQ_FILL && !(refused && req->kind == SHUNT_REQ_GET))) {
		shunt_peer_misbehaved(peer, header);
		return;
	}
	if (refused)
		outcome = shunt_fail(-ESTALE, "rank %d on %s has freed the window", peer->rank,
				     peer->host_name);
	else if (req->kind == SHUNT_REQ_PUT)
		peer->puts_landed = header->tag;
	else if (req->kind == SHUNT_REQ_ATOMIC && req->access.old)
		*req->access.old = header->tag;
	else if (header->flags & SHUNT_REPLY_RETRACTED)
		outcome = shunt_fail(-ECANCELED, "the message was withdrawn, or its team freed");
	shunt_req_finish(req, outcome);
}
