// SPDX-License-Identifier: MIT
/*
 * The origin's side of one-sided operations. Memory that this rank maps is
 * simply loaded and stored; registered memory is reached by RDMA; the rest, and
 * every remote atomic, by packets that the target's CPU executes.
 */
#include "core/window.h"

/* A put is copied, and so done at once, only while less than this waits to reach the peer. */
#define QUEUED_MAX MIB
/* Likewise while the target may be holding fewer than this, for one that a slow rail delays. */
#define UNLANDED_MAX 16384
/* Up to here a packet arrives sooner than RDMA completes. */
#define PACKET_PUT_MAX KIB

/* Checks the arguments, enters the context and finds a live peer. */
static always_inline int begin(struct shunt_window *window, const void *buf, size_t len, int rank,
			       size_t offset, struct shunt_req **result, struct shunt_peer **peer)
{
	int ret = window ? shunt_check_buffer(buf, len) : shunt_fail_null("the window");
	uint64_t size;

	ret = ret ?: shunt_team_enter(window->team, rank, false);
	if (ret)
		return ret;
	size = window->exposures[rank].len;
	*peer = shunt_team_peer(window->team, rank);
	if (unlikely(offset > size || len > size - offset))
		ret = shunt_fail(
			-ERANGE,
			"%zu bytes at offset %zu lie outside rank %d's window of %zu bytes", len,
			offset, rank, (size_t)size);
	else if (unlikely(!*peer || (*peer)->error))
		ret = *peer ? shunt_peer_error(*peer) : -EIO;
	else
		ret = shunt_req_admit(window->team->ctx, result);
	return ret ? shunt_leave(window->team->ctx, ret) : 0;
}

static int end(struct shunt *ctx, struct shunt_req *req, struct shunt_req **result)
{
	return shunt_leave(ctx, shunt_req_conclude(ctx, req, result));
}

static struct shunt_req *new_access(struct shunt_window *window, enum shunt_req_kind kind,
				    struct shunt_peer *peer, int rank, const void *buf, size_t len,
				    size_t offset)
{
	struct shunt_req *req = shunt_req_new(peer->ctx, kind, peer, &window->users);

	if (req) {
		req->buf = (char *)buf;
		req->len = len;
		req->remote = window->exposures[rank].id;
		req->offset = offset;
	}
	return req;
}

static bool try_rdma(struct shunt_req *req, const struct shunt_exposure *exposure)
{
	return exposure->keys.rails && req->len &&
	       shunt_transfer_whole(req, exposure->address + req->offset, &exposure->keys);
}

static bool is_backed_up(const struct shunt_peer *peer)
{
	return peer->queued >= QUEUED_MAX ||
	       (peer->striped && peer->puts_sent - peer->puts_landed >= UNLANDED_MAX);
}

void shunt_window_touch(struct shunt_window *window, int rank)
{
	if (!window->targets[rank].touched)
		window->touched[window->touched_count++] = rank;
	window->targets[rank].touched = true;
}

static void post_notify(struct shunt_peer *peer, uint32_t window, uint32_t slot, uint64_t value,
			unsigned int flags)
{
	struct shunt_header header = {
		.type = SHUNT_PACKET_NOTIFY, .id = window, .rank = slot, .tag = value
	};

	shunt_post(peer, header, NULL, flags);
	peer->puts_sent++;
}

void shunt_put_conclude(struct shunt_req *req)
{
	struct shunt_peer *peer = req->peer;
	/* On a network, packets refer to the source until the peer has answered. */
	bool ask = req->access.confirm || (req->len && !req->rdma.direct && !peer->link) ||
		   (req->access.flush && peer->puts_landed != peer->puts_sent);

	/* Holds back the caller, or notifications for a target that takes none would pile up. */
	ask |= req->access.value && is_backed_up(peer);
	if (req->access.value)
		post_notify(peer, req->remote, req->access.slot, req->access.value,
			    ask ? SHUNT_SEND_MORE : 0);
	if (!ask) {
		shunt_req_finish(req, 0);
		return;
	}
	req->state = SHUNT_REQ_REPLY;
	shunt_post(peer,
		   (struct shunt_header){
			   .type = SHUNT_PACKET_FLUSH, .rank = req->id, .tag = peer->puts_sent },
		   NULL, 0);
}

/* Whether a put can leave as one copied packet, with its notification right behind. */
static bool fits_packet(const struct shunt_peer *peer, size_t len, bool notify)
{
	return len <= (peer->keyed_rails ? PACKET_PUT_MAX : shunt_fragment_size(peer, 0)) &&
	       !is_backed_up(peer) &&
	       (!notify || (list_empty(&peer->transfers) && list_empty(&peer->streams)));
}

