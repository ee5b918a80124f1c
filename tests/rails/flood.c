// SPDX-License-Identifier: MIT
/*
 * Keeps every rail busy with checked traffic. All ranks draw the same round, and
 * each aims it at the next. A source is spoiled as soon as its operation is done,
 * and a destination is guarded for a whole round after it has been checked, so
 * data that is sent again or lands late is found too.
 */
#include <stdlib.h>

#include "rails.h"

#define STEPS 64
#define ARENA (4 * MIB)
#define SUMS_MAX 8192
#define BLOCK_MAX (40 * KIB)
#define FLUSHED_TAG (TEST_TAG | 2)
/* The window holds a counter, the sources, and two arenas that puts take by turns. */
#define SOURCES GUARD_LEN
#define LANDINGS (SOURCES + ARENA)

enum action {
	SEND,
	PUT,
	GET,
	ADD
};

/* Its data has the same offset in every arena. */
struct step {
	enum action action;
	size_t offset;
	size_t len;
	struct shunt_status status;
	uint64_t ticket;
};

struct flood {
	struct job *job;
	uint64_t state;
	uint64_t round;
	struct exposed exposed;
	/* Two arenas, which receives and gets take by turns. */
	struct memory arrivals;
	/* How much of each turn's arenas has ever been used. */
	size_t used[2];
	struct step steps[STEPS];
	/* Each step's own, and then each step's receive. */
	struct shunt_req *reqs[2 * STEPS];
	/* Those of earlier rounds; and this round's, as a count and as the set that came back. */
	uint64_t tickets;
	unsigned int drawn;
	uint64_t seen;
	uint64_t sums[SUMS_MAX];
	uint8_t *blocks[2];
};

static uint64_t draw(struct flood *flood, uint64_t limit)
{
	return test_random(&flood->state) % limit;
}

static uint64_t seed_of(const struct flood *flood, int rank, size_t part)
{
	return flood->round << 40 | (uint64_t)rank << 32 | part;
}

static uint8_t *source(const struct flood *flood, const struct step *step)
{
	return flood->exposed.memory.bytes + SOURCES + step->offset;
}

static size_t landing(const struct flood *flood, size_t offset)
{
	return LANDINGS + flood->round % 2 * ARENA + offset;
}

static uint8_t *arrival(const struct flood *flood, size_t offset)
{
	return flood->arrivals.bytes + flood->round % 2 * ARENA + offset;
}

static uint64_t tag_of(const struct flood *flood, const struct step *step)
{
	return flood->round * STEPS + (step - flood->steps);
}

/* Most are short, a quarter may go ahead of their receives, and a few are long. */
static size_t draw_len(struct flood *flood)
{
	uint64_t class = draw(flood, 16);

	return draw(flood, class == 0 ? MIB : class <= 4 ? 48 * KIB : 200);
}

static void draw_round(struct flood *flood)
{
	static const enum action actions[] = { SEND, SEND, SEND, SEND, PUT, GET, ADD };
	size_t offset = 0, *used = &flood->used[flood->round % 2];

	flood->drawn = 0;
	flood->seen = 0;
	for (struct step *step = flood->steps; step < flood->steps + STEPS; step++) {
		size_t len = draw_len(flood);

		step->action = actions[draw(flood, ARRAY_SIZE(actions))];
		step->offset = offset;
		step->len = step->action == ADD ? 0 : MIN(len, ARENA - offset);
		test_fill(source(flood, step), step->len, seed_of(flood, flood->job->rank, offset));
		offset += step->len;
		flood->drawn += step->action == ADD;
	}
	*used = MAX(*used, offset);
}

static void check_guards(const struct flood *flood)
{
	size_t used = flood->used[flood->round % 2];

	CHECK_GUARD(arrival(flood, 0), used);
	CHECK_GUARD(flood->exposed.memory.bytes + landing(flood, 0), used);
}

/* Any tag matches, so a message out of order meets the wrong receive. */
static void post_receives(struct flood *flood, size_t first, size_t end)
{
	for (size_t i = first; i < end; i++) {
		struct step *step = &flood->steps[i];

		if (step->action == SEND)
			OK(shunt_recv(flood->job->world, arrival(flood, step->offset), step->len,
				      flood->job->previous, 0, ~TEST_TAG, &step->status,
				      &flood->reqs[STEPS + i]));
	}
}

static int start_step(struct flood *flood, struct step *step)
{
	struct shunt_req **req = &flood->reqs[step - flood->steps];
	struct shunt_window *window = flood->exposed.window;
	int peer = flood->job->next;

	if (step->action == SEND)
		return shunt_send(flood->job->world, source(flood, step), step->len, peer,
				  tag_of(flood, step), req);
	if (step->action == PUT)
		return shunt_put(window, source(flood, step), step->len, peer,
				 landing(flood, step->offset), req);
	if (step->action == GET)
		return shunt_get(window, arrival(flood, step->offset), step->len, peer,
				 SOURCES + step->offset, req);
	return shunt_fetch_add(window, 1, peer, 0, &step->ticket, req);
}

static void consume(struct flood *flood, const struct step *step, uint8_t *data, int from)
{
	CHECK_DATA(data, step->len, seed_of(flood, from, step->offset));
	test_guard(data, step->len);
}

