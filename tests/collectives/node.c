// SPDX-License-Identifier: MIT
/* Cases that reach into the on-node stage: layouts that this machine lacks, and rare orders. */
#include <stdlib.h>
#include <string.h>

#include "collectives/node/piece.h"
#include "collectives/runner.h"
#include "perform.h"

#define BLOCK (100 * KIB)

static bool is_local(struct job *job)
{
	if (job->world->host_count > 1)
		test_skip("the ranks do not all share memory");
	return job->world->host_count == 1;
}

/* Everybody has met everybody afterwards. */
static struct shunt_stage *stage_of(struct shunt_team *team)
{
	OK(shunt_alltoall(team, NULL, NULL, 0, NULL));
	return ((struct shunt_runner *)team->collectives)->stage;
}

/* Before the team's first collective. Each rank gets a core of its own. */
static void pretend(struct shunt_team *team, int per_cache, int per_package)
{
	team->crowded = false;
	for (int i = 0; i < team->size; i++) {
		team->neighbours[i].place.cache = (uint16_t)(i / per_cache);
		team->neighbours[i].place.package = (uint16_t)(i / per_package);
	}
}

static void check_barrier(struct cast *cast, int late)
{
	uint64_t arrived, left, last;

	if (cast->rank == late)
		test_sleep(2 * MILLISECOND);
	arrived = test_now();
	OK(shunt_barrier(cast->team, NULL));
	left = test_now();
	OK(shunt_allreduce(cast->team, &arrived, &last, 1, SHUNT_U64, SHUNT_MAX, NULL));
	CHECK_AT_MOST(last, left);
}

TEST(node_trees_keep_the_order, 2)
{
	static const int widths[][2] = { { 1, 1 }, { 2, 4 }, { 3, 6 }, { 4, 16 }, { 99, 99 } };
	unsigned int seed = 0;

	for (int size = job->size; size > 1 && is_local(job); size = size * 3 / 4) {
		for (size_t i = 0; i < ARRAY_SIZE(widths); i++, seed += 16) {
			struct cast cast;

			if (!cast_some(&cast, job, size))
				continue;
			pretend(cast.team, widths[i][0], widths[i][1]);
			for (unsigned int turn = 0; turn < 12; turn++)
				perform(&cast,
					cast_example(&cast, SHUNT_REDUCE + turn % 2,
						     turn * turn * 5, seed + turn),
					turn % MANNERS);
			check_barrier(&cast, (int)seed / 16 % size);
			OK(shunt_team_free(cast.team));
		}
	}
}

static int count_polled(struct shunt_team *team)
{
	const struct shunt_stage *stage = ((struct shunt_runner *)team->collectives)->stage;
	int count = 0;

	for (int i = 0; i < team->size; i++)
		count += !!stage->contacts[i].board;
	return count;
}

/* With 4 ranks to a cache, the three that do not lead it poll nobody outside. */
TEST(node_trees_follow_the_caches, 16)
{
	struct cast cast;
	double value = 1;

	if (!is_local(job) || !cast_some(&cast, job, 16))
		return;
	pretend(cast.team, 4, 8);
	for (int call = 0; call < 3 * SHUNT_POSTS; call++) {
		OK(shunt_barrier(cast.team, NULL));
		OK(shunt_allreduce(cast.team, &value, &value, 1, SHUNT_F64, SHUNT_MAX, NULL));
	}
	CHECK_EQUAL(count_polled(cast.team), cast.rank % 4 ? 1 : cast.rank % 8 ? 4 : 5);
	OK(shunt_team_free(cast.team));
}

/* Even seeds give all ranks the same kinds of memory. `far` has a bit for each of a pair. */
static void try_memory(struct cast *cast, struct example example, unsigned int far)
{
	struct shunt_stage *stage = stage_of(cast->team);
	uint64_t copied = test_stat(cast->job, "bytes_copied");
	struct performance show;
	bool direct;

	perform_prepare(&show, cast, example);
	direct = example.seed % 2 == 0 && show.src.kind == MEMORY_SHUNT &&
		 show.dst.kind == MEMORY_SHUNT && !example.in_place && !far &&
		 example.count * example.element >= BLOCK &&
		 !shunt_kind_in(example.kind, SHUNT_PRIVATE_LENS | SHUNT_SHARED_LENS);
	stage->far = cast->size == 2 && far >> cast->rank & 1;
	OK(perform_wait(&show, perform_start(&show, example.seed / 2 % MANNERS)));
	/* A rank that waits long asks why, in a short message. */
	if (direct)
		CHECK_AT_MOST(test_stat(cast->job, "bytes_copied") - copied, BLOCK / 8);
	perform_finish(&show, true);
}

TEST(node_memory_and_distance_change_no_result, 2)
{
	static const size_t lens[] = { 40, 232, 240, 4100, 8188, 8192, 20000, BLOCK, 6 * BLOCK };
	unsigned int seed = 0;
	struct cast cast;

	if (!is_local(job))
		return;
	cast_open(&cast, job, job->world);
	for (size_t turn = 0; turn < test_scaled(48) / job->size; turn++) {
		for (enum shunt_kind kind = 0; kind <= SHUNT_EXSCAN; kind++, seed++) {
			for (size_t i = 0; i < ARRAY_SIZE(lens) - (turn > 3); i++) {
				struct example example = cast_example(&cast, kind, 0, ++seed);

				example.count = lens[i] / example.element;
				try_memory(&cast, example, turn % 2 ? turn / 2 % 3 + 1 : 0);
			}
		}
	}
}

