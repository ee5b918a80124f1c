// SPDX-License-Identifier: MIT
/* The benchmark on a Shunt that works twice, and from then on leaves its results stale. */
#include "backend.h"

static const struct bench_backend *const real = &shunt_bench_native;

static bool works(void)
{
	static unsigned int calls;

	return calls++ < 2;
}

static void collective(const struct shunt_collective *call)
{
	if (works())
		real->collective(call);
}

/* Only the last byte is stale. */
static void recv_one(void *buf, size_t len, int peer)
{
	char *last = (char *)buf + len - 1, before = *last;

	real->recv(buf, len, peer);
	if (!works())
		*last = before;
}

static void put(const void *src, size_t len, int peer, size_t offset)
{
	if (works())
		real->put(src, len, peer, offset);
}

/* The old value is right, and the target's word is not. */
static void fetch_add(uint64_t add, int peer, size_t offset, uint64_t *old)
{
	real->fetch_add(works() ? add : 0, peer, offset, old);
}

int main(int argc, char **argv)
{
	struct bench_backend faulty = *real;

	faulty.collective = collective;
	faulty.recv = recv_one;
	faulty.put = put;
	faulty.fetch_add = fetch_add;
	return shunt_bench_run(&faulty, argc, argv);
}