static void finish_steps(struct flood *flood)
{
	size_t index;
	int result;

	while (!(result = shunt_wait_any(flood->reqs, ARRAY_SIZE(flood->reqs), &index, -1))) {
		const struct step *step = &flood->steps[index % STEPS];

		if (index >= STEPS) {
			CHECK_EQUAL(step->status.tag, tag_of(flood, step));
			CHECK_EQUAL(step->status.len, step->len);
			consume(flood, step, arrival(flood, step->offset), flood->job->previous);
		} else if (step->action == GET) {
			consume(flood, step, arrival(flood, step->offset), flood->job->next);
		} else if (step->action == ADD) {
			CHECK(step->ticket - flood->tickets < flood->drawn);
			flood->seen |= UINT64_C(1) << (step->ticket - flood->tickets);
		} else {
			test_guard(source(flood, step), step->len);
		}
	}
	FAILS(result, -ENOENT, "");
	CHECK_EQUAL(__builtin_popcountll(flood->seen), flood->drawn);
	flood->tickets += flood->drawn;
}

/* A notification, or a message after a flush, vouches for all of the round's puts. */
static void finish_puts(struct flood *flood)
{
	struct shunt_window *window = flood->exposed.window;
	struct job *job = flood->job;
	uint64_t value = flood->round + 1;

	if (draw(flood, 2)) {
		OK(shunt_put_notify(window, NULL, 0, job->next, 0, 0, value, NULL));
		OK(shunt_notify_wait(window, 0, 1, NULL, &value, -1));
		CHECK_EQUAL(value, flood->round + 1);
	} else {
		OK(shunt_flush(window, job->next, NULL));
		OK(shunt_send(job->world, NULL, 0, job->next, FLUSHED_TAG, NULL));
		OK(shunt_recv(job->world, NULL, 0, job->previous, FLUSHED_TAG, 0, NULL, NULL));
	}
	for (const struct step *step = flood->steps; step < flood->steps + STEPS; step++)
		if (step->action == PUT)
			consume(flood, step,
				flood->exposed.memory.bytes + landing(flood, step->offset),
				job->previous);
}

static void start_collectives(struct flood *flood, size_t count, size_t len,
			      struct shunt_req *reqs[2])
{
	struct job *job = flood->job;

	for (size_t i = 0; i < count; i++)
		flood->sums[i] = (flood->round + i) * (job->rank + 1);
	for (int peer = 0; peer < job->size; peer++)
		test_fill(flood->blocks[0] + peer * len, len, ~seed_of(flood, job->rank, peer));
	OK(shunt_allreduce(job->world, flood->sums, flood->sums, count, SHUNT_U64, SHUNT_SUM,
			   &reqs[0]));
	OK(shunt_alltoall(job->world, flood->blocks[0], flood->blocks[1], len, &reqs[1]));
}

static void check_collectives(const struct flood *flood, size_t count, size_t len)
{
	const struct job *job = flood->job;

	for (size_t i = 0; i < count; i++)
		CHECK_EQUAL(flood->sums[i], (flood->round + i) * job->size * (job->size + 1) / 2);
	for (int peer = 0; peer < job->size; peer++)
		CHECK_DATA(flood->blocks[1] + peer * len, len, ~seed_of(flood, peer, job->rank));
}

void test_flood(struct flood *flood)
{
	size_t early = draw(flood, STEPS), count = draw(flood, SUMS_MAX);
	size_t len = draw(flood, BLOCK_MAX);
	bool puts_first = draw(flood, 2);
	struct shunt_req *collectives[2];

	check_guards(flood);
	draw_round(flood);
	post_receives(flood, 0, early);
	test_sync(flood->job);
	start_collectives(flood, count, len, collectives);
	for (struct step *step = flood->steps; step < flood->steps + STEPS; step++)
		OK(start_step(flood, step));
	if (puts_first)
		finish_puts(flood);
	post_receives(flood, early, STEPS);
	finish_steps(flood);
	if (!puts_first)
		finish_puts(flood);
	OK(shunt_wait_all(collectives, 2, -1));
	check_collectives(flood, count, len);
	test_sync(flood->job);
	CHECK_EQUAL(flood->exposed.words[0], flood->tickets);
	flood->round++;
}

unsigned int test_flood_rails(struct flood *flood)
{
	struct tally before[RAILS], after[RAILS];
	unsigned int rails = 0;

	test_tally(flood->job, before);
	for (int round = 0; round < 3; round++)
		test_flood(flood);
	test_tally(flood->job, after);
	for (int rail = 0; rail < RAILS; rail++)
		rails |= (after[rail].bytes - before[rail].bytes >= REAL_TRAFFIC) << rail;
	return rails;
}

void test_flood_until(struct flood *flood, unsigned int rails)
{
	for (unsigned int used; (used = test_flood_rails(flood)) != rails;)
		test_note("to have traffic on the set of rails %#x, not %#x", rails, used);
	test_note("%s", "");
}

struct flood *test_flood_open(struct job *job, enum memory_kind kind)
{
	struct flood *flood = test_calloc(1, sizeof(*flood));

	flood->job = job;
	flood->state = test_seed();
	flood->exposed = test_expose(job, kind, LANDINGS + 2 * ARENA, 1);
	flood->arrivals = test_memory_take(job, kind, 2 * ARENA, NULL);
	test_guard(flood->exposed.memory.bytes + LANDINGS, 2 * ARENA);
	test_guard(flood->arrivals.bytes, 2 * ARENA);
	for (int i = 0; i < 2; i++)
		flood->blocks[i] = test_calloc(job->size, BLOCK_MAX);
	return flood;
}

void test_flood_close(struct flood *flood)
{
	for (int i = 0; i < 2; i++, flood->round++) {
		check_guards(flood);
		free(flood->blocks[i]);
	}
	test_withdraw(flood->job, &flood->exposed);
	test_memory_free(flood->job, &flood->arrivals);
	free(flood);
}
