// SPDX-License-Identifier: MIT
/*
 * A seeded random mix of all operations, checked against a model. Every rank draws
 * the same script and keeps the whole model, but makes only its own calls, at its
 * own pace. A step blocks only on steps before it in the script, so a hang is the
 * library's.
 */
#include <stdlib.h>
#include <string.h>

#include "harness.h"

#define LEN_BITS 18
#define ROOM ((size_t)1 << LEN_BITS)
#define MESSAGES 24
#define CELLS 12
/* A tag holds its sender, so that even a receive from any source has one right answer. */
#define TAG_BITS 3
#define HANDSHAKE_TAG (UINT64_C(1) << 62)

/* A message that no receive has been posted for. Ranks are the world's. */
struct message {
	int from;
	int to;
	int team;
	uint64_t tag;
	size_t len;
	uint64_t seed;
	/* Its buffers and requests, at both ends. */
	struct slot *slot;
};

struct slot {
	bool unmatched;
	uint8_t *out;
	uint8_t *in;
	struct shunt_req *send;
	struct shunt_req *receive;
	/* What the receive must give. */
	struct message wanted;
	size_t room;
	struct shunt_status status;
};

/* A range of every window, which one origin uses at one target. */
struct cell {
	int origin;
	int target;
	/* The latest put. */
	size_t len;
	uint64_t seed;
	uint64_t word;
	/* At the origin. */
	uint8_t *buf;
	struct shunt_req *req;
	bool getting;
};

struct mix {
	struct job *job;
	uint64_t state;
	/* The world, and the same ranks in reverse. */
	struct shunt_team *teams[2];
	struct memory pools[MEMORY_REGISTERED + 1];
	struct exposed exposed;
	struct slot slots[MESSAGES];
	/* In order of sending. */
	struct message messages[MESSAGES];
	int unmatched;
	struct cell cells[CELLS];
	/* What all ranks have added to this rank's last word. */
	uint64_t total;
};

static uint64_t draw(struct mix *mix, uint64_t limit)
{
	return test_random(&mix->state) % limit;
}

static size_t draw_len(struct mix *mix)
{
	return draw(mix, (size_t)1 << draw(mix, LEN_BITS + 1));
}

static int draw_rank(struct mix *mix)
{
	return (int)draw(mix, mix->job->size);
}

/* Buffer `index` of one of the kinds of memory. */
static uint8_t *draw_buffer(struct mix *mix, size_t index)
{
	return mix->pools[draw(mix, ARRAY_SIZE(mix->pools))].bytes + index * (ROOM + 1);
}

static int team_rank(const struct mix *mix, int team, int rank)
{
	return team ? mix->job->size - 1 - rank : rank;
}

static void finish_slot(struct mix *mix, struct slot *slot)
{
	const struct message *wanted = &slot->wanted;

	OK(shunt_wait_all(&slot->send, 1, -1));
	if (!slot->receive)
		return;
	FAILS(shunt_wait_all(&slot->receive, 1, -1), wanted->len > slot->room ? -EMSGSIZE : 0, "");
	CHECK_EQUAL(slot->status.tag, wanted->tag);
	CHECK_EQUAL(slot->status.len, wanted->len);
	CHECK_EQUAL(slot->status.peer, team_rank(mix, wanted->team, wanted->from));
	CHECK_DATA(slot->in, MIN(wanted->len, slot->room), wanted->seed);
	CHECK_GUARD(slot->in + MIN(wanted->len, slot->room), 1);
}

/* The model of matching: the earliest message that fits leaves the queue. */
static struct message match(struct mix *mix, struct message like, uint64_t ignore)
{
	struct message *message = mix->messages, found;

	while (message->to != like.to || message->team != like.team ||
	       (message->tag ^ like.tag) & ~ignore)
		message++;
	found = *message;
	mix->unmatched--;
	memmove(message, message + 1, (mix->messages + mix->unmatched - message) * sizeof(found));
	found.slot->unmatched = false;
	return found;
}

static void step_receive(struct mix *mix)
{
	struct message like, found;
	struct shunt_status probed;
	struct slot *slot;
	uint64_t ignore, style;
	int peer;

	if (!mix->unmatched)
		return;
	like = mix->messages[draw(mix, mix->unmatched)];
	ignore = draw(mix, 2) ? draw(mix, 1 << TAG_BITS) : 0;
	peer = draw(mix, 3) ? team_rank(mix, like.team, like.from) : SHUNT_ANY_PEER;
	style = draw(mix, 6);
	found = match(mix, like, ignore);
	slot = found.slot;
	slot->wanted = found;
	slot->room = draw(mix, 8) ? found.len + draw(mix, ROOM - found.len) : draw_len(mix);
	slot->in = draw_buffer(mix, MESSAGES + (slot - mix->slots));
	if (found.to != mix->job->rank)
		return;
	if (style == 0) {
		OK(shunt_probe(mix->teams[like.team], peer, like.tag, ignore, &probed, -1));
		CHECK(probed.tag == found.tag && probed.len == found.len);
	}
	test_guard(slot->in, MIN(found.len, slot->room) + 1);
	OK(shunt_recv(mix->teams[like.team], slot->in, slot->room, peer, like.tag, ignore,
		      &slot->status, &slot->receive));
	if (style == 1)
		finish_slot(mix, slot);
}

