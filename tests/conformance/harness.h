/* SPDX-License-Identifier: MIT */
/*
 * What conformance cases are written with. Every rank runs every chosen case, in
 * order of name, through shunt.h alone. The first failed check ends its rank, and
 * the launcher then ends the job.
 */
#ifndef CONFORMANCE_HARNESS_H
#define CONFORMANCE_HARNESS_H

#include <alloca.h>
#include <shunt.h>

#include "base/util.h"

struct job {
	struct shunt *ctx;
	struct shunt_team *world;
	int rank;
	int size;
	/* Neighbours in a ring of all ranks. */
	int next;
	int previous;
	/* Inside test_with(): the job that it was called on. */
	struct job *outer;
};

struct test_case {
	const char *name;
	void (*run)(struct job *job);
	int least_ranks;
	bool whole_job;
	struct test_case *next;
};

void test_add(struct test_case *test);

#define TEST_DEFINE(name, least_ranks, whole_job)                                             \
	static void name(struct job *job);                                                    \
	__attribute__((constructor)) static void add_##name(void)                             \
	{                                                                                     \
		static struct test_case test = { #name, name, least_ranks, whole_job, NULL }; \
		test_add(&test);                                                              \
	}                                                                                     \
	static void name(struct job *job)

/* A case on the shared context, which it leaves with no message unreceived. */
#define TEST(name, least_ranks) TEST_DEFINE(name, least_ranks, false)
/* A case that starts and ends its own job. It runs only when it alone is named, in full. */
#define TEST_JOB(name) TEST_DEFINE(name, 1, true)

/* Checks */

#define FAIL(...) test_fail(__FILE__, __LINE__, __VA_ARGS__)
#define CHECK(condition) ((condition) ? (void)0 : FAIL("not true: %s", #condition))
#define CHECK_EQUAL(value, wanted) \
	test_range(__FILE__, __LINE__, #value, (int64_t)(value), (int64_t)(wanted), true)
#define CHECK_AT_MOST(value, most) \
	test_range(__FILE__, __LINE__, #value, (int64_t)(value), (int64_t)(most), false)
#define OK(call) FAILS(call, 0, "")
/*
 * The call gives `code`, or any error for ANY_ERROR, and its text matches `cause`,
 * an extended regular expression in which letter case is ignored.
 */
#define FAILS(call, code, cause) test_result(__FILE__, __LINE__, #call, call, code, cause)
#define ANY_ERROR 1

printf_like(3, 4) _Noreturn void test_fail(const char *file, int line, const char *format, ...);
void test_range(const char *file, int line, const char *what, int64_t value, int64_t bound,
		bool exact);
void test_result(const char *file, int line, const char *call, int result, int code,
		 const char *cause);
/* A formatted `cause`, valid until this thread's next. */
printf_like(1, 2) const char *test_text(const char *format, ...);
#define test_naming(rank) test_text("ranks? ([0-9]+, )*%d\\b", rank)
/* Says what this thread is trying, for the report of a failure or a hang. */
printf_like(1, 2) void test_note(const char *format, ...);
/* Every rank calls it, or none, and then returns from the case. */
void test_skip(const char *reason);

/* Options */

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define TEST_SANITIZED true
#else
#define TEST_SANITIZED false
#endif

/* `amount` times --scale; at least 1. */
size_t test_scaled(size_t amount);
uint64_t test_seed(void);

/* Long enough that no rail sends it ahead of its receive, and no multiple of a page. */
#define LONG_LEN (MIB + 3)

/* Time */

uint64_t test_now(void);
void test_sleep(uint64_t nanoseconds);

/* Data (data.c) */

uint64_t test_random(uint64_t *state);
/* Bytes that depend on `seed` and on their position. */
void test_fill(void *buf, size_t len, uint64_t seed);
#define CHECK_DATA(buf, len, seed) test_verify(__FILE__, __LINE__, buf, len, seed)
void test_verify(const char *file, int line, const void *buf, size_t len, uint64_t seed);

/* Bytes that nothing may change. */
#define GUARD_LEN ((size_t)64)
void test_guard(void *buf, size_t len);
#define CHECK_GUARD(buf, len) test_verify_guard(__FILE__, __LINE__, buf, len)
void test_verify_guard(const char *file, int line, const void *buf, size_t len);

/* 0, then each power of two up to `largest`, with the sizes just below and above it. */
#define for_each_size(len, largest) \
	for (size_t len = 0; (len) <= (largest) + 1; (len) = test_next_size(len))
size_t test_next_size(size_t len);

enum memory_kind {
	MEMORY_HEAP,
	MEMORY_SHUNT,
	MEMORY_REGISTERED,
	MEMORY_FILE,
	MEMORY_STACK,
	/* Only a source, filled by test_memory_fill(). */
	MEMORY_READ_ONLY,
	MEMORY_KINDS,
};

extern const char *const test_memory_names[MEMORY_KINDS];

struct memory {
	enum memory_kind kind;
	uint8_t *bytes;
	size_t len;
};

/* Aligned to 16 bytes. Stack memory lies in the calling function's frame. */
#define test_memory(job, kind, len) \
	test_memory_take(job, kind, len, (kind) == MEMORY_STACK ? alloca(len) : NULL)
struct memory test_memory_take(struct job *job, enum memory_kind kind, size_t len, void *stack);
void test_memory_fill(const struct memory *memory, size_t offset, size_t len, uint64_t seed);
void test_memory_free(struct job *job, const struct memory *memory);
/* Anonymous pages, for munmap(). */
void *test_map(size_t len);
/* Zeroed, and never NULL. */
void *test_calloc(size_t count, size_t size);

/* Jobs (job.c) */

/* Tags with this bit belong to the harness. A case that ignores it needs a team of its own. */
#define TEST_TAG (UINT64_C(1) << 63)

void test_job_open(struct job *job, const struct shunt_config *config);
/* Fills in `config` so that shunt_init() gives another context over the ranks of `job`. */
void test_config(struct job *job, struct shunt_config *config);
/* Runs `body` on another context, with these settings and flags. */
void test_with(struct job *job, const char *settings, unsigned int flags,
	       void (*body)(struct job *job));
/* The same ranks in a new team. */
struct shunt_team *test_team(struct job *job);
/* These three use messages only, so they do not lean on the collectives under test. */
void test_allgather(struct job *job, const void *mine, void *all, size_t len);
uint64_t test_sum(struct job *job, uint64_t mine);
void test_sync(struct job *job);
uint64_t test_stat(struct job *job, const char *name);
/* Whether a network rail carries traffic to `peer`. */
bool test_networked(struct job *job, int peer);
/* Sends `len` bytes to the next rank, and checks those from the previous one. */
void test_ring(struct job *job, void *out, void *in, size_t len, uint64_t tag);

/* A window over zeroed memory. */
struct exposed {
	struct shunt_window *window;
	struct memory memory;
	_Atomic uint64_t *words;
};

struct exposed test_expose(struct job *job, enum memory_kind kind, size_t len, unsigned int slots);
void test_withdraw(struct job *job, struct exposed *exposed);

/* Runs a seeded mix of all operations against a model (model.c). */
void test_mix(struct job *job, size_t steps, unsigned int reconnects_per_100);

#endif
