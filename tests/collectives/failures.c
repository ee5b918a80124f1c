// SPDX-License-Identifier: MIT
/* Calls that do not match, and members that are late or dead. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "perform.h"

#define LONG (300 * KIB)
#define BOTH(one, other) "mismatched.*(" one ".*" other "|" other ".*" one ")"

struct side {
	enum shunt_kind kind;
	size_t count;
	enum shunt_type type;
	enum shunt_op op;
	int root;
};

/* What most ranks call, what one calls, and what every rank must then be told. */
static const struct mismatch {
	struct side most;
	struct side odd;
	const char *cause;
} mismatches[] = {
	{ { .kind = SHUNT_BARRIER },
	  { SHUNT_ALLREDUCE, .count = 1 },
	  BOTH("barrier", "allreduce") },
	{ { SHUNT_ALLREDUCE, .count = 4 },
	  { SHUNT_ALLREDUCE, .count = 5 },
	  BOTH("count 4,", "count 5,") },
	{ { SHUNT_ALLREDUCE, .count = 0 },
	  { SHUNT_ALLREDUCE, .count = LONG },
	  BOTH("count 0,", "count 307200,") },
	{ { SHUNT_ALLREDUCE, 9, .type = SHUNT_I32 },
	  { SHUNT_ALLREDUCE, 9, .type = SHUNT_F32 },
	  BOTH("i32", "f32") },
	{ { SHUNT_SCAN, 9, .op = SHUNT_MIN },
	  { SHUNT_SCAN, 9, .op = SHUNT_MAX },
	  BOTH("min", "max") },
	{ { SHUNT_BCAST, 8, .root = 0 }, { SHUNT_BCAST, 8, .root = 1 }, BOTH("root 0", "root 1") },
	{ { SHUNT_BCAST, LONG, .root = 1 },
	  { SHUNT_BCAST, LONG, .root = 0 },
	  BOTH("root 0", "root 1") },
	{ { SHUNT_BCAST, .count = LONG },
	  { SHUNT_BCAST, .count = 8 },
	  BOTH("len 8,", "len 307200,") },
	{ { SHUNT_REDUCE, 8, .root = 1 },
	  { SHUNT_REDUCE, 8, .root = 0 },
	  BOTH("root 0", "root 1") },
	{ { SHUNT_GATHER, .count = 8 }, { SHUNT_SCATTER, .count = 8 }, BOTH("gather", "scatter") },
	{ { SHUNT_GATHER, .count = 8 },
	  { SHUNT_GATHER, .count = LONG },
	  BOTH("len 8,", "len 307200,") },
	{ { SHUNT_ALLTOALL, .count = 70000 },
	  { SHUNT_ALLGATHER, .count = 70000 },
	  BOTH("alltoall", "allgather") },
	{ { SHUNT_ALLGATHERV, .count = 50 },
	  { SHUNT_ALLGATHERV, .count = 900 },
	  BOTH("lens with sum", "lens with sum") },
	{ { SHUNT_REDUCE_SCATTERV, .count = 50 },
	  { SHUNT_REDUCE_SCATTERV, .count = 900 },
	  BOTH("counts with", "counts with") },
};

static struct example example_for(struct cast *cast, const struct side *side)
{
	struct example example = cast_example(cast, side->kind, side->count, 4);

	example.root = side->root;
	if (shunt_kind_in(side->kind, SHUNT_REDUCTIONS))
		example_set_operator(&example, side->type, side->op);
	return example;
}

/* A rank that only sends may succeed, but then its next call fails, and so does each after it. */
static void learn(struct shunt_team *team, int outcome, const char *cause)
{
	if (outcome)
		FAILS(outcome, -EINVAL, cause);
	FAILS(shunt_barrier(team, NULL), -EINVAL, cause);
	FAILS(shunt_bcast(team, NULL, 0, 0, NULL), -EINVAL, cause);
}

/* Each is found only after a wait, so they run side by side, on a team each. */
TEST(mismatched_calls, 2)
{
	enum {
		COUNT = 2 * ARRAY_SIZE(mismatches)
	};
	struct performance *shows = test_calloc(COUNT, sizeof(*shows));
	struct cast *casts = test_calloc(COUNT, sizeof(*casts));
	struct shunt_req *barriers[COUNT];

	for (size_t i = 0; i < COUNT; i++) {
		cast_open(&casts[i], job, test_team(job));
		OK(shunt_barrier(casts[i].team, NULL));
	}
	for (size_t i = 0; i < COUNT; i++) {
		const struct mismatch *mismatch = &mismatches[i / 2];
		bool odd = job->rank == (i % 2 ? job->size - 1 : 0);

		perform_prepare(&shows[i], &casts[i],
				example_for(&casts[i], odd ? &mismatch->odd : &mismatch->most));
		OK(perform_start(&shows[i], NONBLOCKING));
		OK(shunt_barrier(casts[i].team, &barriers[i]));
	}
	for (size_t i = 0; i < COUNT; i++) {
		int outcome = perform_wait(&shows[i], 0);

		test_note("mismatch %zu", i);
		if (outcome)
			FAILS(outcome, -EINVAL, mismatches[i / 2].cause);
		perform_finish(&shows[i], !outcome);
		FAILS(shunt_wait(barriers[i], -1), -EINVAL, "call 2 ");
		learn(casts[i].team, 0, mismatches[i / 2].cause);
		OK(shunt_team_free(casts[i].team));
	}
	OK(shunt_barrier(job->world, NULL));
	free(shows);
	free(casts);
}

