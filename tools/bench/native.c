// SPDX-License-Identifier: MIT
/* The benchmark's back end for Shunt itself. */
#include <stdio.h>

#include "backend.h"

static struct shunt *ctx;
static struct shunt_team *world;
static struct shunt_window *window;
static struct shunt_req *requests[BENCH_WINDOW_MAX];

static void must(int result)
{
	if (unlikely(result))
		bench_die("%s", shunt_last_error());
}

static void start(struct bench_job *job)
{
	struct shunt_route route;

	must(shunt_init(NULL, &ctx));
	world = shunt_world(ctx);
	job->rank = shunt_rank(world);
	job->ranks = shunt_size(world);
	must(shunt_route(world, job->ranks - 1, &route));
	snprintf(job->library, sizeof(job->library), "Shunt %s over %s", shunt_version(),
		 route.transport);
}

static void stop(void)
{
	must(shunt_finalize(ctx));
}

static int64_t maximum(int64_t value)
{
	must(shunt_allreduce(world, &value, &value, 1, SHUNT_I64, SHUNT_MAX, NULL));
	return value;
}

/* The benchmark's own barrier would wait for a dead rank for ever. */
static void progress(void)
{
	int dead;

	must(shunt_progress(ctx));
	if (shunt_team_dead(world, &dead, 1) > 0)
		bench_die("rank %d has died", dead);
}

static void *allocate(size_t len)
{
	void *buf;

	must(shunt_alloc(ctx, len, 0, &buf));
	return buf;
}

static void release(void *buf)
{
	must(shunt_free(ctx, buf));
}

static int call_collective(const struct shunt_collective *call)
{
	const void *src = call->src;
	size_t count = call->count;
	void *dst = call->dst;

	switch (call->kind) {
	case SHUNT_BARRIER:
		return shunt_barrier(world, NULL);
	case SHUNT_BCAST:
		return shunt_bcast(world, dst, count, 0, NULL);
	case SHUNT_GATHER:
		return shunt_gather(world, src, dst, count, 0, NULL);
	case SHUNT_GATHERV:
		return shunt_gatherv(world, src, count, dst, call->dst_lens, call->dst_offsets, 0,
				     NULL);
	case SHUNT_SCATTER:
		return shunt_scatter(world, src, dst, count, 0, NULL);
	case SHUNT_SCATTERV:
		return shunt_scatterv(world, src, call->src_lens, call->src_offsets, dst, count, 0,
				      NULL);
	case SHUNT_ALLGATHER:
		return shunt_allgather(world, src, dst, count, NULL);
	case SHUNT_ALLGATHERV:
		return shunt_allgatherv(world, src, dst, call->dst_lens, call->dst_offsets, NULL);
	case SHUNT_ALLTOALL:
		return shunt_alltoall(world, src, dst, count, NULL);
	case SHUNT_ALLTOALLV:
		return shunt_alltoallv(world, src, call->src_lens, call->src_offsets, dst,
				       call->dst_lens, call->dst_offsets, NULL);
	case SHUNT_REDUCE:
		return shunt_reduce(world, src, dst, count, SHUNT_F64, SHUNT_SUM, 0, NULL);
	case SHUNT_ALLREDUCE:
		return shunt_allreduce(world, src, dst, count, SHUNT_F64, SHUNT_SUM, NULL);
	case SHUNT_REDUCE_SCATTER:
		return shunt_reduce_scatter(world, src, dst, count, SHUNT_F64, SHUNT_SUM, NULL);
	case SHUNT_REDUCE_SCATTERV:
		return shunt_reduce_scatterv(world, src, dst, call->dst_lens, SHUNT_F64, SHUNT_SUM,
					     NULL);
	case SHUNT_SCAN:
		return shunt_scan(world, src, dst, count, SHUNT_F64, SHUNT_SUM, NULL);
	default:
		return shunt_exscan(world, src, dst, count, SHUNT_F64, SHUNT_SUM, NULL);
	}
}

static void collective(const struct shunt_collective *call)
{
	must(call_collective(call));
}

static void send_one(const void *buf, size_t len, int peer)
{
	must(shunt_send(world, buf, len, peer, 0, NULL));
}

static void recv_one(void *buf, size_t len, int peer)
{
	must(shunt_recv(world, buf, len, peer, 0, 0, NULL, NULL));
}

static void send_stream(const struct bench_stream *stream)
{
	for (size_t i = 0; i < stream->count; i++)
		must(shunt_send(world, stream->buf + i * stream->stride, stream->len, stream->peer,
				0, &requests[i]));
	must(shunt_wait_all(requests, stream->count, -1));
}

static void recv_stream(const struct bench_stream *stream)
{
	for (size_t i = 0; i < stream->count; i++)
		must(shunt_recv(world, stream->buf + i * stream->stride, stream->len, stream->peer,
				0, 0, NULL, &requests[i]));
	must(shunt_wait_all(requests, stream->count, -1));
}

static void window_open(void *buf, size_t len)
{
	must(shunt_window_create(world, buf, len, 0, 0, &window));
}

static void window_close(void)
{
	must(shunt_window_free(window));
}

static void put(const void *src, size_t len, int peer, size_t offset)
{
	must(shunt_put(window, src, len, peer, offset, NULL));
	must(shunt_flush(window, peer, NULL));
}

static void get(void *dst, size_t len, int peer, size_t offset)
{
	must(shunt_get(window, dst, len, peer, offset, NULL));
}

static void fetch_add(uint64_t add, int peer, size_t offset, uint64_t *old)
{
	must(shunt_fetch_add(window, add, peer, offset, old, NULL));
}

static void compare_swap(uint64_t expected, uint64_t desired, int peer, size_t offset,
			 uint64_t *old)
{
	must(shunt_compare_swap(window, expected, desired, peer, offset, old, NULL));
}

const struct bench_backend shunt_bench_native = {
	.operations = BENCH_ALL,
	.start = start,
	.stop = stop,
	.maximum = maximum,
	.progress = progress,
	.alloc = allocate,
	.free = release,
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

int shunt_bench_main(int argc, char **argv)
{
	return shunt_bench_run(&shunt_bench_native, argc, argv);
}
