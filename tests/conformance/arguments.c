// SPDX-License-Identifier: MIT
/* Bad arguments get an error that names the cause, and change nothing. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "harness.h"

/* An unrelated failure comes first, so that the text cannot be left over from the last check. */
#define REFUSED_WITH(code, call, cause)                                     \
	(FAILS(shunt_stat(job->ctx, "?", &(uint64_t){ 0 }), ANY_ERROR, ""), \
	 FAILS(call, code, cause))
#define REFUSED(call, cause) REFUSED_WITH(-EINVAL, call, cause)

#define NO_CONTEXT "context|ctx"
#define NO_BUFFER "buf|src|dst"
#define NO_RESULT "NULL"

static int fail_to_gather(const void *mine, void *all, size_t len, void *arg)
{
	return -EIO;
}

TEST(arguments_of_init, 1)
{
	struct shunt_config good = { 0 }, config;
	struct shunt *ctx;

	test_config(job, &good);
	REFUSED(shunt_init(&good, NULL), NO_CONTEXT "|" NO_RESULT);
	REFUSED(shunt_finalize(NULL), NO_CONTEXT);
	config = good;
	config.size = 0;
	REFUSED(shunt_init(&config, &ctx), "size");
	config = good;
	config.flags = 1U << 30;
	REFUSED(shunt_init(&config, &ctx), "flags");
	config = good;
	config.rank = config.ranks;
	REFUSED(shunt_init(&config, &ctx), "rank");
	config.rank = config.ranks = 0;
	REFUSED(shunt_init(&config, &ctx), "rank");
	config = good;
	config.settings = "eagre_limit = 1";
	REFUSED(shunt_init(&config, &ctx), "eagre_limit.*eager_limit");
	config.settings = "unexpected_limit = plenty";
	REFUSED(shunt_init(&config, &ctx), "unexpected_limit.*plenty|plenty.*unexpected_limit");
	config.settings = "transports = pigeon";
	REFUSED(shunt_init(&config, &ctx), "pigeon");
	config = good;
	config.allgather = fail_to_gather;
	config.ranks = job->size + 1;
	REFUSED_WITH(ANY_ERROR, shunt_init(&config, &ctx), "allgather");
}

TEST(arguments_of_teams, 1)
{
	int twice[] = { job->rank, job->rank }, beyond[] = { job->rank, job->size };
	struct shunt_team *world = job->world, *team;

	CHECK(!shunt_world(NULL));
	REFUSED(shunt_rank(NULL), "team");
	REFUSED(shunt_size(NULL), "team");
	REFUSED(shunt_world_rank(NULL, 0), "team");
	REFUSED(shunt_world_rank(world, job->size), "rank|peer");
	REFUSED(shunt_world_rank(world, -1), "rank|peer");
	REFUSED(shunt_team_split(NULL, 0, 0, &team), "team");
	REFUSED(shunt_team_split(world, -2, 0, &team), "colou?r");
	REFUSED(shunt_team_split(world, 0, 0, NULL), NO_RESULT);
	REFUSED(shunt_team_create(NULL, twice, 1, 0, &team), "team");
	REFUSED(shunt_team_create(world, NULL, 1, 0, &team), "ranks|list");
	REFUSED(shunt_team_create(world, twice, 0, 0, &team), "count|list");
	REFUSED(shunt_team_create(world, twice, -1, 0, &team), "count|list");
	REFUSED(shunt_team_create(world, twice, 2, 0, &team), "twice|once|count");
	REFUSED(shunt_team_create(world, beyond, 2, 0, &team), "rank|peer|count");
	REFUSED(shunt_team_create(world, twice, 1, 0, NULL), NO_RESULT);
	if (job->size > 1)
		REFUSED(shunt_team_create(world, &job->next, 1, 0, &team), "list|caller");
	REFUSED(shunt_team_free(NULL), "team");
	REFUSED(shunt_team_free(world), "world");
	REFUSED(shunt_team_dead(NULL, twice, 2), "team");
	REFUSED(shunt_team_dead(world, NULL, 2), "ranks|" NO_RESULT);
	REFUSED(shunt_team_dead(world, twice, -1), "room");
}