static void step_send(struct mix *mix)
{
	struct slot *slot = &mix->slots[draw(mix, MESSAGES)];
	struct message *message = &mix->messages[mix->unmatched];

	if (slot->unmatched)
		return;
	finish_slot(mix, slot);
	message->from = draw_rank(mix);
	message->to = draw_rank(mix);
	message->team = (int)draw(mix, 2);
	message->tag = (uint64_t)message->from << TAG_BITS | draw(mix, 1 << TAG_BITS);
	message->len = draw_len(mix);
	message->seed = draw(mix, UINT64_MAX);
	message->slot = slot;
	slot->out = draw_buffer(mix, slot - mix->slots);
	slot->unmatched = true;
	mix->unmatched++;
	if (message->from != mix->job->rank)
		return;
	test_fill(slot->out, message->len, message->seed);
	OK(shunt_send(mix->teams[message->team], slot->out, message->len,
		      team_rank(mix, message->team, message->to), message->tag, &slot->send));
}

static void step_cancel(struct mix *mix)
{
	struct shunt_req *req;

	if (draw_rank(mix) != mix->job->rank)
		return;
	OK(shunt_recv(mix->teams[1], NULL, 0, SHUNT_ANY_PEER, HANDSHAKE_TAG, 1, NULL, &req));
	OK(shunt_cancel(req));
	FAILS(shunt_wait(req, 0), -ECANCELED, "");
}

/* The words of all cells and the total come first, then the cells' bytes. */
static size_t cell_offset(const struct mix *mix, const struct cell *cell)
{
	return (CELLS + 1) * sizeof(uint64_t) + (cell - mix->cells) * ROOM;
}

static void finish_cell(struct mix *mix, struct cell *cell)
{
	if (cell->origin != mix->job->rank)
		return;
	OK(shunt_wait_all(&cell->req, 1, -1));
	if (cell->getting)
		CHECK_DATA(cell->buf, cell->len, cell->seed);
	else
		OK(shunt_flush(mix->exposed.window, cell->target, NULL));
}

/* A cell with nothing under way, and a new buffer. */
static struct cell *draw_cell(struct mix *mix, bool getting)
{
	struct cell *cell = &mix->cells[draw(mix, CELLS)];

	finish_cell(mix, cell);
	cell->getting = getting;
	cell->buf = draw_buffer(mix, (size_t)2 * MESSAGES + (cell - mix->cells));
	if (!getting) {
		cell->len = draw_len(mix);
		cell->seed = draw(mix, UINT64_MAX);
	}
	if (cell->origin == mix->job->rank)
		test_fill(cell->buf, cell->len, cell->seed + getting);
	return cell;
}

static void step_put(struct mix *mix)
{
	struct cell *cell = draw_cell(mix, false);
	struct shunt_req **how = draw(mix, 2) ? &cell->req : NULL;

	if (cell->origin == mix->job->rank)
		OK(shunt_put(mix->exposed.window, cell->buf, cell->len, cell->target,
			     cell_offset(mix, cell), how));
}

static void step_get(struct mix *mix)
{
	struct cell *cell = draw_cell(mix, true);
	struct shunt_req **how = draw(mix, 2) ? &cell->req : NULL;

	if (cell->origin == mix->job->rank)
		OK(shunt_get(mix->exposed.window, cell->buf, cell->len, cell->target,
			     cell_offset(mix, cell), how));
}

static void check_cell(const struct mix *mix, const struct cell *cell)
{
	CHECK_DATA(mix->exposed.memory.bytes + cell_offset(mix, cell), cell->len, cell->seed);
}

/* The target checks every earlier put from that origin too, and then lets it go on. */
static void step_notify(struct mix *mix)
{
	struct cell *cell = draw_cell(mix, false);
	unsigned int index = cell - mix->cells, slot;
	struct job *job = mix->job;
	uint64_t value;

	if (cell->origin == job->rank)
		OK(shunt_put_notify(mix->exposed.window, cell->buf, cell->len, cell->target,
				    cell_offset(mix, cell), index, cell->seed + 1, &cell->req));
	if (cell->target == job->rank) {
		OK(shunt_notify_wait(mix->exposed.window, index, 1, &slot, &value, -1));
		CHECK(slot == index && value == cell->seed + 1);
		for (struct cell *other = mix->cells; other < mix->cells + CELLS; other++)
			if (other->origin == cell->origin && other->target == cell->target)
				check_cell(mix, other);
		OK(shunt_send(job->world, NULL, 0, cell->origin, HANDSHAKE_TAG, NULL));
	}
	if (cell->origin == job->rank)
		OK(shunt_recv(job->world, NULL, 0, cell->target, HANDSHAKE_TAG, 0, NULL, NULL));
}

