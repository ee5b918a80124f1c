// SPDX-License-Identifier: MIT
/*
 * Counts what the registration cache costs, on two ranks with the module and a NIC. Each line of
 * output is a figure, the most that it may be or "-", and its name.
 */
#include <err.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#include "core/pin.h"

#define REGIONS 100000
#define SAMPLES 200
#define MESSAGES 1000
#define MESSAGE (256 * KIB)
#define PAGE (4 * KIB)
/* Regions start a page apart and overlap, so that all of them fit in the guest. */
#define REGION (3 * PAGE)
#define BLOCK (2 * MIB)

/* The tracer counts stops of this kind between two SIGUSR1. */
static volatile struct {
	enum __ptrace_request step;
	long stops;
} * trace;

static struct shunt *ctx;

static void must(int ret)
{
	if (ret)
		errx(1, "%s", shunt_last_error());
}

static char *map(size_t len, int flags)
{
	char *buf = mmap(NULL, len, PROT_READ | PROT_WRITE, flags | MAP_ANONYMOUS | MAP_POPULATE,
			 -1, 0);

	if (buf == MAP_FAILED)
		err(1, "mmap");
	return buf;
}

static int run_tracer(pid_t child)
{
	bool counting = false;
	int status;

	while (waitpid(child, &status, 0) == child && WIFSTOPPED(status)) {
		long signal = WSTOPSIG(status);

		counting ^= signal == SIGUSR1;
		trace->stops += signal == SIGTRAP;
		ptrace(counting ? trace->step : PTRACE_CONT, child, NULL,
		       signal == SIGUSR1 || signal == SIGTRAP ? 0 : signal);
	}
	return status != 0;
}

static void transfer(const char *buf, size_t len)
{
	shunt_pin_release(ctx, shunt_pin_acquire(ctx, ctx->rails[1], buf, len,
						 SHUNT_ACCESS_REMOTE_READ, false));
}

static noinline long stops_for(const char *buf)
{
	trace->stops = 0;
	raise(SIGUSR1);
	if (buf)
		transfer(buf, PAGE);
	raise(SIGUSR1);
	return trace->stops;
}

/* Over first and later hits, anywhere in the cache. */
static long worst_hit(const char *space, enum __ptrace_request step)
{
	unsigned int seed = step;
	long worst = 0, idle;

	trace->step = step;
	idle = stops_for(NULL);
	for (int i = 0; i < SAMPLES; i++) {
		const char *buf = space + rand_r(&seed) % (REGIONS * PAGE);

		for (int again = 0; again < 2; again++) {
			long stops = stops_for(buf) - idle;

			worst = MAX(worst, stops);
		}
	}
	return worst;
}

static long invalidations(void)
{
	FILE *file = fopen("/sys/class/misc/shunt/memory/invalidations", "re");
	char text[32];

	if (!file || !fgets(text, sizeof(text), file))
		err(1, "memory/invalidations");
	fclose(file);
	return strtol(text, NULL, 10);
}

static long callbacks_for_unmapping(char *buf, size_t pages)
{
	long before = invalidations();

	for (size_t page = 0; page < pages; page++)
		munmap(buf + page * PAGE, PAGE);
	return invalidations() - before;
}

static void fill_the_cache(void)
{
	size_t len = (REGIONS - 1) * PAGE + REGION;
	char *space = map(len + 2 * BLOCK + 1000 * PAGE, MAP_PRIVATE);
	uint64_t registrations = ctx->stats.registrations;
	uint64_t pinned = ctx->stats.pinned_bytes;

	space += -(uintptr_t)space % BLOCK;
	for (size_t i = 0; i < REGIONS; i++)
		transfer(space + i * PAGE, REGION);
	if (ctx->stats.pinned_bytes - pinned != REGIONS * REGION)
		errx(1, "fewer than %d regions are cached", REGIONS);
	printf("%ld 99 instructions in a hit and its release, among %d regions\n",
	       worst_hit(space, PTRACE_SINGLESTEP), REGIONS);
	printf("%ld 0 system calls in them\n", worst_hit(space, PTRACE_SYSCALL) / 2);
	if (ctx->stats.registrations - registrations != REGIONS)
		errx(1, "some of the hits were misses");
	printf("%ld 0 callbacks for 1000 munmaps of the same mapping, beyond the regions' 2 MiB blocks\n",
	       callbacks_for_unmapping(space + roundup(len, BLOCK), 1000));
	/* Linux announces a change to the whole block in which it first splits a mapping. */
	printf("%ld - callbacks for 1 munmap in the last block, which %zu regions share\n",
	       callbacks_for_unmapping(space + len, 1), len % BLOCK / PAGE);
	if (!callbacks_for_unmapping(space, 1))
		errx(1, "the count of callbacks does not move");
}

static void reuse_a_buffer(struct shunt_team *world)
{
	const char *role = shunt_rank(world) ? "receiver" : "sender";
	char *buf = malloc(MESSAGE);

	if (!buf)
		err(1, "malloc");
	must(shunt_send(world, NULL, 0, !shunt_rank(world), 0, NULL));
	must(shunt_recv(world, NULL, 0, !shunt_rank(world), 0, 0, NULL, NULL));
	ctx->stats.bytes_copied = 0;
	for (int i = 0; i < MESSAGES; i++) {
		memset(buf, i + shunt_rank(world), MESSAGE);
		must(shunt_rank(world) ? shunt_recv(world, buf, MESSAGE, 0, 0, 0, NULL, NULL)
				       : shunt_send(world, buf, MESSAGE, 1, 0, NULL));
		if (buf[MESSAGE - 1] != (char)i)
			errx(1, "message %d is wrong", i);
	}
	printf("%" PRIu64 " 1 registrations of the %s's malloc buffer, in %d messages\n",
	       ctx->stats.registrations, role, MESSAGES);
	if (!shunt_rank(world))
		printf("%" PRIu64 " 0 bytes copied in them\n", ctx->stats.bytes_copied);
	fflush(stdout);
}

int main(void)
{
	/* With no helper thread and no other, the cache may be called without the lock. */
	struct shunt_config config = { .size = sizeof(config), .flags = SHUNT_INIT_NO_HELPER };
	pid_t child;

	trace = (void *)map(sizeof(*trace), MAP_SHARED);
	child = fork();
	if (child)
		return child < 0 || run_tracer(child);
	ptrace(PTRACE_TRACEME, 0, NULL, NULL);
	must(shunt_init(&config, &ctx));
	if (ctx->host.size != 2 || !shunt_module_present(&ctx->module) || ctx->rail_count < 2)
		errx(1, "it takes two ranks, the module and a NIC; bench/memory provides them");
	reuse_a_buffer(shunt_world(ctx));
	if (!ctx->host.rank)
		fill_the_cache();
	return shunt_finalize(ctx);
}
