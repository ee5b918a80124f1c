/* SPDX-License-Identifier: MIT */
/*
 * A member's board: the page of its heap in which it tells its neighbours how
 * far it has got. Only the owner writes it. Readers load each field once, and
 * check it before use.
 *
 * A call is one or more passes, which all neighbours number alike. A member
 * that has something to say in a pass posts it in the pass's slot. It reuses a
 * slot or a buffer once the readers' boards show that they are past it, so no
 * call needs a closing barrier for that.
 */
#ifndef SHUNT_COLLECTIVES_NODE_BOARD_H
#define SHUNT_COLLECTIVES_NODE_BOARD_H

#include <stdalign.h>

#include "core/team.h"

#define SHUNT_POSTS 15
#define SHUNT_POST_PAYLOAD 232
#define SHUNT_BUFFERS 8
/* As a post's `buffer`: the data is its payload, or lies in trays. */
#define SHUNT_IN_POST UINT32_MAX
#define SHUNT_IN_TRAYS (UINT32_MAX - 1)

/*
 * A pair that exchanges long blocks has two trays in each heap, and each member
 * fills the one that it has just emptied: those lines are already in its cache.
 */
#define SHUNT_CELL_MAX (64 * KIB)
#define SHUNT_TRAY (SHUNT_CELL_MAX + CACHE_LINE)

/* As a board's `pieces`: the owner wants no more of this pass, however many there are. */
#define SHUNT_ALL_PIECES (UINT32_MAX - 1)

/* Values of a post's `pieces` that are no count. An offer turns into one of the others. */
#define SHUNT_WITHDRAWN (UINT32_MAX - 2)
#define SHUNT_OFFERED (UINT32_MAX - 1)
#define SHUNT_WORKED UINT32_MAX

/* A caller's buffers, as offsets in its heap. Without `src`, it copies its blocks out itself. */
struct shunt_offer {
	uint64_t src;
	uint64_t dst;
	/* Of a block that no table describes. */
	uint64_t len;
	/* In a v-form: for each neighbour a struct shunt_span in `src`, and one in `dst`. */
	uint64_t table;
};

struct shunt_span {
	uint64_t at;
	uint64_t len;
};

/* SHUNT_BUFFERS buffers of `room` bytes each, in the heap. */
struct shunt_buffers {
	uint64_t at;
	uint64_t room;
};

/*
 * Data travels in pieces. A piece is one cell for all readers, or a cell for
 * each other neighbour. Where lengths are private, the first piece ends with a
 * 64-bit length for each cell.
 */
struct shunt_post {
	/* Both are released by shunt_show(), and acquired by whoever reads the rest. */
	alignas(2 * CACHE_LINE) _Atomic uint64_t pass;
	_Atomic uint32_t pieces;
	uint32_t signature;
	/* From cell to cell. */
	uint32_t stride;
	/* Holds the first piece; the others follow round the ring. */
	uint32_t buffer;
	union {
		char payload[SHUNT_POST_PAYLOAD];
		struct shunt_buffers buffers;
		struct shunt_offer offer;
	};
};

struct shunt_board {
	/*
	 * The owner has finished with the passes before this one, and with this
	 * many of its pieces. Released by shunt_report(), acquired in is_past().
	 */
	alignas(2 * CACHE_LINE) _Atomic uint64_t pass;
	_Atomic uint32_t pieces;
	/* A hint for ranks on the owner's CPU: how far it had got when it last had to wait. */
	alignas(2 * CACHE_LINE) _Atomic uint64_t reached;
	/* A pass that it has entered. The time that this takes to read shows the distance. */
	_Atomic uint64_t beacon;
	struct shunt_post posts[SHUNT_POSTS];
};

_Static_assert(sizeof(struct shunt_board) <= SHUNT_TEAM_ROOT_SIZE, "a board is a team's root");

#define shunt_read_once(field) __atomic_load_n(&(field), __ATOMIC_RELAXED)

#endif
