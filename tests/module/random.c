// SPDX-License-Identifier: MIT
/*
 * Usage: random SEED ROUNDS
 *
 * A seeded driver of ioctl, mmap, fork and kill. In each round, workers change their memory from
 * two threads, and check against /proc/self/pagemap that no region whose pages have changed goes
 * unreported. Every other worker is killed partway. Afterwards the module must hold nothing.
 */
#include <err.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "client.h"
#include "sysfs.h"

#define WORKERS 4
#define STEPS 300
#define PAGES 48
#define SLOTS 24
#define ACCESS (PROT_READ | PROT_WRITE)

#define REQUIRE(condition) ((condition) ? (void)0 : errx(1, "line %d: %s", __LINE__, #condition))

struct range {
	uint8_t *start;
	size_t len;
};

/* A slot's index is its cookie. */
struct slot {
	bool used;
	int id;
	struct range range;
	uint64_t frames;
};

/* In memory that the workers share with the driver. */
struct tally {
	atomic_uint steps[WORKERS];
	atomic_ulong added;
	atomic_ulong changed;
};

static struct tally *tally;
static struct slot slots[SLOTS];
static struct client client;
static uint32_t seen;
static uint8_t *arena;

static struct range pick_range(unsigned int *seed, size_t longest)
{
	size_t first = (size_t)rand_r(seed) % PAGES;
	size_t count = 1 + (size_t)rand_r(seed) % longest;

	return (struct range){ arena + first * PAGE, MIN(count, PAGES - first) * PAGE };
}

/* The arena stays mapped throughout, so that nothing else comes to lie in it. */
static void change_memory(unsigned int *seed)
{
	static const int advice[] = { MADV_DONTNEED, MADV_FREE,		  MADV_REMOVE,
				      MADV_PAGEOUT,  MADV_POPULATE_WRITE, MADV_POPULATE_READ };
	struct range range = pick_range(seed, 3);
	int sharing = rand_r(seed) % 2 ? MAP_PRIVATE : MAP_SHARED;
	int choice = rand_r(seed) % 10;
	void *fresh;

	if (choice < (int)ARRAY_SIZE(advice)) {
		madvise(range.start, range.len, advice[choice]);
	} else if (choice < 8) {
		mprotect(range.start, range.len, rand_r(seed) % 4 ? ACCESS : PROT_READ);
	} else {
		fresh = mmap(choice == 8 ? range.start : NULL, range.len, ACCESS,
			     sharing | MAP_ANONYMOUS | (choice == 8 ? MAP_FIXED : 0), -1, 0);
		if (choice == 9)
			fresh = mremap(fresh, range.len, range.len, MREMAP_MAYMOVE | MREMAP_FIXED,
				       range.start);
		REQUIRE(fresh == range.start);
	}
}

static void *keep_changing(void *seed)
{
	for (;;) {
		change_memory(seed);
		usleep((useconds_t)rand_r(seed) % 4000);
	}
	return NULL;
}

/* As the library does it: the module is asked only if the generation has moved. */
static void collect(void)
{
	uint32_t generation = client.page->generation;
	uint64_t cookies[4];
	int count = generation == seen ? 0 : (int)ARRAY_SIZE(cookies);

	while (count == ARRAY_SIZE(cookies)) {
		count = client_collect(&client, cookies, ARRAY_SIZE(cookies));
		REQUIRE(count >= 0);
		for (int i = 0; i < count; i++) {
			REQUIRE(cookies[i] < SLOTS && slots[cookies[i]].used);
			slots[cookies[i]].used = false;
		}
	}
	seen = generation;
}

static void check(const struct slot *slot)
{
	if (!slot->used || frames_of(slot->range.start, slot->range.len) == slot->frames)
		return;
	collect();
	REQUIRE(!slot->used);
	tally->changed++;
}