static void put_packet(struct shunt_peer *peer, struct shunt_header header, const void *src,
		       unsigned int slot, uint64_t value, bool in_burst)
{
	unsigned int flags = in_burst ? shunt_burst_flag(peer) : 0;

	if (header.len) {
		shunt_post(peer, header, src, value ? SHUNT_SEND_MORE : flags);
		peer->ctx->stats.bytes_copied += header.len;
		peer->puts_sent++;
	}
	if (value)
		post_notify(peer, header.id, slot, value, flags);
	if (in_burst && !flags)
		shunt_burst_begin(peer);
}

static void put_mapped(const struct shunt_target *target, struct shunt_peer *peer, const void *src,
		       size_t len, size_t offset, unsigned int slot, uint64_t value)
{
	struct shunt *ctx = peer->ctx;

	/* Only this rank's own window can overlap the source. */
	if (peer->rank != ctx->host.rank)
		shunt_copy_across(&peer->copier, target->memory + offset, src, len);
	else if (len)
		memmove(target->memory + offset, src, len);
	ctx->stats.bytes_direct += len;
	if (!value)
		return;
	/* Pairs with the acquire in take_notification(). */
	atomic_store_explicit(&target->notifications[slot], value, memory_order_release);
	if (peer->rank != ctx->host.rank) {
		shunt_link_signal(peer->link);
	} else {
		ctx->moves++;
		shunt_announce(ctx);
	}
}

static always_inline int put(struct shunt_window *window, const void *src, size_t len, int rank,
			     size_t offset, unsigned int slot, uint64_t value,
			     struct shunt_req **result)
{
	const struct shunt_exposure *exposure;
	struct shunt_req *req = NULL;
	struct shunt_peer *peer;
	int ret = begin(window, src, len, rank, offset, result, &peer);

	if (ret)
		return ret;
	exposure = &window->exposures[rank];
	if (unlikely(value && slot >= exposure->notifications))
		return shunt_leave(peer->ctx,
				   shunt_fail(-ERANGE, "slot %u is past rank %d's %u notifications",
					      slot, rank, exposure->notifications));
	if (window->targets[rank].memory) {
		put_mapped(&window->targets[rank], peer, src, len, offset, slot, value);
		return end(peer->ctx, NULL, result);
	}
	shunt_window_touch(window, rank);
	if (fits_packet(peer, len, value)) {
		put_packet(peer,
			   (struct shunt_header){ .type = SHUNT_PACKET_PUT,
						  .len = (uint32_t)len,
						  .id = exposure->id,
						  .tag = offset },
			   src, slot, value, result);
		return end(peer->ctx, NULL, result);
	}
	req = new_access(window, SHUNT_REQ_PUT, peer, rank, src, len, offset);
	if (!req)
		return shunt_leave(peer->ctx, -ENOMEM);
	req->access.slot = slot;
	req->access.value = value;
	if (!try_rdma(req, exposure))
		shunt_transfer_fence(req);
	shunt_peer_pump(peer);
	return end(peer->ctx, req, result);
}

int shunt_put(struct shunt_window *window, const void *src, size_t len, int peer, size_t offset,
	      struct shunt_req **req)
{
	return put(window, src, len, peer, offset, 0, 0, req);
}

int shunt_put_notify(struct shunt_window *window, const void *src, size_t len, int peer,
		     size_t offset, unsigned int slot, uint64_t value, struct shunt_req **req)
{
	if (!value)
		return shunt_fail(-EINVAL, "a notification's value cannot be 0, which means unset");
	return put(window, src, len, peer, offset, slot, value, req);
}

void shunt_get_ask(struct shunt_req *req)
{
	uint64_t len = req->len;

	req->state = SHUNT_REQ_FILL;
	shunt_post(req->peer,
		   (struct shunt_header){ .type = SHUNT_PACKET_GET,
					  .len = sizeof(len),
					  .id = req->remote,
					  .rank = req->id,
					  .tag = req->offset },
		   &len, 0);
}

int shunt_get(struct shunt_window *window, void *dst, size_t len, int peer, size_t offset,
	      struct shunt_req **req)
{
	struct shunt_peer *target;
	struct shunt_req *request;
	int ret = begin(window, dst, len, peer, offset, req, &target);

