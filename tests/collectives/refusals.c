// SPDX-License-Identifier: MIT
/* Bad arguments are refused with their cause, and do not count as a call. */
#include <stdlib.h>
#include <string.h>

#include "perform.h"

#define REFUSED(call, cause) FAILS(call, -EINVAL, cause)

static void keep_left(void *out, const void *left, const void *right, size_t count, void *arg)
{
	memmove(out, left, count * 4);
}

TEST(refusals_of_calls, 1)
{
	struct shunt_team *world = job->world;
	size_t *zeros = test_calloc(job->size, sizeof(*zeros)),
	       *lens = test_calloc(job->size, sizeof(*lens));
	char *buf = test_calloc(job->size, 64), other[64];

	/* One rank alone errs, so a refusal that counted would upset the barrier. */
	if (job->rank == 0) {
		REFUSED(shunt_bcast(NULL, buf, 1, 0, NULL), "team");
		REFUSED(shunt_bcast(world, NULL, 1, 0, NULL), "buffer is NULL");
		REFUSED(shunt_bcast(world, buf, 1, job->size, NULL), "root");
		REFUSED(shunt_scatter(world, buf, other, 1, -1, NULL), "root");
		REFUSED(shunt_gather(world, other, NULL, 1, 0, NULL), "dst is NULL");
		REFUSED(shunt_alltoall(world, buf, other, (size_t)-4, NULL), "negative");
		REFUSED(shunt_scan(world, buf, other, SIZE_MAX / 4, SHUNT_I64, SHUNT_SUM, NULL),
			"count");
		REFUSED(shunt_allreduce(world, buf, buf + 4, 2, SHUNT_I32, SHUNT_SUM, NULL),
			"overlap");
		REFUSED(shunt_allreduce(world, buf, buf, 1, SHUNT_F32, SHUNT_BXOR, NULL),
			"bxor.*f32.*integers");
		REFUSED(shunt_allreduce(world, buf, buf, 1, SHUNT_OPAQUE, SHUNT_SUM, NULL),
			"shunt_op_create");
		REFUSED(shunt_allgatherv(world, other, buf, NULL, zeros, NULL), "lengths is NULL");
		REFUSED(shunt_allgatherv(world, other, buf, zeros, NULL, NULL), "offsets is NULL");
		REFUSED(shunt_reduce_scatterv(world, buf, other, NULL, SHUNT_I8, SHUNT_MAX, NULL),
			"counts is NULL");
		REFUSED(shunt_gatherv(world, other, 3, buf, zeros, zeros, 0, NULL),
			"len is 3.* is 0");
		lens[0] = 5;
		REFUSED(shunt_alltoallv(world, buf, lens, zeros, other, zeros, zeros, NULL),
			"itself 5");
		lens[job->size - 1] = (size_t)-1;
		REFUSED(shunt_scatterv(world, buf, lens, zeros, other, 5, 0, NULL), "negative");
	}
	OK(shunt_barrier(world, NULL));
	free(zeros);
	free(lens);
	free(buf);
}

TEST(refusals_of_operators, 1)
{
	enum shunt_op op = SHUNT_SUM;
	int64_t value = 0;

	REFUSED(shunt_op_create(job->ctx, NULL, 4, NULL, &op), "function");
	REFUSED(shunt_op_create(job->ctx, keep_left, 0, NULL, &op), "size");
	REFUSED(shunt_op_free(job->ctx, SHUNT_SUM), "operator");
	for (int i = SHUNT_OP_FIRST_USER; i <= SHUNT_OP_LAST_USER; i++)
		OK(shunt_op_create(job->ctx, keep_left, 4, NULL, &op));
	FAILS(shunt_op_create(job->ctx, keep_left, 4, NULL, &op), -ENOSPC, "at most 192");
	REFUSED(shunt_allreduce(job->world, &value, &value, 1, SHUNT_I64, op, NULL),
		"4 bytes.*i64");
	OK(shunt_allreduce(job->world, &value, &value, 2, SHUNT_I32, op, NULL));
	for (int i = SHUNT_OP_FIRST_USER; i <= SHUNT_OP_LAST_USER; i++)
		OK(shunt_op_free(job->ctx, i));
	REFUSED(shunt_allreduce(job->world, &value, &value, 2, SHUNT_I32, op, NULL), "freed");
}

TEST(refusals_of_plans, 2)
{
	struct shunt_collective collective = { .kind = 16 };
	struct shunt_plan *plan;
	struct shunt_req *req = NULL;

	REFUSED(shunt_plan_create(job->world, NULL, &plan), "collective");
	REFUSED(shunt_plan_create(job->world, &collective, &plan), "sizeof");
	collective.size = sizeof(collective);
	REFUSED(shunt_plan_create(job->world, &collective, &plan), "kind");
	REFUSED(shunt_plan_start(NULL, NULL), "plan");
	collective.kind = SHUNT_BARRIER;
	OK(shunt_plan_create(job->world, &collective, &plan));
	if (job->rank == 0) {
		OK(shunt_plan_start(plan, &req));
		FAILS(shunt_plan_free(plan), -EBUSY, "running");
	}
	test_sync(job);
	OK(job->rank ? shunt_plan_start(plan, NULL) : shunt_wait(req, -1));
	OK(shunt_plan_free(plan));
}

TEST(explanations, 1)
{
	struct shunt_collective collective = { sizeof(collective), .type = SHUNT_F64,
					       .count = 4 * MIB };
	char text[512];

	for (; collective.kind <= SHUNT_EXSCAN; collective.kind++) {
		OK(shunt_explain(job->world, &collective, 0, 0, text, sizeof(text)));
		CHECK(strchr(text, ':'));
	}
	collective.kind = SHUNT_ALLREDUCE;
	OK(shunt_explain(job->world, &collective, 64, 128, text, sizeof(text)));
	CHECK(strstr(text,
		     "shared memory; allreduce between hosts: reduce-scatter with allgather"));
	OK(shunt_explain(job->world, &collective, 1, 128, text, sizeof(text)));
	CHECK(!strcmp(text, "allreduce on the host: shared memory"));
	OK(shunt_explain(job->world, &collective, 64, 1, text, 6));
	CHECK(!strcmp(text, "allre"));
	REFUSED(shunt_explain(job->world, &collective, 1 << 20, 2, text, sizeof(text)), "no job");
	REFUSED(shunt_explain(job->world, &collective, 0, 0, NULL, 0), "text");
}