static void add_or_remove(unsigned int *seed, struct slot *slot)
{
	if (slot->used) {
		REQUIRE(client_remove(&client, slot->id) == 0);
		slot->used = false;
		return;
	}
	slot->range = pick_range(seed, 8);
	slot->id = client_add(&client, slot->range.start, slot->range.len, rand_r(seed) % 2U,
			      (uint64_t)(slot - slots));
	REQUIRE(slot->id >= 0 || slot->id == -EFAULT || slot->id == -EAGAIN);
	slot->used = slot->id >= 0;
	/* As a pin would, for the other thread may have dropped the pages before the watch began.
	 */
	REQUIRE(!madvise(slot->range.start, slot->range.len, MADV_POPULATE_READ));
	slot->frames = frames_of(slot->range.start, slot->range.len);
	tally->added += slot->used;
}

/* Any outcome will do, short of harm, so it has a file of its own. */
static void call_with_noise(unsigned int *seed, const struct client *other)
{
	static const unsigned long requests[] = { SHUNT_IOCTL_ADD, SHUNT_IOCTL_REMOVE,
						  SHUNT_IOCTL_COLLECT };
	uint64_t values[] = { 0, 1, PAGE, -PAGE, (uintptr_t)arena, 1ULL << 47, rand_r(seed), 0 };
	uint64_t words[4];

	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		words[i] = values[rand_r(seed) % ARRAY_SIZE(values)];
	client_ioctl(other, requests[rand_r(seed) % ARRAY_SIZE(requests)], words);
}

static void fork_briefly(void)
{
	pid_t child = fork();
	int status;

	if (!child)
		_exit(client_remove(&client, 0) != -EPERM);
	REQUIRE(waitpid(child, &status, 0) == child && !status);
}

static _Noreturn void work(unsigned int seed, atomic_uint *steps)
{
	unsigned int thread_seed = ~seed;
	struct client other;
	pthread_t thread;

	REQUIRE(!client_open(&client) && !client_open(&other));
	arena = mmap(NULL, PAGES * PAGE, ACCESS, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	REQUIRE(!pthread_create(&thread, NULL, keep_changing, &thread_seed));
	for (; *steps < STEPS; ++*steps) {
		struct slot *slot = &slots[rand_r(&seed) % SLOTS];
		int choice = rand_r(&seed) % 100;

		check(slot);
		if (choice < 60)
			add_or_remove(&seed, slot);
		else if (choice < 80)
			change_memory(&seed);
		else if (choice < 99)
			call_with_noise(&seed, &other);
		else
			fork_briefly();
	}
	_exit(0);
}

static void run_round(unsigned int *seed)
{
	pid_t workers[WORKERS];
	int status;

	for (int i = 0; i < WORKERS; i++) {
		unsigned int own = (unsigned int)rand_r(seed);

		tally->steps[i] = 0;
		workers[i] = fork();
		REQUIRE(workers[i] >= 0);
		if (!workers[i])
			work(own, &tally->steps[i]);
	}
	for (int i = 0; i < WORKERS; i++) {
		unsigned int last = i < WORKERS / 2 ? (unsigned int)rand_r(seed) % STEPS : UINT_MAX;

		while (!waitpid(workers[i], &status, WNOHANG)) {
			if (tally->steps[i] >= last)
				kill(workers[i], SIGKILL);
			usleep(2000);
		}
		REQUIRE(!status || (WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL));
	}
}

int main(int argc, char **argv)
{
	unsigned int seed;

	REQUIRE(argc == 3);
	seed = (unsigned int)strtoul(argv[1], NULL, 0);
	tally = mmap(NULL, sizeof(*tally), ACCESS, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	for (unsigned long rounds = strtoul(argv[2], NULL, 0); rounds; rounds--)
		run_round(&seed);
	printf("seed %s: %lu regions added, %lu seen to change, each of them reported\n", argv[1],
	       tally->added, tally->changed);
	REQUIRE(tally->changed > 0);
	REQUIRE(sysfs_reaches("memory/opens", 0));
	REQUIRE(!sysfs_number("memory/regions") && !sysfs_number("memory/bytes"));
	return 0;
}
