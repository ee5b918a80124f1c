// SPDX-License-Identifier: MIT
/* The life of a request. */
#include "core/message.h"

#define SLAB 64

static struct shunt_req *request_at(struct shunt *ctx, uint32_t id)
{
	return &ctx->requests.slabs[id / SLAB][id % SLAB];
}

static int add_slab(struct shunt *ctx)
{
	struct shunt_requests *requests = &ctx->requests;
	size_t slabs = requests->count / SLAB;
	struct shunt_req *slab;

	if (powerof2(slabs)) {
		void *table = reallocarray(requests->slabs, 2 * slabs + 1, sizeof(void *));

		if (!table)
			return shunt_fail_memory();
		requests->slabs = table;
	}
	slab = calloc(SLAB, sizeof(*slab));
	if (!slab)
		return shunt_fail_memory();
	requests->slabs[slabs] = slab;
	for (size_t i = 0; i < SLAB; i++) {
		slab[i].ctx = ctx;
		slab[i].id = requests->count++;
		list_append(&requests->spare, &slab[i].link);
	}
	return 0;
}

int shunt_requests_open(struct shunt *ctx)
{
	int ret;

	list_init(&ctx->requests.spare);
	ret = add_slab(ctx);
	if (ret)
		return ret;
	ctx->requests.finished = request_at(ctx, 0);
	ctx->requests.finished->state = SHUNT_REQ_FINISHED;
	list_remove(&ctx->requests.finished->link);
	return 0;
}

void shunt_requests_close(struct shunt *ctx)
{
	for (uint32_t id = 0; id < ctx->requests.count; id++) {
		shunt_keys_release(ctx, &request_at(ctx, id)->pins);
		free(request_at(ctx, id)->error);
	}
	for (uint32_t slab = 0; slab < ctx->requests.count / SLAB; slab++)
		free(ctx->requests.slabs[slab]);
	free(ctx->requests.slabs);
}

struct shunt_req *shunt_req_new(struct shunt *ctx, enum shunt_req_kind kind,
				struct shunt_peer *peer, unsigned int *users)
{
	struct shunt_req *req;

	if (unlikely(list_empty(&ctx->requests.spare)) && add_slab(ctx))
		return NULL;
	req = container_of(ctx->requests.spare.prev, struct shunt_req, link);
	list_remove(&req->link);
	/* Field by field: for a block this size compilers pick a slow string instruction. */
	req->state = SHUNT_REQ_STARTED;
	req->kind = kind;
	req->outcome = 0;
	req->peer = peer;
	req->users = users;
	req->parent = NULL;
	req->buf = NULL;
	req->len = req->moved = req->offset = req->remote = 0;
	memset(&req->message, 0, sizeof(req->message));
	req->rdma.direct = false;
	req->rdma.left = 0;
	if (users)
		++*users;
	ctx->requests.taken++;
	ctx->requests.pending++;
	return req;
}

struct shunt_req *shunt_req_find(struct shunt_peer *peer, uint32_t id, enum shunt_req_state state)
{
	struct shunt_req *req = id < peer->ctx->requests.count ? request_at(peer->ctx, id) : NULL;

	return req && req->state == state && req->peer == peer ? req : NULL;
}

int shunt_req_reap(struct shunt_req *req)
{
	struct shunt_requests *requests = &req->ctx->requests;

	if (unlikely(req->outcome)) {
		shunt_set_error("%s", req->error ?: "out of memory");
		free(req->error);
		req->error = NULL;
	}
	req->state = SHUNT_REQ_FREE;
	list_append(&requests->spare, &req->link);
	requests->taken--;
	return req->outcome;
}

static void record_failure(struct shunt_req *req, int outcome)
{
	if (outcome && !req->outcome) {
		req->outcome = outcome;
		req->error = strdup(shunt_last_error());
	}
}

static void close_request(struct shunt_req *req, int outcome)
{
	struct shunt *ctx = req->ctx;

	if (req->state == SHUNT_REQ_POSTED)
		shunt_match_unpost(req);
	list_remove(&req->link);
	record_failure(req, outcome);
	if (req->pins.rails)
		shunt_keys_release(ctx, &req->pins);
	if (req->users)
		--*req->users;
	req->state = SHUNT_REQ_FINISHED;
	ctx->requests.pending--;
	ctx->moves++;
}

void shunt_req_child_done(struct shunt_req *group, int outcome)
{
	if (--group->children)
		record_failure(group, outcome);
	else
		close_request(group, outcome);
}

void shunt_req_finish(struct shunt_req *req, int outcome)
{
	struct shunt_req *parent = req->parent;

	close_request(req, outcome);
	if (likely(!parent && req->kind != SHUNT_REQ_SERVE))
		return;
	/* Nobody waits for this one itself. */
	outcome = shunt_req_reap(req);
	if (parent)
		shunt_req_child_done(parent, outcome);
}

void shunt_requests_sweep(struct shunt *ctx)
{
	for (uint32_t id = 0; id < ctx->requests.count; id++) {
		struct shunt_req *req = request_at(ctx, id);
		const struct shunt_peer *peer = req->peer;

		if (!shunt_req_pending(req))
			continue;
		if (!peer && req->kind == SHUNT_REQ_RECV)
			peer = req->message.team->dead;
		if (peer && peer->error)
			shunt_req_finish(req, shunt_peer_error(peer));
	}
}

void shunt_requests_call_roll(struct shunt *ctx, uint64_t now)
{
	for (uint32_t id = 0; id < ctx->requests.count; id++) {
		const struct shunt_req *req = request_at(ctx, id);

		if (shunt_req_pending(req) && req->peer)
			shunt_watchdog_ask(req->peer, now);
	}
}

/* While nothing else needs this thread, takes a local peer's packets one by one as they come. */
static void follow_ring(struct shunt_req *req)
{
	struct shunt *ctx = req->ctx;
	struct shunt_link *link;

	while (shunt_req_pending(req) && req->peer && (link = req->peer->open_link) &&
	       shunt_may_spin(ctx, 1) && list_empty(&ctx->backlog) && !shunt_has_listeners(ctx) &&
	       !atomic_load_explicit(&ctx->attention, memory_order_relaxed) &&
	       !shunt_lock_wanted(&ctx->lock) && shunt_ring_await(&link->in, SHUNT_RING_SPINS, 0) &&
	       shunt_link_read(link, 1))
		;
}

int shunt_req_await(struct shunt_req *req)
{
	struct shunt_waiter waiter = { .timeout_ms = -1 };

	follow_ring(req);
	while (shunt_req_pending(req))
		shunt_wait_step(req->ctx, &waiter);
	return shunt_req_reap(req);
}
