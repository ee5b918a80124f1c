// SPDX-License-Identifier: MIT
/* The benchmark on MPI, whose default error handler ends the job when a call fails. */
#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "backend.h"

#define WORLD MPI_COMM_WORLD
/* No message has this tag. */
#define UNUSED_TAG 1

static int ranks;
static int *lens, *offsets;
static MPI_Win window;
static MPI_Request *requests;

static void start(struct bench_job *job)
{
	char version[MPI_MAX_LIBRARY_VERSION_STRING];
	Dl_info provider;
	int len;

	MPI_Init(NULL, NULL);
	MPI_Comm_rank(WORLD, &job->rank);
	MPI_Comm_size(WORLD, &ranks);
	job->ranks = ranks;
	MPI_Get_library_version(version, &len);
	/* The file shows whether a preloaded library has taken over. */
	if (!dladdr(dlsym(RTLD_DEFAULT, "MPI_Allreduce"), &provider))
		bench_die("no shared library provides MPI_Allreduce");
	snprintf(job->library, sizeof(job->library), "%.*s (%s)", (int)strcspn(version, ",\n"),
		 version, basename(provider.dli_fname));
	lens = shunt_bench_calloc(2 * (size_t)ranks, sizeof(int));
	offsets = lens + ranks;
	requests = shunt_bench_calloc(BENCH_WINDOW_MAX, sizeof(MPI_Request));
}

static void stop(void)
{
	free(lens);
	free(requests);
	MPI_Finalize();
}

static int64_t maximum(int64_t value)
{
	int64_t largest;

	MPI_Allreduce(&value, &largest, 1, MPI_INT64_T, MPI_MAX, WORLD);
	return largest;
}

static void progress(void)
{
	int found;

	MPI_Iprobe(MPI_ANY_SOURCE, UNUSED_TAG, WORLD, &found, MPI_STATUS_IGNORE);
}

static void *allocate(size_t len)
{
	void *buf;

	MPI_Alloc_mem((MPI_Aint)len, MPI_INFO_NULL, (void *)&buf);
	return buf;
}

static void release(void *buf)
{
	MPI_Free_mem(buf);
}

/* Where a call has arrays for both buffers, the benchmark makes them the same. */
static void prepare(const struct shunt_collective *call)
{
	const size_t *wide_lens = call->src_lens ? call->src_lens : call->dst_lens;
	const size_t *wide_offsets = call->src_offsets ? call->src_offsets : call->dst_offsets;

	for (int rank = 0; rank < ranks; rank++) {
		lens[rank] = wide_lens ? (int)wide_lens[rank] : 0;
		offsets[rank] = wide_offsets ? (int)wide_offsets[rank] : 0;
	}
}

static int call_collective(enum shunt_kind kind, const void *src, void *dst, int count)
{
	switch (kind) {
	case SHUNT_BARRIER:
		return MPI_Barrier(WORLD);
	case SHUNT_BCAST:
		return MPI_Bcast(dst, count, MPI_BYTE, 0, WORLD);
	case SHUNT_GATHER:
		return MPI_Gather(src, count, MPI_BYTE, dst, count, MPI_BYTE, 0, WORLD);
	case SHUNT_GATHERV:
		return MPI_Gatherv(src, count, MPI_BYTE, dst, lens, offsets, MPI_BYTE, 0, WORLD);
	case SHUNT_SCATTER:
		return MPI_Scatter(src, count, MPI_BYTE, dst, count, MPI_BYTE, 0, WORLD);
	case SHUNT_SCATTERV:
		return MPI_Scatterv(src, lens, offsets, MPI_BYTE, dst, count, MPI_BYTE, 0, WORLD);
	case SHUNT_ALLGATHER:
		return MPI_Allgather(src, count, MPI_BYTE, dst, count, MPI_BYTE, WORLD);
	case SHUNT_ALLGATHERV:
		return MPI_Allgatherv(src, count, MPI_BYTE, dst, lens, offsets, MPI_BYTE, WORLD);
	case SHUNT_ALLTOALL:
		return MPI_Alltoall(src, count, MPI_BYTE, dst, count, MPI_BYTE, WORLD);
	case SHUNT_ALLTOALLV:
		return MPI_Alltoallv(src, lens, offsets, MPI_BYTE, dst, lens, offsets, MPI_BYTE,
				     WORLD);
	case SHUNT_REDUCE:
		return MPI_Reduce(src, dst, count, MPI_DOUBLE, MPI_SUM, 0, WORLD);
	case SHUNT_ALLREDUCE:
		return MPI_Allreduce(src, dst, count, MPI_DOUBLE, MPI_SUM, WORLD);
	case SHUNT_REDUCE_SCATTER:
		return MPI_Reduce_scatter_block(src, dst, count, MPI_DOUBLE, MPI_SUM, WORLD);
	case SHUNT_REDUCE_SCATTERV:
		return MPI_Reduce_scatter(src, dst, lens, MPI_DOUBLE, MPI_SUM, WORLD);
	case SHUNT_SCAN:
		return MPI_Scan(src, dst, count, MPI_DOUBLE, MPI_SUM, WORLD);
	default:
		return MPI_Exscan(src, dst, count, MPI_DOUBLE, MPI_SUM, WORLD);
	}
}

