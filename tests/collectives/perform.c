// SPDX-License-Identifier: MIT
/* Buffers, calls and checks for the job tests. */
#include "perform.h"

#include <stdlib.h>
#include <string.h>

#include "reference.h"

void cast_open(struct cast *cast, struct job *job, struct shunt_team *team)
{
	int first[ARRAY_SIZE(cast->host_of)], mine = 0;

	CHECK_AT_MOST(job->size, ARRAY_SIZE(first));
	while (test_networked(job, mine))
		mine++;
	test_allgather(job, &mine, first, sizeof(mine));
	*cast = (struct cast){ job, team, shunt_rank(team), .size = shunt_size(team) };
	for (int rank = 0; rank < cast->size; rank++) {
		int other = 0;

		while (first[shunt_world_rank(team, other)] != first[shunt_world_rank(team, rank)])
			other++;
		cast->host_of[rank] = other == rank ? cast->hosts++ : cast->host_of[other];
	}
}

bool cast_some(struct cast *cast, struct job *job, int size)
{
	struct shunt_team *team;

	OK(shunt_team_split(job->world, job->rank < size ? 0 : SHUNT_NO_COLOR, 0, &team));
	cast_open(cast, job, team ?: job->world);
	return team;
}

static void fill_bytes(const struct example *example, void *buf, size_t count, uint64_t seed)
{
	test_fill(buf, count * example->element, seed);
}

static void fill_numbers(const struct example *example, void *buf, size_t count, uint64_t seed)
{
	/* The reference is slow, so a long vector repeats itself, with an odd period. */
	size_t period = MIN(count, 1021) * example->element, len = count * example->element;

	reference_fill(example->type, buf, period / example->element, test_random(&seed),
		       example->seed % 8 == 7);
	for (size_t at = period; at < len; at += period)
		memcpy((char *)buf + at, buf, MIN(period, len - at));
}

static void reduce_numbers(void *out, const void *left, const void *right, size_t count, void *arg)
{
	const struct example *example = arg;
	size_t period = MIN(count, 1021) * example->element, len = count * example->element;

	reference_reduce(example->type, example->op, out, left, right, period / example->element);
	for (size_t at = period; at < len; at += period)
		memcpy((char *)out + at, out, MIN(period, len - at));
}

void example_set_operator(struct example *example, enum shunt_type type, enum shunt_op op)
{
	example->type = type;
	example->op = op;
	example->element = reference_size(type);
	example->fill = fill_numbers;
	example->reduce = reduce_numbers;
}

struct example cast_example(const struct cast *cast, enum shunt_kind kind, size_t count,
			    unsigned int seed)
{
	uint64_t state = seed, random = test_random(&state);
	struct example example = { kind,
				   cast->size,
				   (int)(random % 1024 % cast->size),
				   count,
				   1,
				   seed,
				   .scattered = random >> 10 & 1,
				   .in_place = random >> 11 & 1,
				   .host_of = cast->host_of,
				   .fill = fill_bytes };

	if (shunt_kind_in(kind, SHUNT_REDUCTIONS))
		example_set_operator(&example, SHUNT_F32, SHUNT_SUM);
	return example;
}

int call_directly(struct shunt_team *team, const struct shunt_collective *args,
		  struct shunt_req **req)
{
	static typeof(shunt_scan) *const reductions[] = { [SHUNT_ALLREDUCE] = shunt_allreduce,
							  [SHUNT_REDUCE_SCATTER] =
								  shunt_reduce_scatter,
							  [SHUNT_SCAN] = shunt_scan,
							  [SHUNT_EXSCAN] = shunt_exscan };
	const void *src = args->src;
	void *dst = args->dst;

	switch (args->kind) {
	case SHUNT_BARRIER:
		return shunt_barrier(team, req);
	case SHUNT_BCAST:
		return shunt_bcast(team, dst, args->count, args->root, req);
	case SHUNT_GATHER:
		return shunt_gather(team, src, dst, args->count, args->root, req);
	case SHUNT_GATHERV:
		return shunt_gatherv(team, src, args->count, dst, args->dst_lens, args->dst_offsets,
				     args->root, req);
	case SHUNT_SCATTER:
		return shunt_scatter(team, src, dst, args->count, args->root, req);
	case SHUNT_SCATTERV:
		return shunt_scatterv(team, src, args->src_lens, args->src_offsets, dst,
				      args->count, args->root, req);
	case SHUNT_ALLGATHER:
		return shunt_allgather(team, src, dst, args->count, req);
	case SHUNT_ALLGATHERV:
		return shunt_allgatherv(team, src, dst, args->dst_lens, args->dst_offsets, req);
	case SHUNT_ALLTOALL:
		return shunt_alltoall(team, src, dst, args->count, req);
	case SHUNT_ALLTOALLV:
		return shunt_alltoallv(team, src, args->src_lens, args->src_offsets, dst,
				       args->dst_lens, args->dst_offsets, req);
	case SHUNT_REDUCE:
		return shunt_reduce(team, src, dst, args->count, args->type, args->op, args->root,
				    req);
	case SHUNT_REDUCE_SCATTERV:
		return shunt_reduce_scatterv(team, src, dst, args->dst_lens, args->type, args->op,
					     req);
	default:
		return reductions[args->kind](team, src, dst, args->count, args->type, args->op,
					      req);
	}
}

