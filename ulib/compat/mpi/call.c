// SPDX-License-Identifier: MIT
/* The calls that need more: a team to be made, a derived type, packing, a vote, or an error. */
#include "call.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/uio.h>
#include <unistd.h>

/* An error code cannot carry the cause, so that is printed. */
static int raise_error(enum shunt_kind kind, MPI_Comm comm, int code, const char *cause)
{
	fprintf(stderr, "shunt: %s on rank %d of MPI_COMM_WORLD: %s\n", shunt_mpi_name(kind),
		shunt_rank(shunt_world(shunt_mpi_job.ctx)), cause);
	PMPI(Comm_call_errhandler)(comm, code);
	return code;
}

int shunt_mpi_fail(enum shunt_kind kind, MPI_Comm comm, int error)
{
	int code = error == -EINVAL   ? MPI_ERR_ARG
		   : error == -ENOMEM ? MPI_ERR_NO_MEM
				      : MPI_ERR_OTHER;

	return raise_error(kind, comm, code, shunt_last_error());
}

static int refuse_lengths(const struct shunt_mpi_work *work)
{
	char cause[128];

	snprintf(cause, sizeof(cause), "it sends itself %zu bytes but expects %zu; they must match",
		 work->src.len, work->dst.len);
	return raise_error(work->kind, work->comm,
			   work->src.len > work->dst.len ? MPI_ERR_TRUNCATE : MPI_ERR_COUNT, cause);
}

/* A type is not looked at unless it has elements: hosts differ on whether it must be valid. */
static bool examine(const struct shunt_mpi_work *work, struct shunt_mpi_buffer *buffer,
		    struct shunt_mpi_memo *memo)
{
	const struct shunt_mpi_type *type = shunt_mpi_predefined(buffer->given.type);

	if (!buffer->blocks)
		return true;
	if (!type->handle && shunt_mpi_recall(buffer->given.type, memo))
		type = &memo->type;
	return measure_buffer(work, buffer, type) && (type->handle || !buffer->elements);
}

/* For any maker's GPU, the kernel refuses to read what is not plain memory. */
static bool is_on_gpu(const struct shunt_mpi_buffer *buffer)
{
	char byte;
	struct iovec to = { &byte, 1 }, from = { buffer->base, 1 };

	return buffer->base && buffer->type->size &&
	       process_vm_readv(getpid(), &to, 1, &from, 1, 0) != 1;
}

static int vote(const struct shunt_mpi_work *work)
{
	uint8_t any = is_on_gpu(&work->src) || is_on_gpu(&work->dst);
	int error =
		shunt_allreduce(work->communicator->team, &any, &any, 1, SHUNT_U8, SHUNT_MAX, NULL);

	if (error)
		return shunt_mpi_fail(work->kind, work->comm, error);
	return any ? LEFT_GPU : MPI_SUCCESS;
}

/* Copies the program's blocks to or from `base`, where they lie end to end. */
static int convey(const struct shunt_mpi_work *work, const struct shunt_mpi_buffer *buffer,
		  bool packing)
{
	const struct shunt_mpi_side *given = &buffer->given;
	char *packed = buffer->base;
	int ret = MPI_SUCCESS;

	if (!given->displacements)
		return shunt_mpi_convey(buffer->type, (uintptr_t)given->buf, buffer->elements,
					packed, packing);
	for (int i = 0; !ret && i < buffer->blocks; i++) {
		uintptr_t place = (uintptr_t)entry_of(work, given->displacements, i);

		ret = shunt_mpi_convey(buffer->type,
				       (uintptr_t)given->buf + place * buffer->type->extent,
				       (size_t)entry_of(work, given->counts, i), packed, packing);
		packed += buffer->lens[i];
	}
	return ret;
}

/* Points the buffer at new memory, `*copy`, which the caller frees. */
static int substitute(const struct shunt_mpi_work *work, struct shunt_mpi_buffer *buffer, bool fill,
		      char **copy)
{
	size_t offset = 0;

	*copy = buffer->base = malloc(MAX(buffer->elements * buffer->type->size, 1));
	if (!*copy)
		return MPI_ERR_NO_MEM;
	for (int i = 0; buffer->listed && i < buffer->blocks; i++) {
		buffer->offsets[i] = offset;
		offset += buffer->lens[i];
	}
	return fill ? convey(work, buffer, true) : MPI_SUCCESS;
}

static int run_packed(struct shunt_mpi_work *work)
{
	char *src = NULL, *dst = NULL;
	int code = MPI_SUCCESS, error = 0;

	if (!is_direct(&work->src) || addresses_clash(work))
		code = substitute(work, &work->src, true, &src);
	if (!code && !is_direct(&work->dst))
		code = substitute(work, &work->dst, work->in_place, &dst);
	if (!code)
		error = run(work);
	if (!code && !error && dst)
		code = convey(work, &work->dst, false);
	free(src);
	free(dst);
	if (code)
		return raise_error(work->kind, work->comm, code,
				   code == MPI_ERR_NO_MEM
					   ? "no memory to pack its datatype into"
					   : "MPI cannot pack or unpack its datatype");
	return error ? shunt_mpi_fail(work->kind, work->comm, error) : MPI_SUCCESS;
}

/* A call with wrong arguments is left for the host to refuse, before it has counted here. */
static int take(struct shunt_mpi_work *work)
{
	int ret;

	if (!shunt_mpi_job.running)
		return LEFT_COMMUNICATOR;
	if (!find_reduction(work))
		return LEFT_OPERATOR;
	work->communicator =
		shunt_mpi_communicator_quickly(work->comm) ?: shunt_mpi_communicator_of(work->comm);
	if (!work->communicator)
		return LEFT_COMMUNICATOR;
	if (!assign_buffers(work) || !examine(work, &work->src, &work->communicator->memos[0]) ||
	    !examine(work, &work->dst, &work->communicator->memos[1]))
		return LEFT_ARGUMENTS;
	ret = shunt_mpi_communicator_admit(work->communicator, work->comm);
	if (!ret && own_lengths_differ(work))
		ret = refuse_lengths(work);
	if (!ret && shunt_mpi_job.gpus && work->kind != SHUNT_BARRIER)
		ret = vote(work);
	return ret ?: run_packed(work);
}

int shunt_mpi_take_slowly(struct shunt_mpi_work work)
{
	return shunt_mpi_counted(work.kind, take(&work));
}
