// SPDX-License-Identifier: MIT
/* The calls that wait for requests, or cancel them. */
#include "core/message.h"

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

	if (!timeout_ms || !req)
		return -ETIMEDOUT;
	if (req->kind != SHUNT_REQ_TASK)
		return shunt_time_out(timeout_ms, req->peer, actions[req->kind]);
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
	struct shunt_req *taken = *req;

	*req = NULL;
	if (taken == taken->ctx->requests.finished)
		return 0;
	return taken->state == SHUNT_REQ_FINISHED
		       ? shunt_req_reap(taken)
		       : shunt_fail(-EINVAL, "the request has been waited for already");
}

int shunt_wait_all(struct shunt_req **reqs, size_t count, int timeout_ms)
{
	struct shunt_waiter waiter = { .timeout_ms = timeout_ms };
	struct shunt_req *late = NULL;
	bool failed = false;
	struct shunt *ctx;
	int ret = enter_requests(reqs, count, timeout_ms, &ctx);

	if (ret || !ctx)
		return ret;
	for (size_t i = 0; i < count; i++) {
		while (reqs[i] && shunt_req_pending(reqs[i]) && shunt_wait_step(ctx, &waiter))
			;
		if (!reqs[i])
			continue;
		if (reqs[i]->state == SHUNT_REQ_FINISHED && !reqs[i]->outcome)
			collect(&reqs[i]);
		else if (shunt_req_pending(reqs[i]))
			late = late ?: reqs[i];
		else
			failed = true;
	}
	/* After a timeout the failures are kept, for a later call to report. */
	if (late)
		return shunt_leave(ctx, time_out(late, timeout_ms));
	while (failed && count--)
		if (reqs[count])
			ret = collect(&reqs[count]);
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