/* Writers use up their slots and buffers, fall asleep, and have to be woken. */
TEST(node_writers_wait_for_late_readers, 2)
{
	static const enum shunt_kind kinds[] = { SHUNT_BCAST, SHUNT_GATHERV, SHUNT_SCATTER };
	struct cast cast;

	cast_open(&cast, job, job->world);
	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
		if ((job->rank == 0) == (kinds[i] == SHUNT_GATHERV))
			test_sleep(30 * MILLISECOND);
		for (unsigned int call = 0; call < 4 * SHUNT_POSTS; call++) {
			struct example example =
				cast_example(&cast, kinds[i], call < 20 ? call : 90 * call, call);

			example.root = 0;
			perform(&cast, example, BLOCKING);
		}
	}
}

/* Writers have more for one reader than their buffers hold, and an empty block for each other. */
TEST(node_uneven_blocks_do_not_deadlock, 2)
{
	size_t *lens = test_calloc(3 * (size_t)job->size, sizeof(*lens));
	size_t *out = lens, *in = lens + job->size, *offsets = in + job->size;
	char *src = test_calloc(LONG_LEN, 1), *dst = test_calloc(LONG_LEN, 1);
	int half = job->size / 2;

	if (job->rank < half)
		out[job->rank + half] = LONG_LEN;
	else if (job->rank < 2 * half)
		in[job->rank - half] = LONG_LEN;
	test_fill(src, LONG_LEN, 1);
	OK(shunt_alltoallv(job->world, src, out, offsets, dst, in, offsets, NULL));
	if (job->rank / half == 1)
		CHECK_DATA(dst, LONG_LEN, 1);
	free(lens);
	free(src);
	free(dst);
}

static int start_on_stage(struct shunt_stage *stage, const struct shunt_collective *args)
{
	struct shunt_stage_call call = { args, .signature = 1 };

	OK(shunt_enter(stage->ctx));
	return shunt_leave(stage->ctx, shunt_stage_start(stage, &call, false));
}

static int advance(struct shunt_stage *stage)
{
	OK(shunt_enter(stage->ctx));
	return shunt_leave(stage->ctx, shunt_stage_advance(stage, false));
}

static bool abandon(struct shunt_stage *stage)
{
	OK(shunt_enter(stage->ctx));
	return shunt_leave(stage->ctx, shunt_stage_abandon(stage));
}

/* In a gather between heaps, members write to the root's buffer. */
static void give_up_gather(struct job *job, bool root_first)
{
	struct memory all = test_memory(job, MEMORY_SHUNT, BLOCK * job->size);
	struct shunt_collective args = { .kind = SHUNT_GATHER, .src = all.bytes, .count = BLOCK };
	struct shunt_team *team = test_team(job);
	struct shunt_stage *stage = stage_of(team);
	bool root = job->rank == 0;

	args.dst = root ? all.bytes : NULL;
	if (root)
		test_guard(all.bytes, all.len);
	else
		test_fill(all.bytes, BLOCK, 1);
	if (root == root_first)
		CHECK_EQUAL(start_on_stage(stage, &args), SHUNT_STAGE_MOVED);
	if (root && root_first)
		CHECK(abandon(stage));
	test_sync(job);
	if (root != root_first)
		CHECK_EQUAL(start_on_stage(stage, &args), SHUNT_STAGE_MOVED);
	if (root && !root_first)
		CHECK(!abandon(stage));
	test_sync(job);
	if (!root) {
		CHECK_EQUAL(advance(stage), SHUNT_STAGE_STUCK);
		abandon(stage);
	}
	test_sync(job);
	CHECK(abandon(stage));
	if (root)
		CHECK_GUARD(all.bytes, all.len);
	OK(shunt_team_free(team));
	test_memory_free(job, &all);
}

TEST(node_buffers_are_left_alone_after_giving_up, 2)
{
	for (int root_first = 0; root_first < 2 && is_local(job); root_first++)
		give_up_gather(job, root_first);
}

TEST(node_corrupt_posts_are_refused, 2)
{
	for (int fault = 0; fault < 3 && is_local(job); fault++) {
		struct shunt_team *team = test_team(job);
		struct shunt_post *post = stage_of(team)->post;
		char buf[KIB] = { 0 };

		if (job->rank == 0) {
			OK(shunt_bcast(team, buf, sizeof(buf), 0, NULL));
			post->buffers.at += fault == 0 ? UINT64_C(1) << 50 : 0;
			post->buffers.room = fault == 1 ? UINT64_MAX : post->buffers.room;
			post->buffer = fault == 2 ? SHUNT_IN_POST : post->buffer;
		}
		test_sync(job);
		if (job->rank)
			FAILS(shunt_bcast(team, buf, sizeof(buf), 0, NULL), -EPROTO,
			      "rank 0 .*corrupt");
		test_sync(job);
		OK(shunt_team_free(team));
	}
}

static size_t heap_used(struct job *job)
{
	size_t used;

	OK(shunt_enter(job->ctx));
	used = job->ctx->shm->heap.used;
	shunt_leave(job->ctx, 0);
	return used;
}

/* Each takes half a MiB, and a few may linger until all members have freed them. */
TEST(node_teams_give_their_memory_back, 2)
{
	size_t before = heap_used(job);

	for (int turn = 0; turn < 100; turn++) {
		struct shunt_team *team = test_team(job);
		double sums[300] = { 0 };

		OK(shunt_allreduce(team, sums, sums, ARRAY_SIZE(sums), SHUNT_F64, SHUNT_SUM, NULL));
		OK(shunt_team_free(team));
	}
	CHECK_AT_MOST(heap_used(job) - before, 10 * MIB);
}