TEST(arguments_of_memory, 1)
{
	struct shunt *ctx = job->ctx;
	uint8_t local[64];
	void *buf;

	REFUSED(shunt_alloc(NULL, 1, 0, &buf), NO_CONTEXT);
	REFUSED(shunt_alloc(ctx, 1, 1U << 30, &buf), "flags");
	REFUSED(shunt_alloc(ctx, 1, 0, NULL), NO_RESULT);
	REFUSED_WITH(-ENOMEM, shunt_alloc(ctx, SIZE_MAX, 0, &buf), "bytes");
	REFUSED_WITH(-ENOMEM, shunt_alloc(ctx, SIZE_MAX / 4, 0, &buf), "bytes");
	OK(shunt_alloc(ctx, 64, 0, &buf));
	REFUSED(shunt_free(NULL, buf), NO_CONTEXT);
	REFUSED(shunt_free(ctx, local), "shunt_alloc");
	REFUSED(shunt_free(ctx, (char *)buf + 8), "shunt_alloc");
	REFUSED(shunt_deregister(ctx, buf), "register");
	OK(shunt_free(ctx, buf));
	REFUSED(shunt_free(ctx, buf), "shunt_alloc");

	REFUSED(shunt_register(NULL, local, 64, 0), NO_CONTEXT);
	REFUSED(shunt_register(ctx, NULL, 64, 0), NO_BUFFER);
	REFUSED(shunt_register(ctx, local, SIZE_MAX, 0), "len|bytes");
	REFUSED(shunt_register(ctx, local, 64, 1U << 30), "flags");
	OK(shunt_register(ctx, local, 64, 0));
	REFUSED_WITH(-EEXIST, shunt_register(ctx, local + 63, 1, 0), "overlap");
	REFUSED(shunt_deregister(NULL, local), NO_CONTEXT);
	REFUSED(shunt_deregister(ctx, local + 1), "register");
	REFUSED(shunt_free(ctx, local), "shunt_alloc");
	OK(shunt_deregister(ctx, local));
	REFUSED(shunt_deregister(ctx, local), "register");
}

TEST(arguments_of_messages, 1)
{
	struct shunt_team *world = job->world;
	struct shunt_status status;
	struct shunt_req *req;
	uint8_t byte = 0;

	REFUSED(shunt_send(NULL, &byte, 1, 0, 0, NULL), "team");
	REFUSED(shunt_send(world, NULL, 1, 0, 0, NULL), NO_BUFFER);
	REFUSED(shunt_send(world, &byte, 1, job->size, 0, &req), "peer|rank");
	REFUSED(shunt_send(world, &byte, 1, SHUNT_ANY_PEER, 0, NULL), "peer|rank");
	REFUSED(shunt_send(world, &byte, -1, 0, 0, &req), "len|bytes");
	REFUSED(shunt_recv(NULL, &byte, 1, 0, 0, 0, NULL, NULL), "team");
	REFUSED(shunt_recv(world, NULL, 1, 0, 0, 0, NULL, &req), NO_BUFFER);
	REFUSED(shunt_recv(world, &byte, 1, job->size, 0, 0, NULL, NULL), "peer|rank");
	REFUSED(shunt_recv(world, &byte, 1, -2, 0, 0, NULL, &req), "peer|rank");
	REFUSED(shunt_probe(NULL, 0, 0, 0, &status, 0), "team");
	REFUSED(shunt_probe(world, job->size, 0, 0, &status, 0), "peer|rank");
	REFUSED(shunt_probe(world, 0, 0, 0, &status, -2), "timeout");
	REFUSED(shunt_barrier(NULL, NULL), "team");
	REFUSED(shunt_allreduce(NULL, &byte, &byte, 1, SHUNT_U8, SHUNT_SUM, NULL), "team");
	REFUSED(shunt_allreduce(world, NULL, &byte, 1, SHUNT_U8, SHUNT_SUM, NULL), NO_BUFFER);
	REFUSED(shunt_allreduce(world, &byte, &byte, 1, 99, SHUNT_SUM, NULL), "type");
	REFUSED(shunt_allreduce(world, &byte, &byte, 1, SHUNT_U8, 50, NULL), "\\bop");
	OK(shunt_barrier(world, NULL));
}

