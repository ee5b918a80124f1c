// SPDX-License-Identifier: MIT
/* The allgather with which teams and windows are made: Bruck's, in log2(count) rounds. */
#include "core/message.h"

static int rank_at(const struct shunt_circle *circle, int distance)
{
	int position = (circle->self + circle->count + distance) % circle->count;

	return circle->ranks ? circle->ranks[position] : position;
}

/* One that has finalized did so after its part, or else it fails the request that names it. */
static int check_members(const struct shunt_circle *circle)
{
	const struct shunt_team *team = circle->team;

	for (int i = 0; team->dead && i < circle->count; i++) {
		const struct shunt_peer *peer =
			team->ctx->peers[team->members[rank_at(circle, i)].rank];

		if (peer && shunt_peer_is_dead(peer))
			return shunt_peer_error(peer);
	}
	return 0;
}

/* Waits for a request, or withdraws it once the exchange has failed. Returns the first failure. */
static int settle(const struct shunt_circle *circle, struct shunt_req *req, int ret)
{
	struct shunt_waiter waiter = { .timeout_ms = -1 };
	struct shunt *ctx = circle->team->ctx;
	unsigned int checked = 0;
	char cause[SHUNT_ERROR_MAX];

	if (!req)
		return ret;
	while (!ret && shunt_req_pending(req)) {
		if (checked != ctx->failures_swept)
			ret = check_members(circle);
		checked = ctx->failures_swept;
		if (!ret)
			shunt_wait_step(ctx, &waiter);
	}
	if (!ret)
		return shunt_req_reap(req);
	shunt_save_error(cause);
	shunt_withdraw(req);
	shunt_req_await(req);
	return shunt_fail(ret, "%s", cause);
}

/* Without the helper, a send that awaits its path would stay here until the next call. */
static void see_off(const struct shunt_circle *circle, int rank)
{
	struct shunt *ctx = circle->team->ctx;
	const struct shunt_peer *peer = ctx->peers[circle->team->members[rank].rank];
	struct shunt_waiter waiter = { .timeout_ms = -1 };

	while (!ctx->helper.running && peer->unsent.first && !peer->error && !check_members(circle))
		shunt_wait_step(ctx, &waiter);
}

/* Sends our first `len` bytes back by `distance`, and takes as many from as far ahead. */
static int swap(const struct shunt_circle *circle, int distance, const char *ours, char *theirs,
		size_t len)
{
	struct shunt_req *receive, *send = NULL;
	struct shunt_status status = { .len = len };
	int from = rank_at(circle, distance);
	int ret = shunt_start_recv(circle->team, SHUNT_LANE_SERVICE, theirs, len, from, circle->tag,
				   0, &status, &receive)
			  ?: shunt_start_send(circle->team, SHUNT_LANE_SERVICE, ours, len,
					      rank_at(circle, -distance), circle->tag,
					      (struct shunt_manner){ .waiting = true }, &send);

	ret = settle(circle, send, settle(circle, receive, ret));
	if (!ret)
		see_off(circle, rank_at(circle, -distance));
	if (status.len != len)
		return shunt_fail(-EINVAL, "rank %d made another collective call than this rank",
				  from);
	return ret;
}

int shunt_exchange(struct shunt_circle circle, const void *mine, size_t len, void **all)
{
	size_t total = (size_t)circle.count * len, own = (size_t)circle.self * len;
	/* Records in order from our own, and then by position. */
	char *turned = malloc(total + 1), *straight = malloc(total + 1);
	int ret = turned && straight ? check_members(&circle) : shunt_fail_memory();

	if (!ret)
		shunt_copy(turned, mine, len);
	for (int have = 1; !ret && have < circle.count; have *= 2)
		ret = swap(&circle, have, turned, turned + (size_t)have * len,
			   (size_t)MIN(have, circle.count - have) * len);
	if (!ret && all) {
		memcpy(straight + own, turned, total - own);
		memcpy(straight, turned + total - own, own);
		*all = straight;
		straight = NULL;
	}
	free(turned);
	free(straight);
	return ret;
}