/* The last rank takes its block to be `theirs` bytes long, and rank 0 `ours`. */
static void differ_in_length(struct job *job, enum shunt_kind kind, size_t ours, size_t theirs)
{
	int last = job->size - 1, other = job->rank ? 0 : last;
	size_t len = job->rank == 0 ? ours : job->rank == last ? theirs : 0;
	size_t *lens = test_calloc(job->size, sizeof(*lens)),
	       *zeros = test_calloc(job->size, sizeof(*zeros));
	char *src = test_calloc(len, 1), *dst = test_calloc(len + GUARD_LEN, 1);
	struct shunt_collective args = { sizeof(args),
					 kind,
					 .src = src,
					 .dst = dst,
					 .count = job->rank ? len : 0,
					 .src_lens = lens,
					 .src_offsets = zeros,
					 .dst_lens = lens,
					 .dst_offsets = zeros };
	struct shunt_team *team = test_team(job);
	int outcome;

	test_note("%s of %zu against %zu", shunt_kind_names[kind], ours, theirs);
	lens[other] = len;
	test_guard(dst + len, GUARD_LEN);
	outcome = call_directly(team, &args, NULL);
	CHECK(outcome || job->rank != (kind == SHUNT_SCATTERV ? last : 0));
	learn(team, outcome, "mismatched.*v\\(.*(sends [0-9]+ bytes but .* expects|length)");
	CHECK_GUARD(dst + len, GUARD_LEN);
	OK(shunt_team_free(team));
	free(lens);
	free(zeros);
	free(src);
	free(dst);
}

TEST(mismatched_lengths, 2)
{
	static const enum shunt_kind kinds[] = { SHUNT_GATHERV, SHUNT_SCATTERV, SHUNT_ALLTOALLV };

	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
		differ_in_length(job, kinds[i], 0, 1);
		differ_in_length(job, kinds[i], 9, 8);
		differ_in_length(job, kinds[i], 8, LONG);
	}
}

/* The root may have gone on so far that it has forgotten the call that differed. */
TEST(mismatched_long_ago, 2)
{
	struct shunt_team *team = test_team(job);
	char buf[8] = { 0 };
	int outcome = shunt_bcast(team, buf, job->rank ? 4 : 8, 0, NULL);

	for (size_t call = 0; call < 100 && !outcome; call++)
		outcome = shunt_bcast(team, buf, call % 2, 0, NULL);
	learn(team, outcome, "mismatched.*bcast\\(len 4, root 0\\)");
	OK(shunt_team_free(team));
}

TEST(mismatched_with_leaving, 2)
{
	for (int used = 0; used < 2; used++) {
		struct shunt_team *team = test_team(job);

		if (used)
			OK(shunt_barrier(team, NULL));
		if (job->rank != job->size / 2)
			FAILS(shunt_barrier(team, NULL), -EINVAL, "barrier.*shunt_team_free");
		OK(shunt_team_free(team));
	}
}

/* Those that wait for it through others learn that in the end, and nobody gives up. */
TEST(late_member_is_named, 2)
{
	int late = job->size / 2;
	struct shunt_req *req = NULL;
	char name[32];

	snprintf(name, sizeof(name), "rank %d on", late);
	OK(shunt_barrier(job->world, NULL));
	if (job->rank != late) {
		OK(shunt_barrier(job->world, &req));
		do
			FAILS(shunt_wait(req, 50), -ETIMEDOUT, "waiting for rank .* barrier");
		while (!strstr(shunt_last_error(), name));
	}
	test_sync(job);
	OK(job->rank == late ? shunt_barrier(job->world, NULL) : shunt_wait(req, -1));
}

/* Rank 0 comes only after the others have failed, so they cannot be waiting for its word. */
TEST_JOB(killed_in_a_collective)
{
	struct performance shows[3];
	struct cast casts[ARRAY_SIZE(shows)];
	static const enum shunt_kind kinds[] = { SHUNT_ALLREDUCE, SHUNT_ALLTOALL, SHUNT_BARRIER };
	uint64_t start;
	int victim;

	test_job_open(job, NULL);
	victim = job->size - 1;
	for (size_t i = 0; i < ARRAY_SIZE(shows); i++) {
		cast_open(&casts[i], job, test_team(job));
		perform_prepare(&shows[i], &casts[i], cast_example(&casts[i], kinds[i], LONG, 2));
	}
	test_sync(job);
	for (size_t i = 0; i < ARRAY_SIZE(shows) && job->rank; i++)
		OK(perform_start(&shows[i], NONBLOCKING));
	start = test_now();
	if (job->rank == victim) {
		test_sleep(50 * MILLISECOND);
		raise(SIGKILL);
	}
	for (int rank = 1; job->rank == 0 && rank < victim; rank++)
		OK(shunt_recv(job->world, NULL, 0, rank, 0, 0, NULL, NULL));
	for (size_t i = 0; i < ARRAY_SIZE(shows); i++) {
		int started = job->rank ? 0 : perform_start(&shows[i], BLOCKING);

		FAILS(perform_wait(&shows[i], started), -EHOSTDOWN, test_naming(victim));
		perform_finish(&shows[i], false);
	}
	if (job->rank) {
		CHECK_AT_MOST((test_now() - start) / MILLISECOND, 2000);
		OK(shunt_send(job->world, NULL, 0, 0, 0, NULL));
	}
	OK(shunt_finalize(job->ctx));
}