TEST(arguments_of_waits, 1)
{
	struct shunt_config config = { 0 };
	struct shunt_req *reqs[2];
	struct job other;
	size_t index;
	int fd;

	test_config(job, &config);
	test_job_open(&other, &config);
	OK(shunt_recv(job->world, NULL, 0, 0, 0, 0, NULL, &reqs[0]));
	OK(shunt_recv(other.world, NULL, 0, 0, 0, 0, NULL, &reqs[1]));
	REFUSED(shunt_wait(NULL, 0), "req");
	REFUSED(shunt_wait(reqs[0], -2), "timeout");
	REFUSED(shunt_wait_any(NULL, 1, &index, 0), "req");
	REFUSED(shunt_wait_any(reqs, 1, NULL, 0), "index");
	REFUSED(shunt_wait_any(reqs, 1, &index, -2), "timeout");
	REFUSED(shunt_wait_any(reqs, 2, &index, 0), "context");
	REFUSED(shunt_wait_all(NULL, 1, 0), "req");
	REFUSED(shunt_wait_all(reqs, 1, -2), "timeout");
	REFUSED(shunt_wait_all(reqs, 2, 0), "context");
	REFUSED(shunt_cancel(NULL), "req");
	REFUSED(shunt_progress(NULL), NO_CONTEXT);
	REFUSED(shunt_descriptor(NULL, &fd), NO_CONTEXT);
	REFUSED(shunt_descriptor(job->ctx, NULL), "fd|" NO_RESULT);
	for (int i = 0; i < 2; i++) {
		OK(shunt_cancel(reqs[i]));
		FAILS(shunt_wait(reqs[i], 0), -ECANCELED, "");
	}
	OK(shunt_finalize(other.ctx));
}

static void refuse_transfers(struct job *job, struct shunt_window *window)
{
	uint64_t word = 1;

	REFUSED(shunt_put(NULL, &word, 8, 0, 0, NULL), "window");
	REFUSED(shunt_put(window, NULL, 8, 0, 0, NULL), NO_BUFFER);
	REFUSED(shunt_put(window, &word, 8, job->size, 0, NULL), "peer|rank");
	REFUSED(shunt_put(window, &word, 8, SHUNT_ALL_PEERS, 0, NULL), "peer|rank");
	REFUSED(shunt_get(NULL, &word, 8, 0, 0, NULL), "window");
	REFUSED(shunt_get(window, NULL, 8, 0, 0, NULL), NO_BUFFER);
	REFUSED(shunt_get(window, &word, 8, -1, 0, NULL), "peer|rank");
	REFUSED(shunt_put_notify(NULL, &word, 8, 0, 0, 0, 1, NULL), "window");
	REFUSED(shunt_put_notify(window, NULL, 8, 0, 0, 0, 1, NULL), NO_BUFFER);
	REFUSED(shunt_put_notify(window, &word, 8, job->size, 0, 0, 1, NULL), "peer|rank");
	REFUSED(shunt_put_notify(window, &word, 8, 0, 0, 0, 0, NULL), "value");
	REFUSED(shunt_fetch_add(NULL, 1, 0, 0, NULL, NULL), "window");
	REFUSED(shunt_fetch_add(window, 1, job->size, 0, NULL, NULL), "peer|rank");
	REFUSED(shunt_fetch_add(window, 1, 0, 4, NULL, NULL), "align");
	REFUSED(shunt_compare_swap(NULL, 0, 1, 0, 0, NULL, NULL), "window");
	REFUSED(shunt_compare_swap(window, 0, 1, -1, 0, NULL, NULL), "peer|rank");
	REFUSED(shunt_compare_swap(window, 0, 1, 0, 1, NULL, NULL), "align");
	REFUSED(shunt_flush(NULL, 0, NULL), "window");
	REFUSED(shunt_flush(window, job->size, NULL), "peer|rank");
	REFUSED(shunt_flush(window, -2, NULL), "peer|rank");
}

