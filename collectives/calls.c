// SPDX-License-Identifier: MIT
/*
 * The public collectives. A blocking call on one host goes from here straight to
 * the on-node stage, and meets the runner's queue only if it has to wait long.
 */
#include "collectives/check.h"
#include "collectives/node/pair.h"

static always_inline int run(struct shunt_team *team, struct shunt_call *call, enum shunt_kind kind,
			     struct shunt_req **req)
{
	int outcome;
	struct shunt_runner *runner;
	int ret = shunt_runner_of(team, &runner) ?: shunt_check_call(runner, team, call, kind);

	if (unlikely(ret))
		return ret;
	if (req || !runner->shortcut || unlikely(team->dead))
		return shunt_runner_submit(runner, call, NULL, req);
	shunt_call_number(runner, call, kind, team->size);
	if (likely(shunt_pair_run(runner->shortcut, &call->args, kind, &call->reducer,
				  call->stage.signature)))
		return 0;
	outcome = shunt_stage_start(runner->shortcut, &call->stage, true);
	return likely(outcome == SHUNT_STAGE_DONE) ? 0 : shunt_runner_resume(runner, call, outcome);
}

static always_inline int collective(struct shunt_team *team, struct shunt_req **req,
				    struct shunt_collective args)
{
	struct shunt_call call;
	int ret;

	if (unlikely(!team))
		return shunt_fail_null("the team");
	call.args = args;
	call.args.size = sizeof(args);
	ret = shunt_enter(team->ctx);
	return unlikely(ret) ? ret : shunt_leave(team->ctx, run(team, &call, args.kind, req));
}

#define COLLECTIVE(name, ...) \
	collective(team, req, (struct shunt_collective){ .kind = SHUNT_##name, __VA_ARGS__ })
#define REDUCTION(name, ...) \
	COLLECTIVE(name, .src = src, .dst = dst, .type = type, .op = op, __VA_ARGS__)

int shunt_barrier(struct shunt_team *team, struct shunt_req **req)
{
	return COLLECTIVE(BARRIER, .count = 0);
}

int shunt_bcast(struct shunt_team *team, void *buf, size_t len, int root, struct shunt_req **req)
{
	return COLLECTIVE(BCAST, .dst = buf, .count = len, .root = root);
}

int shunt_gather(struct shunt_team *team, const void *src, void *dst, size_t len, int root,
		 struct shunt_req **req)
{
	return COLLECTIVE(GATHER, .src = src, .dst = dst, .count = len, .root = root);
}

int shunt_gatherv(struct shunt_team *team, const void *src, size_t len, void *dst,
		  const size_t *lens, const size_t *offsets, int root, struct shunt_req **req)
{
	return COLLECTIVE(GATHERV, .src = src, .dst = dst, .count = len, .root = root,
			  .dst_lens = lens, .dst_offsets = offsets);
}

int shunt_scatter(struct shunt_team *team, const void *src, void *dst, size_t len, int root,
		  struct shunt_req **req)
{
	return COLLECTIVE(SCATTER, .src = src, .dst = dst, .count = len, .root = root);
}

int shunt_scatterv(struct shunt_team *team, const void *src, const size_t *lens,
		   const size_t *offsets, void *dst, size_t len, int root, struct shunt_req **req)
{
	return COLLECTIVE(SCATTERV, .src = src, .dst = dst, .count = len, .root = root,
			  .src_lens = lens, .src_offsets = offsets);
}

int shunt_allgather(struct shunt_team *team, const void *src, void *dst, size_t len,
		    struct shunt_req **req)
{
	return COLLECTIVE(ALLGATHER, .src = src, .dst = dst, .count = len);
}

int shunt_allgatherv(struct shunt_team *team, const void *src, void *dst, const size_t *lens,
		     const size_t *offsets, struct shunt_req **req)
{
	return COLLECTIVE(ALLGATHERV, .src = src, .dst = dst, .dst_lens = lens,
			  .dst_offsets = offsets);
}

int shunt_alltoall(struct shunt_team *team, const void *src, void *dst, size_t len,
		   struct shunt_req **req)
{
	return COLLECTIVE(ALLTOALL, .src = src, .dst = dst, .count = len);
}

int shunt_alltoallv(struct shunt_team *team, const void *src, const size_t *src_lens,
		    const size_t *src_offsets, void *dst, const size_t *dst_lens,
		    const size_t *dst_offsets, struct shunt_req **req)
{
	return COLLECTIVE(ALLTOALLV, .src = src, .dst = dst, .src_lens = src_lens,
			  .src_offsets = src_offsets, .dst_lens = dst_lens,
			  .dst_offsets = dst_offsets);
}

int shunt_reduce(struct shunt_team *team, const void *src, void *dst, size_t count,
		 enum shunt_type type, enum shunt_op op, int root, struct shunt_req **req)
{
	return REDUCTION(REDUCE, .count = count, .root = root);
}

int shunt_allreduce(struct shunt_team *team, const void *src, void *dst, size_t count,
		    enum shunt_type type, enum shunt_op op, struct shunt_req **req)
{
	return REDUCTION(ALLREDUCE, .count = count);
}

int shunt_reduce_scatter(struct shunt_team *team, const void *src, void *dst, size_t count,
			 enum shunt_type type, enum shunt_op op, struct shunt_req **req)
{
	return REDUCTION(REDUCE_SCATTER, .count = count);
}

int shunt_reduce_scatterv(struct shunt_team *team, const void *src, void *dst, const size_t *counts,
			  enum shunt_type type, enum shunt_op op, struct shunt_req **req)
{
	return REDUCTION(REDUCE_SCATTERV, .dst_lens = counts);
}

int shunt_scan(struct shunt_team *team, const void *src, void *dst, size_t count,
	       enum shunt_type type, enum shunt_op op, struct shunt_req **req)
{
	return REDUCTION(SCAN, .count = count);
}

int shunt_exscan(struct shunt_team *team, const void *src, void *dst, size_t count,
		 enum shunt_type type, enum shunt_op op, struct shunt_req **req)
{
	return REDUCTION(EXSCAN, .count = count);
}
