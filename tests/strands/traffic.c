// SPDX-License-Identifier: MIT
/*
 * Mixed operations between all ranks, with every byte checked. A buffer is spoiled
 * and freed the moment that its request is done, and so is the place of a put.
 */
#include "strands.h"

#define LEN_MAX (512 * KIB)
#define SPOILED 0x5a

enum kind {
	SEND,
	RECEIVE,
	PUT_AND_NOTIFY,
	PUT_AND_FLUSH,
	GET,
	ADD
};

/* What one rank may have under way with another. */
static const enum kind lanes[] = {
	SEND, SEND, SEND, RECEIVE, RECEIVE, RECEIVE, PUT_AND_NOTIFY, PUT_AND_FLUSH, GET, ADD, ADD,
};

struct operation {
	bool busy;
	/* No flush or notification has vouched for this put yet. */
	bool landing;
	/* The operation, and the notification or flush behind it. */
	struct shunt_req *reqs[2];
	char *buf;
	size_t len;
	/* Its bytes are those of `noise` from here on; or the value that it should fetch. */
	uint64_t mark;
	uint64_t old;
	struct shunt_status status;
};

static struct flow {
	struct operation operations[ARRAY_SIZE(lanes)];
	uint64_t sends, receives, adds;
} flows[RANKS_MAX][RANKS_MAX];

/* Each rank's window. The last two have a part for each origin. */
static struct exposed {
	char noise[2 * LEN_MAX];
	uint64_t counters[RANKS_MAX];
	char places[RANKS_MAX][2][LEN_MAX];
} exposed[RANKS_MAX];

static char noise[2 * LEN_MAX], spoiled[LEN_MAX];
static uint64_t salt;

static size_t len_of(uint64_t bits)
{
	return (bits >> 8) % (LEN_MAX >> bits % 16) + 1;
}

/* A message's number gives its bytes, so one that is lost, repeated or overtaken shows. */
static uint64_t bits_of(uint64_t number)
{
	return (number + salt) * 0x9e3779b97f4a7c15 >> 24;
}

static void prepare(struct operation *operation, uint64_t bits, bool source)
{
	operation->len = len_of(bits);
	operation->mark = (bits >> 20) % LEN_MAX;
	operation->buf = malloc(operation->len);
	CHECK(operation->buf);
	memcpy(operation->buf, source ? noise + operation->mark : spoiled, operation->len);
}

static char *place_of(int rank, int peer, enum kind kind)
{
	return exposed[peer].places[rank][kind == PUT_AND_FLUSH];
}

static void start_put(struct operation *operation, enum kind kind, int rank, int peer)
{
	struct shunt_window *window = job.ranks[rank].window;
	char *place = place_of(rank, peer, kind);
	size_t offset = (size_t)(place - (char *)&exposed[peer]), first;

	CHECK(!memcmp(place, spoiled, operation->len));
	prepare(operation, random_below(UINT64_MAX), true);
	operation->landing = true;
	first = kind == PUT_AND_FLUSH || random_below(2) ? operation->len
							 : random_below(operation->len);
	OK(shunt_put(window, operation->buf, first, peer, offset, &operation->reqs[0]));
	if (kind == PUT_AND_FLUSH)
		OK(shunt_flush(window, peer, &operation->reqs[1]));
	else
		OK(shunt_put_notify(window, operation->buf + first, operation->len - first, peer,
				    offset + first, (unsigned int)rank, 1, &operation->reqs[1]));
}

static void start(struct operation *operation, enum kind kind, int rank, int peer)
{
	struct shunt_window *window = job.ranks[rank].window;
	struct shunt_team *world = job.ranks[rank].world;
	struct flow *flow = &flows[rank][peer];
	struct shunt_req **req = operation->reqs;

	operation->busy = true;
	if (kind == SEND) {
		prepare(operation, bits_of(flow->sends++), true);
		OK(shunt_send(world, operation->buf, operation->len, peer, 0, req));
	} else if (kind == RECEIVE) {
		prepare(operation, bits_of(flow->receives++), false);
		OK(shunt_recv(world, operation->buf, operation->len, peer, 0, 0, &operation->status,
			      req));
	} else if (kind == GET) {
		prepare(operation, random_below(UINT64_MAX), false);
		OK(shunt_get(window, operation->buf, operation->len, peer, operation->mark, req));
	} else if (kind == ADD) {
		operation->mark = flow->adds++;
		OK(shunt_fetch_add(window, 1, peer,
				   offsetof(struct exposed, counters) + rank * sizeof(uint64_t),
				   &operation->old, req));
	} else {
		start_put(operation, kind, rank, peer);
	}
}

static bool is_done(int ret)
{
	if (ret && ret != -ETIMEDOUT)
		FAIL("an operation has failed: %s", shunt_last_error());
	return !ret;
}

static void check_bytes(const struct operation *operation, const char *bytes)
{
	CHECK(!memcmp(bytes, noise + operation->mark, operation->len));
}

static void release(struct operation *operation)
{
	if (operation->buf)
		explicit_bzero(operation->buf, operation->len);
	free(operation->buf);
	operation->buf = NULL;
}