TEST(arguments_of_windows, 1)
{
	struct exposed exposed = test_expose(job, MEMORY_SHUNT, 24, 4);
	uint8_t *bytes = exposed.memory.bytes;
	struct shunt_window *window;
	unsigned int slot;
	uint64_t value;

	REFUSED(shunt_window_create(NULL, bytes, 8, 0, 0, &window), "team");
	REFUSED(shunt_window_create(job->world, NULL, 8, 0, 0, &window), NO_BUFFER);
	REFUSED(shunt_window_create(job->world, bytes, 8, 0, 1U << 30, &window), "flags");
	REFUSED(shunt_window_create(job->world, bytes, 8, 0, 0, NULL), NO_RESULT);
	REFUSED(shunt_window_free(NULL), "window");
	REFUSED_WITH(-EBUSY, shunt_free(job->ctx, bytes), "window");
	refuse_transfers(job, exposed.window);
	REFUSED(shunt_notify_wait(NULL, 0, 1, &slot, &value, 0), "window");
	REFUSED_WITH(ANY_ERROR, shunt_notify_wait(exposed.window, 0, 0, &slot, &value, -1), "slot");
	REFUSED_WITH(ANY_ERROR, shunt_notify_wait(exposed.window, 2, 3, &slot, &value, -1), "slot");
	REFUSED_WITH(ANY_ERROR, shunt_notify_wait(exposed.window, 2, -1, &slot, &value, -1),
		     "slot");
	REFUSED(shunt_notify_wait(exposed.window, 0, 1, &slot, &value, -2), "timeout");

	/* What counts is the word's address at the target, not its offset. */
	OK(shunt_window_create(job->world, bytes + 4, 20, 0, 0, &window));
	REFUSED(shunt_fetch_add(window, 1, job->next, 0, NULL, NULL), "align");
	OK(shunt_fetch_add(window, 1, job->next, 4, NULL, NULL));
	OK(shunt_window_free(window));
	CHECK(exposed.words[0] == 0 && exposed.words[1] == 1 && exposed.words[2] == 0);
	test_withdraw(job, &exposed);
}

static void count_fact(const struct shunt_fact *fact, void *count)
{
	CHECK(*fact->name && *fact->value + *fact->origin && *fact->detail);
	++*(int *)count;
}

TEST(arguments_of_inspection, 1)
{
	struct shunt_route route;
	uint64_t value;
	int count = 0;

	REFUSED(shunt_inspect(NULL, SHUNT_STATS, count_fact, &count), NO_CONTEXT);
	REFUSED(shunt_inspect(job->ctx, 99, count_fact, &count), "topic");
	REFUSED(shunt_inspect(job->ctx, SHUNT_STATS, NULL, &count), "visit");
	REFUSED(shunt_stat(NULL, "peers", &value), NO_CONTEXT);
	REFUSED(shunt_stat(job->ctx, NULL, &value), "name");
	REFUSED(shunt_stat(job->ctx, "peers", NULL), "value|" NO_RESULT);
	REFUSED_WITH(ANY_ERROR, shunt_stat(job->ctx, "pears", &value), "pears");
	REFUSED_WITH(ANY_ERROR, shunt_stat(job->ctx, "eth9.1.failures", &value), "eth9.1");
	REFUSED(shunt_route(NULL, 0, &route), "team");
	REFUSED(shunt_route(job->world, job->size, &route), "peer|rank");
	REFUSED(shunt_route(job->world, 0, NULL), "route|" NO_RESULT);
	REFUSED(shunt_reconnect(NULL, 0), "team");
	REFUSED(shunt_reconnect(job->world, -1), "peer|rank");
	CHECK_EQUAL(count, 0);
}

static void name_fact(const struct shunt_fact *fact, void *name)
{
	snprintf(name, 128, "%s.%s", fact->origin, fact->name);
}

TEST(inspection_of_rails, 1)
{
	char name[128] = "";
	uint64_t value = 1;

	OK(shunt_inspect(job->ctx, SHUNT_RAIL_STATS, name_fact, name));
	if (!*name) {
		test_skip("it needs a network rail");
		return;
	}
	OK(shunt_stat(job->ctx, name, &value));
	CHECK_EQUAL(value, 0);
	name[strlen(name) - 1] = 'z';
	REFUSED_WITH(ANY_ERROR, shunt_stat(job->ctx, name, &value), "recoveries");
}

TEST(inspection, 1)
{
	const char *allowed = getenv("SHUNT_TRANSPORTS");
	uint64_t messages = test_stat(job, "messages_sent"), bytes = test_stat(job, "bytes_sent");
	uint8_t out[100], in[100];
	struct shunt_route route;

	CHECK(!strcmp(shunt_version(), SHUNT_VERSION));
	test_ring(job, out, in, sizeof(in), 0);
	CHECK_EQUAL(test_stat(job, "messages_sent"), messages + 1);
	CHECK_EQUAL(test_stat(job, "bytes_sent"), bytes + sizeof(out));
	for (enum shunt_topic topic = SHUNT_SETTINGS; topic <= SHUNT_STATS; topic++) {
		int count = 0;

		OK(shunt_inspect(job->ctx, topic, count_fact, &count));
		CHECK(count > 0);
	}
	for (int peer = 0; peer < job->size; peer++) {
		OK(shunt_route(job->world, peer, &route));
		CHECK(*route.transport && *route.reason);
		CHECK(peer == job->rank || !allowed || strcasestr(allowed, route.transport));
	}
}
