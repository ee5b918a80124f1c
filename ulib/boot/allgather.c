// SPDX-License-Identifier: MIT
/* Joins a job through the caller's own allgather. A job of one rank is the simplest case. */
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "boot/launcher.h"

struct gathered {
	struct shunt_boot boot;
	int (*allgather)(const void *mine, void *all, size_t len, void *arg);
	void *arg;
	/* Cards lie end to end, and each rank's stops at its entry in `ends`. */
	uint32_t *ends;
	uint8_t *cards;
};

static int gather(struct gathered *job, const void *mine, void *all, size_t len)
{
	int result = job->allgather(mine, all, len, job->arg);

	if (result)
		return shunt_fail(result < 0 ? result : -EIO, "the caller's allgather returned %d",
				  result);
	if (memcmp((char *)all + (size_t)job->boot.rank * len, mine, len) != 0)
		return shunt_fail(
			-EINVAL,
			"the caller's allgather did not put this rank's bytes at place %d; it must gather in rank order",
			job->boot.rank);
	return 0;
}

/* Leaves each card's length in `ends`, and returns the longest. */
static int gather_lengths(struct gathered *job, uint32_t len)
{
	uint32_t longest = 1;
	int err;

	job->ends = calloc((size_t)job->boot.size, sizeof(*job->ends));
	if (!job->ends)
		return shunt_fail_memory();
	err = gather(job, &len, job->ends, sizeof(len));
	if (err)
		return err;
	for (int rank = 0; rank < job->boot.size; rank++) {
		if (job->ends[rank] > SHUNT_CARD_MAX)
			return shunt_fail(-EPROTO, "the caller's allgather garbled rank %d's bytes",
					  rank);
		longest = MAX(longest, job->ends[rank]);
	}
	return (int)longest;
}

static void pack(struct gathered *job, size_t stride)
{
	uint32_t end = 0;
	uint8_t *shrunk;

	for (size_t rank = 0; rank < (size_t)job->boot.size; rank++) {
		memmove(job->cards + end, job->cards + rank * stride, job->ends[rank]);
		end += job->ends[rank];
		job->ends[rank] = end;
	}
	shrunk = realloc(job->cards, MAX(end, 1));
	if (shrunk)
		job->cards = shrunk;
}

static int publish(struct shunt_boot *boot, const void *card, size_t len)
{
	struct gathered *job = container_of(boot, struct gathered, boot);
	uint8_t padded[SHUNT_CARD_MAX] = { 0 };
	int stride = gather_lengths(job, (uint32_t)len);
	int err;

	if (stride < 0)
		return stride;
	job->cards = calloc((size_t)boot->size, (size_t)stride);
	if (!job->cards)
		return shunt_fail_memory();
	memcpy(padded, card, len);
	err = gather(job, padded, job->cards, (size_t)stride);
	if (!err)
		pack(job, (size_t)stride);
	return err;
}

static int fetch(struct shunt_boot *boot, int rank, void *card)
{
	struct gathered *job = container_of(boot, struct gathered, boot);
	uint32_t start = rank ? job->ends[rank - 1] : 0;

	memcpy(card, job->cards + start, job->ends[rank] - start);
	return (int)(job->ends[rank] - start);
}

static void close_job(struct shunt_boot *boot)
{
	struct gathered *job = container_of(boot, struct gathered, boot);

	free(job->cards);
	free(job->ends);
	free(job);
}

int shunt_allgather_open(const struct shunt_config *config, struct shunt_boot **boot)
{
	static const struct shunt_boot_ops ops = { "allgather", publish, fetch, close_job };
	struct gathered *job = malloc(sizeof(*job));

	if (!job)
		return shunt_fail_memory();
	*job = (struct gathered){
		.boot = { .ops = &ops, .rank = config->rank, .size = config->ranks },
		.allgather = config->allgather,
		.arg = config->arg,
	};
	*boot = &job->boot;
	return 0;
}

static int gather_alone(const void *mine, void *all, size_t len, void *arg)
{
	memcpy(all, mine, len);
	return 0;
}

int shunt_alone_open(struct shunt_boot **boot)
{
	static const struct shunt_boot_ops ops = { "alone", publish, fetch, close_job };
	static const struct shunt_config config = { .allgather = gather_alone, .ranks = 1 };
	int err = shunt_allgather_open(&config, boot);

	if (!err)
		(*boot)->ops = &ops;
	return err;
}
