// SPDX-License-Identifier: MIT
/* Registers memory, the rail's and its users', and keeps the device from forked children. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "verbs.h"

/*
 * Relaxed ordering is faster across PCIe, and a completion still shows all
 * earlier data. It would let a peer's puts overtake each other even across a
 * flush, so memory that peers write does not get it.
 */
static struct ibv_mr *register_memory(struct verbs_rail *rail, void *buf, size_t len,
				      unsigned int access)
{
	unsigned int flags = IBV_ACCESS_RELAXED_ORDERING;

	if (access & SHUNT_ACCESS_REMOTE_WRITE)
		flags = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_LOCAL_WRITE;
	if (access & SHUNT_ACCESS_LOCAL_WRITE)
		flags |= IBV_ACCESS_LOCAL_WRITE;
	if (access & SHUNT_ACCESS_REMOTE_READ)
		flags |= IBV_ACCESS_REMOTE_READ;
	return ibv_reg_mr_iova2(rail->pd, buf, len, (uintptr_t)buf, flags);
}

int shunt_verbs_map(struct verbs_rail *rail, struct verbs_memory *memory, size_t len)
{
	void *bytes = mmap(NULL, len, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (bytes == MAP_FAILED)
		return shunt_verbs_fail_call(rail, "map buffers");
	memory->bytes = bytes;
	memory->len = len;
	/* Spares a fork the copying of pinned pages. */
	madvise(bytes, len, MADV_DONTFORK);
	memory->mr = register_memory(rail, bytes, len, SHUNT_ACCESS_LOCAL_WRITE);
	return memory->mr ? 0 : shunt_verbs_fail_call(rail, "register buffers");
}

void shunt_verbs_unmap(struct verbs_memory *memory)
{
	if (memory->mr)
		ibv_dereg_mr(memory->mr);
	if (memory->bytes)
		munmap(memory->bytes, memory->len);
	*memory = (struct verbs_memory){ 0 };
}

int shunt_verbs_pin(struct shunt_rail *base, void *buf, size_t len, unsigned int access,
		    struct shunt_key *key)
{
	struct ibv_mr *mr = register_memory(verbs_rail(base), buf, len, access);

	if (!mr)
		return shunt_verbs_fail_call(verbs_rail(base), "register memory");
	*key = (struct shunt_key){ .handle = mr, .local = mr->lkey, .remote = mr->rkey };
	return 0;
}

void shunt_verbs_unpin(struct shunt_rail *base, struct shunt_key *key)
{
	ibv_dereg_mr(key->handle);
}

/*
 * Providers map doorbells and queues from the device's file, and a child that
 * inherits them holds the file open: a killed parent's queue pairs would go on
 * answering. A child cannot use its parent's queues, so it gets blank pages.
 */
static void blank_device_mappings(void)
{
	FILE *maps = fopen("/proc/self/maps", "re");
	char *line = NULL;
	size_t room = 0;

	if (!maps)
		return;
	while (getline(&line, &room, maps) > 0) {
		char *start, *end;

		if (strstr(line, " /dev/infiniband/uverbs") &&
		    sscanf(line, "%p-%p", (void **)&start, (void **)&end) == 2)
			(void)mmap(start, end - start, PROT_READ | PROT_WRITE,
				   MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
	}
	free(line);
	fclose(maps);
}

static void install_fork_handler(void)
{
	pthread_atfork(NULL, NULL, blank_device_mappings);
}

void shunt_verbs_guard_forks(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, install_fork_handler);
}