	if (ret)
		return ret;
	if (!len)
		return end(target->ctx, NULL, req);
	if (window->targets[peer].memory) {
		memmove(dst, window->targets[peer].memory + offset, len);
		target->ctx->stats.bytes_direct += len;
		return end(target->ctx, NULL, req);
	}
	request = new_access(window, SHUNT_REQ_GET, target, peer, dst, len, offset);
	if (!request)
		return shunt_leave(target->ctx, -ENOMEM);
	if (!try_rdma(request, &window->exposures[peer]))
		shunt_get_ask(request);
	return end(target->ctx, request, req);
}

static int run_atomic(struct shunt_window *window, enum shunt_packet_type type,
		      const uint64_t *operands, int rank, size_t offset, uint64_t *old,
		      struct shunt_req **result)
{
	struct shunt_header header = { .type = type, .len = sizeof(*operands), .tag = offset };
	struct shunt_peer *peer;
	struct shunt_req *req;
	int ret = begin(window, operands, sizeof(*operands), rank, offset, result, &peer);

	if (ret)
		return ret;
	if ((window->exposures[rank].address + offset) % sizeof(*operands))
		return shunt_leave(
			peer->ctx,
			shunt_fail(-EINVAL,
				   "offset %zu in rank %d's window is not aligned to 8 bytes",
				   offset, rank));
	if (window->targets[rank].memory) {
		uint64_t value =
			shunt_atomic_apply(window->targets[rank].memory + offset, type, operands);

		if (old)
			*old = value;
		return end(peer->ctx, NULL, result);
	}
	req = new_access(window, SHUNT_REQ_ATOMIC, peer, rank, NULL, 0, offset);
	if (!req)
		return shunt_leave(peer->ctx, -ENOMEM);
	req->access.old = old;
	req->state = SHUNT_REQ_REPLY;
	header.id = req->remote;
	header.rank = req->id;
	if (type == SHUNT_PACKET_COMPARE_SWAP)
		header.len *= 2;
	shunt_post(peer, header, operands, 0);
	return end(peer->ctx, req, result);
}

int shunt_fetch_add(struct shunt_window *window, uint64_t add, int peer, size_t offset,
		    uint64_t *old, struct shunt_req **req)
{
	return run_atomic(window, SHUNT_PACKET_FETCH_ADD, (uint64_t[2]){ add }, peer, offset, old,
			  req);
}

int shunt_compare_swap(struct shunt_window *window, uint64_t expected, uint64_t desired, int peer,
		       size_t offset, uint64_t *old, struct shunt_req **req)
{
	return run_atomic(window, SHUNT_PACKET_COMPARE_SWAP, (uint64_t[2]){ expected, desired },
			  peer, offset, old, req);
}

static struct shunt_req *start_flush(struct shunt_window *window, int rank, bool confirm,
				     struct shunt_req *parent)
{
	struct shunt_peer *peer = shunt_team_peer(window->team, rank);
	struct shunt_req *req = shunt_req_new(peer->ctx, SHUNT_REQ_PUT, peer, &window->users);

	if (!req)
		return NULL;
	req->access.flush = true;
	req->access.confirm = confirm;
	req->parent = parent;
	if (parent)
		parent->children++;
	if (peer->error)
		shunt_req_finish(req, shunt_peer_error(peer));
	else
		shunt_transfer_fence(req);
	return req;
}

int shunt_flush_touched(struct shunt_window *window, bool confirm, struct shunt_req **result)
{
	struct shunt_req *group = shunt_req_new(window->team->ctx, SHUNT_REQ_GROUP, NULL, NULL);
	int ret = 0;

	if (!group)
		return -ENOMEM;
	/* One count is ours, so that it cannot finish before all have started. */
	group->children = 1;
	for (int i = 0; i < window->touched_count && !ret; i++)
		ret = start_flush(window, window->touched[i], confirm, group) ? 0 : -ENOMEM;
	shunt_req_child_done(group, ret);
	*result = group;
	return 0;
}

int shunt_flush(struct shunt_window *window, int peer, struct shunt_req **req)
{
	struct shunt_req *request = NULL;
	struct shunt_peer *target;
	int ret = begin(window, NULL, 0,
			peer == SHUNT_ALL_PEERS && window ? window->team->rank : peer, 0, req,
			&target);

	if (ret)
		return ret;
	/* Stores to mapped memory have landed once they are visible. */
	atomic_thread_fence(memory_order_seq_cst);
	if (peer == SHUNT_ALL_PEERS) {
		ret = window->touched_count ? shunt_flush_touched(window, false, &request) : 0;
	} else if (window->targets[peer].touched) {
		request = start_flush(window, peer, false, NULL);
		ret = request ? 0 : -ENOMEM;
	}
	return ret ? shunt_leave(target->ctx, ret) : end(target->ctx, request, req);
}
