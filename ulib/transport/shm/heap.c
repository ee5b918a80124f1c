// SPDX-License-Identifier: MIT
/* Maps heaps, and hands out blocks of our own in size classes. */
#include "transport/shm/heap.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include "base/descriptor.h"
#include "base/error.h"

#define FIRST_SIZE (16 * MIB)
#define SMALLEST_BLOCK ((size_t)2 * CACHE_LINE)
/* From this size up, a freed block's pages go back to the system. */
#define RELEASE_MIN (256 * KIB)

struct shunt_spare {
	struct shunt_spare *next;
	void *block;
};

void *shunt_view_grow(struct shunt_view *view, uint64_t offset, uint64_t len)
{
	struct shunt_mapping *older = NULL;
	struct stat file;
	size_t size;
	char *base;

	if (view->fd < 0 || fstat(view->fd, &file))
		return NULL;
	size = (size_t)file.st_size;
	if (offset >= size || len > size - offset)
		return NULL;
	base = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_NORESERVE, view->fd, 0);
	if (base == MAP_FAILED)
		return NULL;
	if (view->newest.base) {
		older = malloc(sizeof(*older));
		if (!older) {
			munmap(base, size);
			return NULL;
		}
		*older = view->newest;
	}
	madvise(base, size, MADV_DONTFORK);
	/* A core dump would allocate every hole. */
	madvise(base, size, MADV_DONTDUMP);
	view->newest = (struct shunt_mapping){ base, size, older };
	return base + offset;
}

void shunt_view_close(struct shunt_view *view)
{
	while (view->newest.base) {
		struct shunt_mapping *older = view->newest.older;

		munmap(view->newest.base, view->newest.size);
		view->newest = older ? *older : (struct shunt_mapping){ 0 };
		free(older);
	}
	shunt_fd_close(view->fd);
	view->fd = -1;
}

static int grow(struct shunt_heap *heap, size_t needed)
{
	size_t size = MAX(heap->view.newest.size, FIRST_SIZE);
	struct rlimit limit;

	while (size < needed)
		size *= 2;
	/* Past this limit ftruncate() raises SIGXFSZ. */
	if (!getrlimit(RLIMIT_FSIZE, &limit) && limit.rlim_cur < size)
		size = limit.rlim_cur / SHUNT_HEAP_PAGE * SHUNT_HEAP_PAGE;
	if (size < needed)
		return shunt_fail(
			-ENOMEM,
			"%zu bytes of shared memory exceed the limit on a file's size; raise it with ulimit -f",
			needed);
	if (ftruncate(heap->view.fd, (off_t)size) || !shunt_view_at(&heap->view, 0, size))
		return shunt_fail(-ENOMEM, "cannot map %zu bytes of shared memory: %m", size);
	return 0;
}

int shunt_heap_open(struct shunt_heap *heap)
{
	heap->used = SHUNT_HEAP_PAGE;
	heap->view.fd = shunt_fd_keep(memfd_create("shunt", MFD_CLOEXEC | MFD_ALLOW_SEALING));
	/* Since it cannot shrink, no access within a mapping raises SIGBUS. */
	if (heap->view.fd < 0 || fcntl(heap->view.fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_SEAL))
		return shunt_fail_errno("cannot create shared memory");
	return grow(heap, heap->used);
}

void shunt_heap_close(struct shunt_heap *heap)
{
	for (size_t i = 0; i < SHUNT_HEAP_CLASSES; i++) {
		while (heap->spare[i]) {
			struct shunt_spare *spare = heap->spare[i];

			heap->spare[i] = spare->next;
			free(spare);
		}
	}
	shunt_view_close(&heap->view);
}

/* Rounds `len` up to one of four sizes in each doubling. Untouched pages cost nothing. */
static size_t size_class(size_t *len)
{
	size_t last = MAX(*len, SMALLEST_BLOCK) - 1;
	int shift = 61 - __builtin_clzl(last);

	*len = ((last >> shift) + 1) << shift;
	return (size_t)(shift - 4) * 4 + (last >> shift & 3);
}

static int check_size(size_t len)
{
	struct sysinfo memory;
	size_t total;

	if (len < RELEASE_MIN)
		return 0;
	sysinfo(&memory);
	total = (memory.totalram + memory.totalswap) * memory.mem_unit;
	if (len > total)
		return shunt_fail(-ENOMEM, "%zu bytes are more than this machine's memory (%zu)",
				  len, total);
	return 0;
}

int shunt_heap_alloc(struct shunt_heap *heap, size_t len, void **buf)
{
	struct shunt_spare **list;
	size_t start;
	int ret = check_size(len);

	if (ret)
		return ret;
	list = &heap->spare[size_class(&len)];
	if (*list) {
		struct shunt_spare *spare = *list;

		*buf = spare->block;
		*list = spare->next;
		free(spare);
		return 0;
	}
	start = roundup(heap->used, len < SHUNT_HEAP_PAGE ? SMALLEST_BLOCK : SHUNT_HEAP_PAGE);
	if (start + len > heap->view.newest.size) {
		ret = grow(heap, start + len);
		if (ret)
			return ret;
	}
	heap->used = start + len;
	*buf = heap->view.newest.base + start;
	return 0;
}

/* An MPI's registration cache watches madvise(), but would miss a hole punched by fallocate(). */
static int release_pages(void *buf, size_t len)
{
	return madvise(buf, len, MADV_REMOVE);
}

int shunt_heap_zalloc(struct shunt_heap *heap, size_t len, void **buf)
{
	size_t used = heap->used;
	int ret = shunt_heap_alloc(heap, len, buf);

	/* Only a block that had another owner can hold anything. */
	if (!ret && heap->used == used && (len < RELEASE_MIN || release_pages(*buf, len)))
		memset(*buf, 0, len);
	return ret;
}

void shunt_heap_free(struct shunt_heap *heap, void *buf, size_t len)
{
	struct shunt_spare **list = &heap->spare[size_class(&len)];
	struct shunt_spare *spare = malloc(sizeof(*spare));

	if (len >= RELEASE_MIN)
		release_pages(buf, len);
	if (spare) {
		*spare = (struct shunt_spare){ *list, buf };
		*list = spare;
	}
}
