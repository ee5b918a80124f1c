/* SPDX-License-Identifier: MIT */
/* RDMA between a request's buffer and a peer's memory, over all the strands that have keys. */
#ifndef SHUNT_CORE_TRANSFER_H
#define SHUNT_CORE_TRANSFER_H

#include "core/peer.h"

/* keys.c */

/*
 * Pins `len` bytes of a request's buffer from `offset` on, in place of its earlier
 * pins: on the rails to its peer, or on those for which `remote` has a key. With
 * `once` no pin is kept afterwards. False if there is none.
 */
bool shunt_keys_acquire(struct shunt_req *req, size_t offset, size_t len, unsigned int access,
			const struct shunt_keys *remote, bool once);
/* Pins a window's memory on every rail, as far as the limit allows. */
void shunt_keys_acquire_all(struct shunt *ctx, struct shunt_pins *pins, const void *buf,
			    size_t len);
void shunt_keys_release(struct shunt *ctx, struct shunt_pins *pins);
/* Whether a request has pins, and they cover that part of its buffer. */
bool shunt_keys_cover(const struct shunt_req *req, size_t offset, size_t len);
/* What a peer needs to reach the pinned memory. */
struct shunt_keys shunt_keys_of(const struct shunt_pins *pins);
/* The peer's planned strands that have a pin at our end and a key at the other. */
unsigned int shunt_keys_strands(const struct shunt_peer *peer, const struct shunt_pins *pins,
				const struct shunt_keys *remote);

/* transfer.c */

/* Has the rails move `buf` to or from the peer's memory; false if they cannot. */
bool shunt_transfer_whole(struct shunt_req *req, uint64_t address, const struct shunt_keys *keys);
/* The same for `len` bytes from `moved` on, which the request's pins cover. */
bool shunt_transfer_start(struct shunt_req *req, uint64_t address, const struct shunt_keys *keys,
			  size_t len);
/* Like shunt_bulk_stream(), but after the peer's earlier transfers too. */
void shunt_transfer_fence(struct shunt_req *req);
/* Gives slices to the strands that have room. Returns whether any went. */
bool shunt_transfers_pump(struct shunt_peer *peer);
/* Takes back the slices of a path that both ends have closed, and returns how many. */
size_t shunt_transfers_recall(struct shunt_strand *strand);
/* After all paths are closed. */
void shunt_transfers_clear(struct shunt_peer *peer);
void shunt_path_transferred(struct shunt_path *path, struct shunt_transfer *transfer);

#endif
