// SPDX-License-Identifier: MIT
/*
 * One message beyond 4 GiB, in a few MiB of real memory. Each buffer is one tile,
 * mapped again and again. The tile's size does not divide 4 GiB, so an offset cut
 * to 32 bits moves the wrong bytes; and where such a fault would begin, the buffer
 * has tiles of its own.
 */
#include <sys/mman.h>
#include <unistd.h>

#include "harness.h"

#define TILE (3 * MIB)
#define TILES (4096 * MIB / TILE + 2)
#define HUGE_LEN (TILES * TILE - 5)
#define COMMON_SEED 1
#define MEMORY_NEEDED (128 * MIB)

static const size_t own_tiles[] = { 0, 2048 * MIB / TILE, TILES - 2, TILES - 1 };

/* NULL if memory is short. */
static uint8_t *map_tiles(void)
{
	int flags = MAP_FIXED | MAP_POPULATE, fd = memfd_create("tile", MFD_CLOEXEC);
	uint8_t *buf = mmap(NULL, TILES * TILE, PROT_NONE,
			    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	CHECK(fd >= 0 && !ftruncate(fd, TILE));
	if (buf == MAP_FAILED ||
	    (size_t)sysconf(_SC_AVPHYS_PAGES) * getpagesize() < MEMORY_NEEDED) {
		munmap(buf, TILES * TILE);
		close(fd);
		return NULL;
	}
	for (size_t i = 0; i < TILES; i++)
		CHECK(mmap(buf + i * TILE, TILE, PROT_READ | PROT_WRITE, MAP_SHARED | flags, fd,
			   0) != MAP_FAILED);
	for (size_t i = 0; i < ARRAY_SIZE(own_tiles); i++)
		CHECK(mmap(buf + own_tiles[i] * TILE, TILE, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0) != MAP_FAILED);
	close(fd);
	return buf;
}

static void send_tiles(struct job *job, uint8_t *buf)
{
	test_fill(buf + TILE, TILE, COMMON_SEED);
	for (size_t i = 0; i < ARRAY_SIZE(own_tiles); i++)
		test_fill(buf + own_tiles[i] * TILE, TILE, own_tiles[i]);
	OK(shunt_send(job->world, buf, HUGE_LEN, job->size - 1, 0, NULL));
}

static void receive_tiles(struct job *job, uint8_t *buf)
{
	struct shunt_status status;

	test_guard(buf + HUGE_LEN, TILES * TILE - HUGE_LEN);
	OK(shunt_probe(job->world, 0, 0, 0, &status, -1));
	CHECK_EQUAL(status.len, HUGE_LEN);
	OK(shunt_recv(job->world, buf, TILES * TILE, 0, 0, 0, &status, NULL));
	CHECK_EQUAL(status.len, HUGE_LEN);
	CHECK_DATA(buf + TILE, TILE, COMMON_SEED);
	for (size_t i = 0; i < ARRAY_SIZE(own_tiles); i++) {
		size_t offset = own_tiles[i] * TILE;

		CHECK_DATA(buf + offset, MIN(TILE, HUGE_LEN - offset), own_tiles[i]);
	}
	CHECK_GUARD(buf + HUGE_LEN, TILES * TILE - HUGE_LEN);
}

TEST(huge_message, 2)
{
	bool takes_part = job->rank == 0 || job->rank == job->size - 1;
	uint8_t *buf;

	if (TEST_SANITIZED || test_scaled(100) < 100) {
		test_skip("it runs only at full scale and without sanitizers");
		return;
	}
	buf = takes_part ? map_tiles() : NULL;
	if (test_sum(job, takes_part && !buf))
		test_skip("memory is short");
	else if (job->rank == 0)
		send_tiles(job, buf);
	else if (takes_part)
		receive_tiles(job, buf);
	if (buf)
		CHECK(!munmap(buf, TILES * TILE));
}
