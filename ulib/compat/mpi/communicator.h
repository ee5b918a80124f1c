/* SPDX-License-Identifier: MIT */
/*
 * What we keep for a communicator. It is made at the first collective, lives in an
 * attribute, and so goes before the handle can be reused. MPI allows one collective
 * at a time on a communicator, so its fields need no lock.
 */
#ifndef SHUNT_MPI_COMMUNICATOR_H
#define SHUNT_MPI_COMMUNICATOR_H

#include "types.h"

struct shunt_mpi_communicator {
	/* NULL while calls are left to the host. */
	struct shunt_team *team;
	int rank;
	int size;
	/* While it waits for a team: the members' ranks in the world, and the calls still to leave.
	 */
	int *members;
	int patience;
	/* Tells its shunt_team_create() from other threads'. */
	uint32_t tag;
	/* The derived types that it last sent and received. */
	struct shunt_mpi_memo memos[2];
	/* Room for a v-form's lengths and offsets: four arrays of `size`. */
	size_t arrays[];
};

/* A shortcut past the attribute. A communicator claims a free slot, and clears it as it goes. */
#define SHUNT_MPI_SLOT_BITS 8
extern struct shunt_mpi_slot {
	_Atomic any_handle handle;
	struct shunt_mpi_communicator *communicator;
} shunt_mpi_slots[1 << SHUNT_MPI_SLOT_BITS];

/* NULL unless it has a slot, which it has only if it has a team and no rank has a GPU. */
static always_inline struct shunt_mpi_communicator *shunt_mpi_communicator_quickly(MPI_Comm comm)
{
	struct shunt_mpi_slot *slot =
		&shunt_mpi_slots[shunt_mpi_hash((any_handle)comm, SHUNT_MPI_SLOT_BITS)];
	any_handle owner = atomic_load_explicit(&slot->handle, memory_order_relaxed);

	return likely(owner == (any_handle)comm && owner) ? slot->communicator : NULL;
}

/* Collective the first time. NULL if it can never have a team. */
struct shunt_mpi_communicator *shunt_mpi_communicator_of(MPI_Comm comm);
/* Collective, once for each call that could be taken. Gives 0 if it has a team, or a reason. */
int shunt_mpi_communicator_admit(struct shunt_mpi_communicator *communicator, MPI_Comm comm);

void shunt_mpi_communicators_open(void);
void shunt_mpi_communicators_close(void);
int shunt_mpi_never_copy(MPI_Comm comm, int key, void *arg, void *value, void *copy, int *copied);

#endif