/* The data is checked the moment that it is vouched for, whatever the put's own request says. */
static void watch_put(struct operation *operation, enum kind kind, int rank, int peer)
{
	struct shunt_window *target = job.ranks[peer].window;

	if (kind == PUT_AND_FLUSH)
		operation->landing = !is_done(shunt_wait_all(&operation->reqs[1], 1, 0));
	else if (job.now >= job.ranks[peer].paused_until)
		operation->landing =
			!is_done(shunt_notify_wait(target, (unsigned int)rank, 1, NULL, NULL, 0));
	if (operation->landing)
		return;
	check_bytes(operation, place_of(rank, peer, kind));
	memset(place_of(rank, peer, kind), SPOILED, operation->len);
}

static void advance(struct operation *operation, enum kind kind, int rank, int peer)
{
	if (operation->landing)
		watch_put(operation, kind, rank, peer);
	if (!is_done(shunt_wait_all(operation->reqs, 2, 0)))
		return;
	if (operation->buf)
		check_bytes(operation, operation->buf);
	release(operation);
	CHECK(kind != RECEIVE || operation->status.len == operation->len);
	CHECK(kind != ADD || operation->old == operation->mark);
	operation->busy = operation->landing;
}

/* Whether the other end has started the operation that this one would complete. */
static bool is_owed(enum kind kind, int rank, int peer)
{
	return (kind == SEND && flows[rank][peer].sends < flows[peer][rank].receives) ||
	       (kind == RECEIVE && flows[rank][peer].receives < flows[peer][rank].sends);
}

/* Returns whether anything is left to do. */
static bool tend(int rank, int peer, unsigned int *count)
{
	bool left = false;

	for (size_t lane = 0; lane < ARRAY_SIZE(lanes); lane++) {
		struct operation *operation = &flows[rank][peer].operations[lane];
		bool owed = is_owed(lanes[lane], rank, peer);

		left |= operation->busy || owed;
		if (job.now < job.ranks[rank].paused_until || random_below(4))
			continue;
		if (operation->busy) {
			advance(operation, lanes[lane], rank, peer);
		} else if (owed || *count) {
			*count -= !owed;
			start(operation, lanes[lane], rank, peer);
		}
	}
	return left;
}

static bool step(unsigned int *count)
{
	bool left = false;

	for_each_rank(rank) for_each_rank(peer) left |= peer != rank && tend(rank, peer, count);
	job_step();
	return left;
}

void traffic_run(unsigned int count, uint64_t time)
{
	for (uint64_t end = job.now + time; job.now < end;)
		step(&count);
}

void traffic_drain(void)
{
	uint64_t deadline = job.now + PATIENCE;
	unsigned int count = 0;

	while (step(&count))
		CHECK(job.now < deadline);
}

void traffic_abandon(int rank, int peer)
{
	uint64_t deadline = job.now + PATIENCE;

	for (size_t lane = 0; lane < ARRAY_SIZE(lanes); lane++) {
		struct operation *operation = &flows[rank][peer].operations[lane];

		while (shunt_wait_all(operation->reqs, 2, 0) == -ETIMEDOUT) {
			CHECK(job.now < deadline);
			job_step();
		}
		release(operation);
	}
}

void traffic_message(int from, int to, size_t len)
{
	uint64_t deadline = job.now + PATIENCE;
	struct shunt_req *send, *receive;
	char *buf = zeroed(len);

	OK(shunt_send(job.ranks[from].world, noise, len, to, 1, &send));
	OK(shunt_recv(job.ranks[to].world, buf, len, from, 1, 0, NULL, &receive));
	while (!is_done(shunt_wait_all(&receive, 1, 0)) || !is_done(shunt_wait_all(&send, 1, 0))) {
		CHECK(job.now < deadline);
		job_step();
	}
	CHECK(!memcmp(buf, noise, len));
	free(buf);
}

static void create_window(int rank)
{
	OK(shunt_window_create(job.ranks[rank].world, &exposed[rank], sizeof(exposed[rank]),
			       RANKS_MAX, 0, &job.ranks[rank].window));
}

__attribute__((constructor)) static void make_noise(void)
{
	unsigned int state = 1;

	for (size_t i = 0; i < sizeof(noise); i++)
		noise[i] = (char)(rand_r(&state) >> 8);
	memset(spoiled, SPOILED, sizeof(spoiled));
	for (int rank = 0; rank < RANKS_MAX; rank++)
		memcpy(exposed[rank].noise, noise, sizeof(noise));
}

void traffic_open(void)
{
	salt = random_below(UINT64_MAX);
	memset(flows, 0, sizeof(flows));
	for_each_rank(rank)
	{
		memset(exposed[rank].counters, 0, sizeof(exposed[rank].counters));
		memset(exposed[rank].places, SPOILED, sizeof(exposed[rank].places));
	}
	job_together(create_window);
}

static void free_window(int rank)
{
	OK(shunt_window_free(job.ranks[rank].window));
}

void traffic_close(void)
{
	traffic_drain();
	job_together(free_window);
	for_each_rank(rank)
	{
		for_each_rank(peer)
		{
			CHECK(exposed[peer].counters[rank] == flows[rank][peer].adds);
			CHECK(!memcmp(place_of(rank, peer, PUT_AND_NOTIFY), spoiled, LEN_MAX));
			CHECK(!memcmp(place_of(rank, peer, PUT_AND_FLUSH), spoiled, LEN_MAX));
		}
	}
}
