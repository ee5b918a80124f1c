/* SPDX-License-Identifier: MIT */
/*
 * The memory that a rank shares with its host: one memfd, which only grows.
 * It holds rings, notifications and shunt_alloc() buffers, and peers name them
 * by offset. Offset 0 is never handed out, so it can mean "not in the heap".
 */
#ifndef SHUNT_TRANSPORT_SHM_HEAP_H
#define SHUNT_TRANSPORT_SHM_HEAP_H

#include "base/util.h"

#define SHUNT_HEAP_PAGE ((size_t)4096)
#define SHUNT_HEAP_CLASSES 176

struct shunt_mapping {
	char *base;
	size_t size;
	struct shunt_mapping *older;
};

/* A heap, ours or a peer's. It is mapped anew when it has grown; older addresses stay valid. */
struct shunt_view {
	struct shunt_mapping newest;
	int fd;
};

struct shunt_heap {
	struct shunt_view view;
	size_t used;
	/* Freed blocks by size class. The links are private: peers can write the heap. */
	struct shunt_spare *spare[SHUNT_HEAP_CLASSES];
};

void *shunt_view_grow(struct shunt_view *view, uint64_t offset, uint64_t len);
void shunt_view_close(struct shunt_view *view);

/* NULL if the range is not in the heap, or the view is not open yet. */
static inline void *shunt_view_at(struct shunt_view *view, uint64_t offset, uint64_t len)
{
	if (likely(offset < view->newest.size && len <= view->newest.size - offset))
		return view->newest.base + offset;
	return shunt_view_grow(view, offset, len);
}

int shunt_heap_open(struct shunt_heap *heap);
void shunt_heap_close(struct shunt_heap *heap);
/* Aligned to two cache lines, or to a page from a page up. Not zeroed. */
int shunt_heap_alloc(struct shunt_heap *heap, size_t len, void **buf);
/* Zeroed, without touching pages that need not be. */
int shunt_heap_zalloc(struct shunt_heap *heap, size_t len, void **buf);
void shunt_heap_free(struct shunt_heap *heap, void *buf, size_t len);

/* Where a buffer lies in the heap, or 0. */
static inline uint64_t shunt_heap_offset(const struct shunt_heap *heap, const void *buf, size_t len)
{
	for (const struct shunt_mapping *map = &heap->view.newest; map; map = map->older) {
		uintptr_t offset = (uintptr_t)buf - (uintptr_t)map->base;

		if (offset < map->size)
			return len <= map->size - offset ? offset : 0;
	}
	return 0;
}

#endif