/* Guards on both sides, and NULL for an empty buffer. */
static void *take_buffer(struct performance *show, struct memory *memory, size_t len,
			 uint64_t choice)
{
	size_t skew = show->example.op < SHUNT_OP_FIRST_USER ? choice / 2 % 2 * 3 : 0;

	*memory = test_memory_take(show->cast->job, choice % 2 ? MEMORY_SHUNT : MEMORY_HEAP,
				   len + skew + 2 * GUARD_LEN, NULL);
	test_guard(memory->bytes, memory->len);
	return len ? memory->bytes + GUARD_LEN + skew : NULL;
}

void perform_prepare(struct performance *show, struct cast *cast, struct example example)
{
	struct example_call *call = &show->call;
	/* Half the time, all ranks use the same kinds. */
	uint64_t state = example.seed * 64 + (example.seed % 2 ? cast->rank : 0);

	*show = (struct performance){ cast, .example = example };
	test_note("%s of %zu by %zu bytes, operator %d, root %d, seed %u%s",
		  shunt_kind_names[example.kind], example.count, example.element, example.op,
		  example.root, example.seed, example.in_place ? ", in place" : "");
	example_call(&example, cast->rank, call);
	call->args.dst = take_buffer(show, &show->dst, call->dst_len, test_random(&state));
	call->args.src = take_buffer(show, &show->src, call->src_len, test_random(&state));
	if (call->in_place)
		call->args.src = call->args.dst;
	example_input(&example, cast->rank, call);
	show->wanted = test_calloc(call->dst_len + call->src_len, 1);
	if (call->dst_len)
		memcpy(show->wanted, call->args.dst, call->dst_len);
	if (call->src_len)
		memcpy(show->wanted + call->dst_len, call->args.src, call->src_len);
}

int perform_start(struct performance *show, enum manner manner)
{
	struct shunt_req **req = manner == BLOCKING ? NULL : &show->req;

	if (manner != PLANNED)
		return call_directly(show->cast->team, &show->call.args, req);
	OK(shunt_plan_create(show->cast->team, &show->call.args, &show->plan));
	return shunt_plan_start(show->plan, show->example.seed % 2 ? req : NULL);
}

static bool is_right(struct performance *show)
{
	char *solution = example_solve(&show->example);
	size_t len = example_output(&show->example, show->cast->rank, &show->call, solution,
				    show->wanted);

	free(solution);
	return !len || !memcmp(show->wanted, show->call.args.dst, len);
}

static void give_buffer(struct performance *show, const struct memory *memory, size_t len)
{
	CHECK_GUARD(memory->bytes, memory->len - len - GUARD_LEN);
	CHECK_GUARD(memory->bytes + memory->len - GUARD_LEN, GUARD_LEN);
	test_memory_free(show->cast->job, memory);
}

int perform_wait(struct performance *show, int started)
{
	return show->req ? shunt_wait(show->req, -1) : started;
}

void perform_finish(struct performance *show, bool succeeded)
{
	const struct example_call *call = &show->call;

	if (succeeded && !is_right(show)) {
		/* A scan has one of two orders. */
		show->example.doubling = true;
		CHECK(is_right(show));
	}
	CHECK(!call->src_len ||
	      !memcmp(show->wanted + call->dst_len, call->args.src, call->src_len));
	if (show->plan)
		OK(shunt_plan_free(show->plan));
	give_buffer(show, &show->src, call->src_len);
	give_buffer(show, &show->dst, call->dst_len);
	free(show->wanted);
	free(call->arrays);
}

void perform(struct cast *cast, struct example example, enum manner manner)
{
	struct performance show;

	perform_prepare(&show, cast, example);
	OK(perform_wait(&show, perform_start(&show, manner)));
	perform_finish(&show, true);
}
