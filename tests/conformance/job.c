// SPDX-License-Identifier: MIT
/* Contexts for the cases, and simple ways for their ranks to agree. */
#include <stdlib.h>
#include <string.h>

#include "harness.h"

void test_job_open(struct job *job, const struct shunt_config *config)
{
	OK(shunt_init(config, &job->ctx));
	job->world = shunt_world(job->ctx);
	job->rank = shunt_rank(job->world);
	job->size = shunt_size(job->world);
	CHECK(job->rank >= 0 && job->rank < job->size);
	job->next = (job->rank + 1) % job->size;
	job->previous = (job->rank + job->size - 1) % job->size;
}

/* Through rank 0, so that the other ranks stay strangers until a case has them talk. */
void test_allgather(struct job *job, const void *mine, void *all, size_t len)
{
	size_t total = len * job->size;

	if (job->rank) {
		OK(shunt_send(job->world, mine, len, 0, TEST_TAG, NULL));
		OK(shunt_recv(job->world, all, total, 0, TEST_TAG, 0, NULL, NULL));
		return;
	}
	memcpy(all, mine, len);
	for (int peer = 1; peer < job->size; peer++)
		OK(shunt_recv(job->world, (char *)all + peer * len, len, peer, TEST_TAG, 0, NULL,
			      NULL));
	for (int peer = 1; peer < job->size; peer++)
		OK(shunt_send(job->world, all, total, peer, TEST_TAG, NULL));
}

uint64_t test_sum(struct job *job, uint64_t mine)
{
	uint64_t *all = test_calloc(job->size, sizeof(*all));
	uint64_t sum = 0;

	test_allgather(job, &mine, all, sizeof(mine));
	for (int rank = 0; rank < job->size; rank++)
		sum += all[rank];
	free(all);
	return sum;
}

void test_sync(struct job *job)
{
	test_sum(job, 0);
}

static int allgather(const void *mine, void *all, size_t len, void *job)
{
	test_allgather(job, mine, all, len);
	return 0;
}

void test_config(struct job *job, struct shunt_config *config)
{
	config->size = sizeof(*config);
	config->allgather = allgather;
	config->rank = job->rank;
	config->ranks = job->size;
	config->arg = job;
}

void test_with(struct job *job, const char *settings, unsigned int flags,
	       void (*body)(struct job *job))
{
	struct shunt_config config = { .settings = settings, .flags = flags };
	struct job other = { .outer = job };

	test_config(job, &config);
	test_job_open(&other, &config);
	CHECK_EQUAL(other.rank, job->rank);
	CHECK_EQUAL(other.size, job->size);
	body(&other);
	OK(shunt_finalize(other.ctx));
}

struct shunt_team *test_team(struct job *job)
{
	struct shunt_team *team;

	OK(shunt_team_split(job->world, 0, 0, &team));
	return team;
}

uint64_t test_stat(struct job *job, const char *name)
{
	uint64_t value;

	OK(shunt_stat(job->ctx, name, &value));
	return value;
}

bool test_networked(struct job *job, int peer)
{
	struct shunt_route route;

	OK(shunt_route(job->world, peer, &route));
	return peer != job->rank && strcmp(route.transport, "shm") != 0;
}

void test_ring(struct job *job, void *out, void *in, size_t len, uint64_t tag)
{
	struct shunt_req *req;

	test_fill(out, len, tag * job->size + job->rank);
	OK(shunt_recv(job->world, in, len, job->previous, tag, 0, NULL, &req));
	OK(shunt_send(job->world, out, len, job->next, tag, NULL));
	OK(shunt_wait(req, -1));
	CHECK_DATA(in, len, tag * job->size + job->previous);
}

struct exposed test_expose(struct job *job, enum memory_kind kind, size_t len, unsigned int slots)
{
	struct exposed exposed = { .memory = test_memory_take(job, kind, len, NULL) };

	exposed.words = memset(exposed.memory.bytes, 0, len);
	OK(shunt_window_create(job->world, exposed.memory.bytes, len, slots, 0, &exposed.window));
	return exposed;
}

void test_withdraw(struct job *job, struct exposed *exposed)
{
	OK(shunt_window_free(exposed->window));
	test_memory_free(job, &exposed->memory);
}
