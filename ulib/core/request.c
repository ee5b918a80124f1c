// SPDX-License-Identifier: MIT
/* The life of a request, and the calls that wait for one. */
#include "core/message.h"
#include "core/pin.h"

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
		shunt_pin_release(ctx, request_at(ctx, id)->pin);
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
	req->rail = NULL;
	req->started = false;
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

	if (req == requests->finished)
		return 0;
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
	if (req->pin) {
		shunt_pin_release(ctx, req->pin);
		req->pin = NULL;
	}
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

int shunt_req_await(struct shunt_req *req)
{
	struct shunt_waiter waiter = { .timeout_ms = -1 };

	while (shunt_req_pending(req))
		shunt_wait_step(req->ctx, &waiter);
	return shunt_req_reap(req);
}

int shunt_time_out(int timeout_ms, const struct shunt_peer *peer, const char *action)
{
	if (!timeout_ms)
		return -ETIMEDOUT;
	if (!peer)
		return shunt_fail(-ETIMEDOUT, "after %d ms, still waiting for any rank %s",
				  timeout_ms, action);
	return shunt_fail(-ETIMEDOUT, "after %d ms, still waiting for rank %d on %s %s", timeout_ms,
			  peer->rank, peer->host_name, action);
}

static int time_out(struct shunt_req *req, int timeout_ms)
{
	static const char *const actions[] = {
		[SHUNT_REQ_SEND] = "to receive a message",
		[SHUNT_REQ_RECV] = "to send a message",
		[SHUNT_REQ_PUT] = "to take a put",
		[SHUNT_REQ_GET] = "to answer a get",
		[SHUNT_REQ_ATOMIC] = "to answer an atomic",
		[SHUNT_REQ_GROUP] = "that has puts to flush",
	};
	char text[SHUNT_ERROR_MAX / 2];

	if (!timeout_ms || req->kind != SHUNT_REQ_TASK)
		return shunt_time_out(timeout_ms, req->peer, timeout_ms ? actions[req->kind] : "");
	req->task->describe(req->task, text, sizeof(text));
	return shunt_fail(-ETIMEDOUT, "after %d ms, still waiting for %s", timeout_ms, text);
}

/* Enters the context of a set of requests; `*ctx` is NULL if there are none. */
static int enter_requests(struct shunt_req **reqs, size_t count, int timeout_ms, struct shunt **ctx)
{
	int ret;

	*ctx = NULL;
	if (!reqs && count)
		return shunt_fail_null("the array of requests");
	if (shunt_check_timeout(timeout_ms))
		return -EINVAL;
	for (size_t i = 0; i < count; i++) {
		if (!reqs[i])
			continue;
		if (*ctx && reqs[i]->ctx != *ctx)
			return shunt_fail(-EINVAL, "request %zu belongs to another context", i);
		*ctx = reqs[i]->ctx;
	}
	ret = *ctx ? shunt_enter(*ctx) : 0;
	if (*ctx && !ret)
		shunt_pause(*ctx);
	return ret;
}

static int collect(struct shunt_req **req)
{
	int ret = (*req)->state == SHUNT_REQ_FINISHED
			  ? shunt_req_reap(*req)
			  : shunt_fail(-EINVAL, "the request has been waited for already");

	*req = NULL;
	return ret;
}

int shunt_wait_all(struct shunt_req **reqs, size_t count, int timeout_ms)
{
	struct shunt_waiter waiter = { .timeout_ms = timeout_ms };
	size_t late = 0, failed = count;
	struct shunt *ctx;
	int ret = enter_requests(reqs, count, timeout_ms, &ctx);

	if (ret || !ctx)
		return ret;
	while (late < count) {
		if (!reqs[late] || !shunt_req_pending(reqs[late]))
			late++;
		else if (!shunt_wait_step(ctx, &waiter))
			break;
	}
	/* On a timeout a failed request is kept, so that a later call reports it. */
	for (size_t i = 0; i < count; i++) {
		if (!reqs[i] || shunt_req_pending(reqs[i]))
			continue;
		if (!reqs[i]->outcome && reqs[i]->state == SHUNT_REQ_FINISHED)
			collect(&reqs[i]);
		else if (failed == count)
			failed = i;
		else if (late == count)
			collect(&reqs[i]);
	}
	if (late < count)
		ret = time_out(reqs[late], timeout_ms);
	else if (failed < count)
		ret = collect(&reqs[failed]);
	return shunt_leave(ctx, ret);
}

int shunt_wait(struct shunt_req *req, int timeout_ms)
{
	return req ? shunt_wait_all(&req, 1, timeout_ms) : shunt_fail_null("the request");
}

int shunt_wait_any(struct shunt_req **reqs, size_t count, size_t *index, int timeout_ms)
{
	struct shunt_waiter waiter = { .timeout_ms = timeout_ms };
	struct shunt_req *late = NULL;
	struct shunt *ctx;
	uint64_t moves;
	int ret = index ? enter_requests(reqs, count, timeout_ms, &ctx) : shunt_fail_null("index");

	if (ret)
		return ret;
	if (!ctx)
		return shunt_fail(-ENOENT, "every request is NULL");
	moves = ctx->moves - 1;
	do {
		for (size_t i = 0; i < count && moves != ctx->moves; i++) {
			if (reqs[i] && !shunt_req_pending(reqs[i])) {
				*index = i;
				return shunt_leave(ctx, collect(&reqs[i]));
			}
			late = late ?: reqs[i];
		}
		moves = ctx->moves;
	} while (shunt_wait_step(ctx, &waiter));
	return shunt_leave(ctx, time_out(late, timeout_ms));
}

int shunt_cancel(struct shunt_req *req)
{
	int ret = req ? shunt_enter(req->ctx) : shunt_fail_null("the request");

	if (ret)
		return ret;
	if (req->state == SHUNT_REQ_POSTED) {
		shunt_withdraw(req);
		shunt_announce(req->ctx);
	} else {
		ret = shunt_fail(-EBUSY, "only a receive that is not yet matched can be cancelled");
	}
	return shunt_leave(req->ctx, ret);
}