static void collective(const struct shunt_collective *call)
{
	call_collective(call->kind, call->src, call->dst, (int)call->count);
}

static void send_one(const void *buf, size_t len, int peer)
{
	MPI_Send(buf, (int)len, MPI_BYTE, peer, 0, WORLD);
}

static void recv_one(void *buf, size_t len, int peer)
{
	MPI_Recv(buf, (int)len, MPI_BYTE, peer, 0, WORLD, MPI_STATUS_IGNORE);
}

static void wait_all(size_t count)
{
	/* GCC takes MPICH's constant for an array of no elements, unless it is hidden. */
	MPI_Status *volatile ignore = MPI_STATUSES_IGNORE;

	MPI_Waitall((int)count, requests, ignore);
}

static void send_stream(const struct bench_stream *stream)
{
	for (size_t i = 0; i < stream->count; i++)
		MPI_Isend(stream->buf + i * stream->stride, (int)stream->len, MPI_BYTE,
			  stream->peer, 0, WORLD, &requests[i]);
	wait_all(stream->count);
}

static void recv_stream(const struct bench_stream *stream)
{
	for (size_t i = 0; i < stream->count; i++)
		MPI_Irecv(stream->buf + i * stream->stride, (int)stream->len, MPI_BYTE,
			  stream->peer, 0, WORLD, &requests[i]);
	wait_all(stream->count);
}

static void window_open(void *buf, size_t len)
{
	MPI_Win_create(buf, (MPI_Aint)len, 1, MPI_INFO_NULL, WORLD, &window);
	MPI_Win_lock_all(0, window);
}

static void window_close(void)
{
	MPI_Win_unlock_all(window);
	MPI_Win_free(&window);
}

static void put(const void *src, size_t len, int peer, size_t offset)
{
	MPI_Put(src, (int)len, MPI_BYTE, peer, (MPI_Aint)offset, (int)len, MPI_BYTE, window);
	MPI_Win_flush(peer, window);
}

static void get(void *dst, size_t len, int peer, size_t offset)
{
	MPI_Get(dst, (int)len, MPI_BYTE, peer, (MPI_Aint)offset, (int)len, MPI_BYTE, window);
	MPI_Win_flush(peer, window);
}

static void fetch_add(uint64_t add, int peer, size_t offset, uint64_t *old)
{
	MPI_Fetch_and_op(&add, old, MPI_UINT64_T, peer, (MPI_Aint)offset, MPI_SUM, window);
	MPI_Win_flush(peer, window);
}

static void compare_swap(uint64_t expected, uint64_t desired, int peer, size_t offset,
			 uint64_t *old)
{
	MPI_Compare_and_swap(&desired, &expected, old, MPI_UINT64_T, peer, (MPI_Aint)offset,
			     window);
	MPI_Win_flush(peer, window);
}

int main(int argc, char **argv)
{
	static const struct bench_backend mpi = {
		.operations = BENCH_ALL,
		.start = start,
		.stop = stop,
		.maximum = maximum,
		.progress = progress,
		.alloc = allocate,
		.free = release,
		.prepare = prepare,
		.collective = collective,
		.send = send_one,
		.recv = recv_one,
		.send_stream = send_stream,
		.recv_stream = recv_stream,
		.window_open = window_open,
		.window_close = window_close,
		.put = put,
		.get = get,
		.fetch_add = fetch_add,
		.compare_swap = compare_swap,
	};

	return shunt_bench_run(&mpi, argc, argv);
}
