// SPDX-License-Identifier: MIT
/* Recognisable data, and every kind of memory to hold it. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "harness.h"

#define GUARD_BYTE 0xa5
/* The pattern is made in blocks, since sanitizers check a memcpy far faster than a loop. */
#define BLOCK_WORDS 512
#define uninstrumented __attribute__((no_sanitize("address", "thread", "undefined")))

const char *const test_memory_names[MEMORY_KINDS] = {
	[MEMORY_HEAP] = "malloc",	    [MEMORY_SHUNT] = "shunt_alloc",
	[MEMORY_REGISTERED] = "registered", [MEMORY_FILE] = "file-backed",
	[MEMORY_STACK] = "stack",	    [MEMORY_READ_ONLY] = "read-only",
};

uint64_t test_random(uint64_t *state)
{
	uint64_t value = *state += 0x9e3779b97f4a7c15;

	value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9;
	value = (value ^ value >> 27) * 0x94d049bb133111eb;
	return value ^ value >> 31;
}

/* Makes the next block of a pattern, of which `left` bytes remain, and returns its length. */
static uninstrumented size_t next_block(uint64_t *block, size_t left, uint64_t *state)
{
	size_t len = MIN(left, BLOCK_WORDS * sizeof(*block));
	uint64_t word = test_random(state);

	for (size_t i = 0; i * sizeof(*block) < len; i++)
		block[i] = word += 0xd1342543de82ef95;
	return len;
}

void test_fill(void *buf, size_t len, uint64_t seed)
{
	uint64_t block[BLOCK_WORDS];

	for (size_t done = 0, part; done < len; done += part) {
		part = next_block(block, len - done, &seed);
		memcpy((char *)buf + done, block, part);
	}
}

void test_verify(const char *file, int line, const void *buf, size_t len, uint64_t seed)
{
	uint64_t block[BLOCK_WORDS];
	const uint8_t *bytes = buf, *wanted = (uint8_t *)block;

	for (size_t done = 0, part; done < len; done += part) {
		size_t i = 0;

		part = next_block(block, len - done, &seed);
		if (!memcmp(bytes + done, wanted, part))
			continue;
		while (i < part - 1 && bytes[done + i] == wanted[i])
			i++;
		test_fail(file, line, "byte %zu of %zu is %#x, not %#x", done + i, len,
			  bytes[done + i], wanted[i]);
	}
}

void test_guard(void *buf, size_t len)
{
	memset(buf, GUARD_BYTE, len);
}

void test_verify_guard(const char *file, int line, const void *buf, size_t len)
{
	const uint8_t *bytes = buf;

	if (len && (bytes[0] != GUARD_BYTE || memcmp(bytes, bytes + 1, len - 1) != 0))
		test_fail(file, line, "one of %zu guard bytes has been overwritten", len);
}

size_t test_next_size(size_t len)
{
	if (len > 4 && powerof2(len - 1))
		return 2 * (len - 1) - 1;
	return len + 1;
}

void *test_calloc(size_t count, size_t size)
{
	void *buf = calloc(MAX(count, 1), size);

	CHECK(buf);
	return buf;
}

void *test_map(size_t len)
{
	void *buf = mmap(NULL, len, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	CHECK(buf != MAP_FAILED);
	return buf;
}

static void *map_file(size_t len)
{
	FILE *file = tmpfile();
	void *buf;

	CHECK(file && !ftruncate(fileno(file), (off_t)len));
	buf = mmap(NULL, len, PROT_READ | PROT_WRITE, MAP_SHARED, fileno(file), 0);
	CHECK(!fclose(file));
	return buf;
}

struct memory test_memory_take(struct job *job, enum memory_kind kind, size_t len, void *stack)
{
	void *buf = stack;

	if (kind == MEMORY_HEAP || kind == MEMORY_REGISTERED)
		buf = malloc(len);
	else if (kind == MEMORY_SHUNT)
		OK(shunt_alloc(job->ctx, len, 0, &buf));
	else if (kind == MEMORY_FILE)
		buf = map_file(len);
	else if (kind == MEMORY_READ_ONLY)
		buf = mmap(NULL, len, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	CHECK(buf && buf != MAP_FAILED);
	if (kind == MEMORY_REGISTERED)
		OK(shunt_register(job->ctx, buf, len, 0));
	return (struct memory){ kind, buf, len };
}

void test_memory_fill(const struct memory *memory, size_t offset, size_t len, uint64_t seed)
{
	bool locked = memory->kind == MEMORY_READ_ONLY;

	if (locked)
		CHECK(!mprotect(memory->bytes, offset + len, PROT_READ | PROT_WRITE));
	test_fill(memory->bytes + offset, len, seed);
	if (locked)
		CHECK(!mprotect(memory->bytes, offset + len, PROT_READ));
}

void test_memory_free(struct job *job, const struct memory *memory)
{
	if (memory->kind == MEMORY_REGISTERED)
		OK(shunt_deregister(job->ctx, memory->bytes));
	if (memory->kind == MEMORY_HEAP || memory->kind == MEMORY_REGISTERED)
		free(memory->bytes);
	else if (memory->kind == MEMORY_SHUNT)
		OK(shunt_free(job->ctx, memory->bytes));
	else if (memory->kind != MEMORY_STACK)
		CHECK(!munmap(memory->bytes, memory->len));
}
