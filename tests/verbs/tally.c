// SPDX-License-Identifier: MIT
/* Reads Shunt's counters beside the kernel's. */
#include "tally.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WORDS (sizeof(struct tally) / sizeof(uint64_t))
/* Of a rail's even share. Measured rates divide the data, and under emulation they wander. */
#define LEAST_SHARE(len) ((len) / RAILS / 4)

void with_own_devices(struct job *job, const char *others, const char *settings,
		      void (*body)(struct job *job))
{
	char text[256];

	snprintf(text, sizeof(text), "rails = rxe%d,rxe%d%s\n%s", RAILS * job->rank,
		 RAILS * job->rank + 1, others, settings);
	test_with(job, text, 0, body);
}

struct flow interface_flow(const char *process, int index)
{
	FILE *file = fopen(test_text("/proc/%s/net/dev", process), "re");
	char line[512], *field = NULL;
	uint64_t fields[9];

	CHECK(file);
	while (!field && fgets(line, sizeof(line), file))
		field = strstr(line, test_text(" eth%d:", index));
	fclose(file);
	CHECK(field);
	field = strchr(field, ':') + 1;
	for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
		fields[i] = strtoull(field, &field, 10);
	return (struct flow){ .received = fields[0], .sent = fields[8] };
}

static struct tally read_counters(struct job *job)
{
	struct tally now = { .copied = test_stat(job, "bytes_copied"),
			     .direct = test_stat(job, "bytes_direct"),
			     .rearranged = test_stat(job, "bytes_rearranged") };

	for (int rail = 0; rail < RAILS; rail++) {
		int device = RAILS * job->rank + rail;
		struct flow flow = interface_flow("1", device);

		now.counted[rail] = test_stat(job, test_text("rxe%d:1.bytes_sent", device));
		now.counted[rail] += test_stat(job, test_text("rxe%d:1.bytes_received", device));
		now.sent[rail] = flow.sent;
		now.received[rail] = flow.received;
	}
	return now;
}

/* A barrier has no payload, and so adds to no count of Shunt's. */
void tally_start(struct job *job, struct tally *tally)
{
	OK(shunt_barrier(job->world, NULL));
	*tally = read_counters(job);
	OK(shunt_barrier(job->world, NULL));
}

void tally_stop(struct job *job, struct tally *tally)
{
	uint64_t before[WORDS], change[WORDS];
	struct tally now;

	OK(shunt_barrier(job->world, NULL));
	now = read_counters(job);
	OK(shunt_barrier(job->world, NULL));
	memcpy(before, tally, sizeof(before));
	memcpy(change, &now, sizeof(change));
	for (size_t i = 0; i < WORDS; i++)
		change[i] -= before[i];
	OK(shunt_allreduce(job->world, change, tally, WORDS, SHUNT_U64, SHUNT_SUM, NULL));
}

void check_striped(struct job *job, const struct tally *tally, uint64_t len)
{
	if (job->rank == 0)
		printf("KiB: %zu direct, %zu rearranged; on the rails %zu and %zu, on their interfaces %zu and %zu\n",
		       tally->direct / KIB, tally->rearranged / KIB, tally->counted[0] / KIB,
		       tally->counted[1] / KIB, tally->sent[0] / KIB, tally->sent[1] / KIB);
	CHECK_EQUAL(tally->copied, 0);
	CHECK_AT_MOST(len, tally->direct);
	CHECK_AT_MOST(tally->direct, tally->counted[0] + tally->counted[1]);
	for (int rail = 0; rail < RAILS; rail++) {
		/* Short packets count at both ends, but each has more than that in headers. */
		CHECK_AT_MOST(LEAST_SHARE(tally->direct), tally->counted[rail]);
		CHECK_AT_MOST(tally->counted[rail], tally->sent[rail]);
		CHECK_AT_MOST(tally->counted[rail], tally->received[rail]);
	}
}
