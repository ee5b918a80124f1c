// SPDX-License-Identifier: MIT
/* Gives communicators their teams, as late as possible, and alike on all members. */
#include "communicator.h"

#include <limits.h>
#include <stdlib.h>

/*
 * A team costs more to make than a few calls save. So once a rank has used this many
 * communicators, each new one has to leave that many calls to the host to earn its team.
 */
#define PROMPT_COMMUNICATORS 256
#define PATIENCE 32

struct shunt_mpi_slot shunt_mpi_slots[1 << SHUNT_MPI_SLOT_BITS];

static int key;
/* The attribute of every communicator that can never have a team. */
static struct shunt_mpi_communicator hopeless;

static struct shunt_mpi_slot *slot_of(MPI_Comm comm)
{
	return &shunt_mpi_slots[shunt_mpi_hash((any_handle)comm, SHUNT_MPI_SLOT_BITS)];
}

static void claim_slot(struct shunt_mpi_communicator *communicator, MPI_Comm comm)
{
	struct shunt_mpi_slot *slot = slot_of(comm);
	any_handle nobody = 0;

	/* Pairs with the release in forget(). */
	if (!shunt_mpi_job.gpus && !atomic_load_explicit(&slot->handle, memory_order_relaxed) &&
	    atomic_compare_exchange_strong_explicit(&slot->handle, &nobody, (any_handle)comm,
						    memory_order_acquire, memory_order_relaxed))
		slot->communicator = communicator;
}

static void destroy(struct shunt_mpi_communicator *communicator)
{
	struct shunt_mpi_job *job = &shunt_mpi_job;

	if (!communicator || communicator == &hopeless)
		return;
	if (communicator->team && job->running && communicator->team != shunt_world(job->ctx))
		shunt_team_free(communicator->team);
	free(communicator->members);
	free(communicator);
}

/* It never waits: ranks free communicators in any order, and MPICH may get here much later. */
static int forget(MPI_Comm comm, int its_key, void *communicator, void *arg)
{
	if (shunt_mpi_communicator_quickly(comm))
		atomic_store_explicit(&slot_of(comm)->handle, 0, memory_order_release);
	destroy(communicator);
	return MPI_SUCCESS;
}

int shunt_mpi_never_copy(MPI_Comm comm, int its_key, void *arg, void *value, void *copy,
			 int *copied)
{
	*copied = 0;
	return MPI_SUCCESS;
}

/*
 * Stores the members' ranks in the world, if `members` is not NULL. False if one is
 * of another job; then every member finds one, so they agree without a word.
 */
static bool translate(MPI_Comm comm, int size, int *members)
{
	MPI_Group group, world;
	bool inside = true;

	PMPI(Comm_group)(comm, &group);
	PMPI(Comm_group)(MPI_COMM_WORLD, &world);
	for (int rank = 0; inside && rank < size; rank++) {
		int member = MPI_UNDEFINED;

		PMPI(Group_translate_ranks)(group, 1, &rank, world, &member);
		inside = member != MPI_UNDEFINED;
		if (members)
			members[rank] = member;
	}
	PMPI(Group_free)(&group);
	PMPI(Group_free)(&world);
	return inside;
}

/* Settles the tag, which is rank 0's to choose, and the patience. */
static bool agree_on_terms(struct shunt_mpi_communicator *communicator, MPI_Comm comm)
{
	static atomic_uint_least64_t used;
	uint64_t number = atomic_fetch_add_explicit(&used, 1, memory_order_relaxed);
	bool ready = communicator && communicator->members;
	int terms[] = { !ready, ready && !communicator->rank ? (int)(number & INT_MAX) : 0,
			number < PROMPT_COMMUNICATORS ? 0 : PATIENCE };

	if (shunt_mpi_agree(comm, terms, ARRAY_SIZE(terms)) || terms[0] || !ready)
		return false;
	communicator->tag = (uint32_t)terms[1];
	communicator->patience = terms[2];
	return true;
}

static struct shunt_mpi_communicator *create(MPI_Comm comm)
{
	struct shunt_mpi_communicator *communicator;
	int inter, size, *members = NULL;

	if (PMPI(Comm_test_inter)(comm, &inter) || inter || PMPI(Comm_size)(comm, &size))
		return &hopeless;
	communicator = calloc(1, sizeof(*communicator) + 4 * (size_t)size * sizeof(size_t));
	if (communicator) {
		communicator->members = members = calloc((size_t)size, sizeof(*members));
		communicator->size = size;
		PMPI(Comm_rank)(comm, &communicator->rank);
	}
	if (translate(comm, size, members) && agree_on_terms(communicator, comm))
		return communicator;
	destroy(communicator);
	return &hopeless;
}

struct shunt_mpi_communicator *shunt_mpi_communicator_of(MPI_Comm comm)
{
	struct shunt_mpi_communicator *communicator;
	int found;

	if (comm == MPI_COMM_NULL || PMPI(Comm_get_attr)(comm, key, &communicator, &found))
		return NULL;
	if (!found) {
		communicator = create(comm);
		PMPI(Comm_set_attr)(comm, key, communicator);
	}
	return communicator == &hopeless ? NULL : communicator;
}

static void make_team(struct shunt_mpi_communicator *communicator, MPI_Comm comm)
{
	struct shunt_team *world = shunt_world(shunt_mpi_job.ctx), *team = NULL;
	int failed;

	if (comm == MPI_COMM_WORLD)
		team = world;
	else
		shunt_team_create(world, communicator->members, communicator->size,
				  communicator->tag, &team);
	free(communicator->members);
	communicator->members = NULL;
	failed = !team;
	if (!shunt_mpi_agree(comm, &failed, 1) && !failed)
		communicator->team = team;
	else if (team && team != world)
		shunt_team_free(team);
}

int shunt_mpi_communicator_admit(struct shunt_mpi_communicator *communicator, MPI_Comm comm)
{
	if (communicator->patience) {
		communicator->patience--;
		return LEFT_YOUNG;
	}
	if (communicator->members)
		make_team(communicator, comm);
	if (!communicator->team)
		return LEFT_COMMUNICATOR;
	claim_slot(communicator, comm);
	return 0;
}

/* These two may first be used while MPI_Finalize deletes their attributes, too late to set one. */
void shunt_mpi_communicators_open(void)
{
	PMPI(Comm_create_keyval)(shunt_mpi_never_copy, forget, &key, NULL);
	shunt_mpi_communicator_of(MPI_COMM_WORLD);
	shunt_mpi_communicator_of(MPI_COMM_SELF);
}

void shunt_mpi_communicators_close(void)
{
	for (size_t i = 0; i < ARRAY_SIZE(shunt_mpi_slots); i++)
		atomic_store_explicit(&shunt_mpi_slots[i].handle, 0, memory_order_relaxed);
}