static void step_atomic(struct mix *mix)
{
	size_t index = draw(mix, CELLS);
	struct cell *cell = &mix->cells[index];
	struct shunt_window *window = mix->exposed.window;
	uint64_t before = cell->word, operand = draw(mix, UINT64_MAX), style = draw(mix, 3), old;

	if (style == 0)
		cell->word += operand;
	else if (style == 1)
		cell->word = operand;
	if (cell->target == mix->job->rank)
		mix->total += operand;
	if (cell->origin != mix->job->rank)
		return;
	if (style == 0)
		OK(shunt_fetch_add(window, operand, cell->target, index * 8, &old, NULL));
	else
		OK(shunt_compare_swap(window, before + style - 1, operand, cell->target, index * 8,
				      &old, NULL));
	CHECK_EQUAL(old, before);
	OK(shunt_fetch_add(window, operand, cell->target, (size_t)CELLS * 8, NULL, NULL));
}

static void step_collective(struct mix *mix)
{
	struct shunt_team *team = mix->teams[draw(mix, 2)];
	uint64_t base = draw(mix, UINT32_MAX), style = draw(mix, 3), size = mix->job->size;
	uint64_t value = base + mix->job->rank;

	if (style == 0) {
		OK(shunt_barrier(team, NULL));
		return;
	}
	OK(shunt_allreduce(team, &value, &value, 1, SHUNT_U64, style == 1 ? SHUNT_SUM : SHUNT_MAX,
			   NULL));
	CHECK_EQUAL(value, style == 1 ? base * size + size * (size - 1) / 2 : base + size - 1);
}

static void step_reconnect(struct mix *mix)
{
	int rank = draw_rank(mix), peer = draw_rank(mix);

	if (rank == mix->job->rank)
		OK(shunt_reconnect(mix->job->world, peer));
}

static void begin_mix(struct mix *mix)
{
	struct job *job = mix->job;

	mix->teams[0] = job->world;
	OK(shunt_team_split(job->world, 0, -job->rank, &mix->teams[1]));
	for (enum memory_kind kind = 0; kind < ARRAY_SIZE(mix->pools); kind++)
		mix->pools[kind] =
			test_memory_take(job, kind, (2 * MESSAGES + CELLS) * (ROOM + 1), NULL);
	mix->exposed = test_expose(job, (draw(mix, 3) + job->rank) % 3,
				   cell_offset(mix, mix->cells + CELLS), CELLS);
	/* In threes, so that a notification has earlier puts to vouch for. */
	for (int i = 0; i < CELLS; i++) {
		mix->cells[i].origin = i % 3 ? mix->cells[i - 1].origin : draw_rank(mix);
		mix->cells[i].target = i % 3 ? mix->cells[i - 1].target : draw_rank(mix);
	}
}

static void end_mix(struct mix *mix)
{
	while (mix->unmatched)
		step_receive(mix);
	for (int i = 0; i < MESSAGES; i++)
		finish_slot(mix, &mix->slots[i]);
	for (int i = 0; i < CELLS; i++)
		finish_cell(mix, &mix->cells[i]);
	test_sync(mix->job);
	for (int i = 0; i < CELLS; i++) {
		if (mix->cells[i].target == mix->job->rank) {
			check_cell(mix, &mix->cells[i]);
			CHECK_EQUAL(mix->exposed.words[i], mix->cells[i].word);
		}
	}
	CHECK_EQUAL(mix->exposed.words[CELLS], mix->total);
	test_withdraw(mix->job, &mix->exposed);
	for (size_t i = 0; i < ARRAY_SIZE(mix->pools); i++)
		test_memory_free(mix->job, &mix->pools[i]);
	OK(shunt_team_free(mix->teams[1]));
}

void test_mix(struct job *job, size_t steps, unsigned int reconnects_per_100)
{
	static void (*const kinds[])(struct mix * mix) = {
		step_send,    step_send,    step_send,	  step_send,   step_send,	step_send,
		step_receive, step_receive, step_receive, step_cancel, step_collective, step_put,
		step_put,     step_get,	    step_notify,  step_atomic,
	};
	static uint64_t mixes;
	struct mix mix = { .job = job, .state = test_seed() << 32 | mixes++ };

	begin_mix(&mix);
	for (size_t step = 0; step < steps; step++) {
		test_note("step %zu with --seed %u", step, (unsigned int)test_seed());
		kinds[draw(&mix, ARRAY_SIZE(kinds))](&mix);
		if (draw(&mix, 100) < reconnects_per_100)
			step_reconnect(&mix);
	}
	end_mix(&mix);
}

TEST(random_mix, 1)
{
	for (int round = 0; round < 6; round++)
		test_mix(job, test_scaled(2000), 0);
}
