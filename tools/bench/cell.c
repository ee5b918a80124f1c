// SPDX-License-Identifier: MIT
/*
 * Says for each operation what a rank writes beforehand, what it calls, and
 * what it must read afterwards. Operations between two ranks run between the
 * first and the last, and the first is every root.
 */
#include <stdlib.h>

#include "bench.h"

#define ATOMICS (BENCH_BIT(BENCH_FETCH_ADD) | BENCH_BIT(BENCH_COMPARE_SWAP))
#define REDUCTIONS (BENCH_BIT(SHUNT_EXSCAN + 1) - BENCH_BIT(SHUNT_REDUCE))
#define UNEVEN                                                                                \
	(BENCH_BIT(SHUNT_GATHERV) | BENCH_BIT(SHUNT_SCATTERV) | BENCH_BIT(SHUNT_ALLGATHERV) | \
	 BENCH_BIT(SHUNT_ALLTOALLV) | BENCH_BIT(SHUNT_REDUCE_SCATTERV))
/* Those with a block for each rank in one buffer. */
#define WIDE                                                                                     \
	((BENCH_BIT(SHUNT_REDUCE) - BENCH_BIT(SHUNT_GATHER)) | BENCH_BIT(SHUNT_REDUCE_SCATTER) | \
	 BENCH_BIT(SHUNT_REDUCE_SCATTERV))

static bool is(const struct bench_cell *cell, unsigned int operations)
{
	return BENCH_BIT(cell->operation) & operations;
}

/* Each message has lines of its own. */
static size_t stride(const struct bench_cell *cell)
{
	return roundup(MAX(cell->size.len, 1), CACHE_LINE);
}

static size_t default_window(const struct bench_cell *cell)
{
	size_t most = cell->operation == BENCH_RATE ? 256 : 64, bytes = 4 * MIB;

	if (cell->operation == BENCH_LATENCY) {
		most = 16;
		bytes = 16 * KIB;
	}
	return MAX(MIN(bytes / stride(cell), most), 1);
}

struct bench_cell shunt_bench_cell(int operation, struct bench_size size, size_t window)
{
	struct bench_cell cell = { .operation = operation, .size = size, .window = 1 };

	if (operation == SHUNT_BARRIER) {
		cell.size = (struct bench_size){ 0 };
	} else if (is(&cell, ATOMICS)) {
		cell.size = (struct bench_size){ .len = sizeof(uint64_t) };
	} else if (is(&cell, REDUCTIONS)) {
		cell.size.len = roundup(size.len, sizeof(double));
		cell.size.offset = roundup(size.offset, sizeof(double));
	} else if (is(&cell, BENCH_MESSAGES)) {
		cell.window = window ? window : default_window(&cell);
	}
	return cell;
}

size_t shunt_bench_cell_room(const struct bench_cell *cell, int ranks)
{
	size_t len = stride(cell) * (is(cell, WIDE) ? (size_t)ranks : cell->window);

	if (is(cell, UNEVEN))
		len += len / 4;
	return roundup(len + 2 * cell->size.offset, BENCH_PAGE);
}

static void add(struct bench_blocks *blocks, char *at, size_t len, struct bench_block block)
{
	block.at = at;
	block.len = len;
	blocks->list[blocks->count++] = block;
}

static void stand_by(const struct bench_cell *cell)
{
}

/* Messages */

static void ping(const struct bench_cell *cell)
{
	const struct bench_stream *out = &cell->out;

	for (size_t i = 0; i < out->count; i++) {
		cell->backend->send(out->buf + i * out->stride, out->len, out->peer);
		cell->backend->recv(cell->in.buf + i * out->stride, out->len, out->peer);
	}
}

static void pong(const struct bench_cell *cell)
{
	const struct bench_stream *out = &cell->out;

	for (size_t i = 0; i < out->count; i++) {
		cell->backend->recv(cell->in.buf + i * out->stride, out->len, out->peer);
		cell->backend->send(out->buf + i * out->stride, out->len, out->peer);
	}
}

static void send_stream(const struct bench_cell *cell)
{
	cell->backend->send_stream(&cell->out);
}

static void recv_stream(const struct bench_cell *cell)
{
	cell->backend->recv_stream(&cell->in);
}

static void add_stream(struct bench_blocks *blocks, const struct bench_stream *stream, int from)
{
	for (size_t i = 0; i < stream->count; i++)
		add(blocks, stream->buf + i * stream->stride, stream->len,
		    shunt_bench_bytes(from, (int)i));
}

static void open_messages(struct bench_cell *cell, int rank)
{
	bool both_ways = cell->operation == BENCH_LATENCY;

	if (both_ways || rank == 0)
		add_stream(&cell->writes, &cell->out, rank);
	if (both_ways || rank != 0)
		add_stream(&cell->reads, &cell->in, cell->in.peer);
	if (both_ways)
		cell->call = rank == 0 ? ping : pong;
	else
		cell->call = rank == 0 ? send_stream : recv_stream;
}

/* One-sided operations. The window starts at `base`, and all ranks lay it out alike. */

static void reach(const struct bench_cell *cell)
{
	const struct bench_stream *out = &cell->out, *in = &cell->in;
	size_t source = (size_t)(out->buf - cell->base);
	uint64_t *old = (void *)in->buf, word;

	switch (cell->operation) {
	case BENCH_PUT:
		cell->backend->put(out->buf, out->len, out->peer, (size_t)(in->buf - cell->base));
		break;
	case BENCH_GET:
		cell->backend->get(in->buf, in->len, in->peer, source);
		break;
	case BENCH_FETCH_ADD:
		cell->backend->fetch_add(1, in->peer, source, old);
		break;
	default:
		word = bench_first_word(cell->reads.list, cell->stamp);
		cell->backend->compare_swap(word, word + 1, in->peer, source, old);
	}
}

static void open_one_sided(struct bench_cell *cell, int rank)
{
	bool holds_source = (rank == 0) == (cell->operation == BENCH_PUT);

	cell->passive = rank != 0;
	cell->call = cell->passive ? stand_by : reach;
	if (holds_source)
		add_stream(&cell->writes, &cell->out, rank);
	else
		add_stream(&cell->reads, &cell->in, cell->in.peer);
	if (holds_source && is(cell, ATOMICS)) {
		add_stream(&cell->reads, &cell->out, rank);
		cell->reads.list->first++;
	}
}

/* Collectives */

static void collective(const struct bench_cell *cell)
{
	cell->backend->collective(&cell->collective);
}

/* In the v-forms, blocks are a quarter shorter and a quarter longer by turns. */
static size_t share(const struct bench_cell *cell, size_t mean, int turn)
{
	if (!is(cell, UNEVEN))
		return mean;
	return turn % 2 ? mean + mean / 4 : mean - mean / 4;
}

/* Fills in `lens`, and the offsets that follow it, for blocks that lie end to end. */
static void lay_out(const struct bench_cell *cell, size_t *lens, int ranks, size_t mean, int turn)
{
	size_t offset = 0;

	for (int rank = 0; rank < ranks; rank++) {
		lens[rank] = share(cell, mean, turn + rank);
		lens[ranks + rank] = offset;
		offset += lens[rank];
	}
}

static void open_move(struct bench_cell *cell, int rank, int ranks)
{
	struct shunt_collective *call = &cell->collective;
	bool gathers = is(cell, BENCH_BIT(SHUNT_GATHER) | BENCH_BIT(SHUNT_GATHERV));
	bool scatters = is(cell, BENCH_BIT(SHUNT_SCATTER) | BENCH_BIT(SHUNT_SCATTERV));
	bool exchanges = is(cell, BENCH_BIT(SHUNT_ALLTOALL) | BENCH_BIT(SHUNT_ALLTOALLV));
	const size_t *lens = cell->arrays, *offsets = lens + ranks;

	lay_out(cell, cell->arrays, ranks, cell->size.len, exchanges ? rank : 0);
	call->count = lens[rank];
	if (is(cell, UNEVEN) && (scatters || exchanges)) {
		call->src_lens = lens;
		call->src_offsets = offsets;
	}
	if (is(cell, UNEVEN) && !scatters) {
		call->dst_lens = lens;
		call->dst_offsets = offsets;
	}

	if (scatters)
		add(&cell->reads, cell->in.buf, lens[rank], shunt_bench_bytes(0, rank));
	else if (!exchanges)
		add(&cell->writes, cell->out.buf, lens[rank], shunt_bench_bytes(rank, 0));
	for (int peer = 0; peer < ranks; peer++) {
		if (exchanges || (scatters && rank == 0))
			add(&cell->writes, cell->out.buf + offsets[peer], lens[peer],
			    shunt_bench_bytes(rank, peer));
		if (!scatters && (!gathers || rank == 0))
			add(&cell->reads, cell->in.buf + offsets[peer], lens[peer],
			    shunt_bench_bytes(peer, exchanges ? rank : 0));
	}
}

static void open_reduction(struct bench_cell *cell, int rank, int ranks)
{
	size_t count = cell->size.len / sizeof(double), total = count, skip = 0;
	const size_t *counts = cell->arrays, *offsets = counts + ranks;
	int summed = ranks;

	if (is(cell, WIDE)) {
		lay_out(cell, cell->arrays, ranks, count, 0);
		total = offsets[ranks - 1] + counts[ranks - 1];
		skip = offsets[rank];
		count = counts[rank];
	}
	if (cell->operation == SHUNT_SCAN)
		summed = rank + 1;
	else if (cell->operation == SHUNT_EXSCAN)
		summed = rank;
	else if (cell->operation == SHUNT_REDUCE && rank != 0)
		summed = 0;

	cell->collective.count = count;
	cell->collective.dst_lens = is(cell, UNEVEN) ? counts : NULL;
	add(&cell->writes, cell->out.buf, total * sizeof(double),
	    shunt_bench_sum(rank, rank + 1, 0));
	if (summed)
		add(&cell->reads, cell->in.buf, count * sizeof(double),
		    shunt_bench_sum(0, summed, skip));
}

static void open_collective(struct bench_cell *cell, int rank, int ranks)
{
	cell->call = collective;
	cell->arrays = shunt_bench_calloc(2 * (size_t)ranks, sizeof(size_t));
	cell->collective = (struct shunt_collective){ .kind = (enum shunt_kind)cell->operation,
						      .src = cell->out.buf,
						      .dst = cell->in.buf,
						      .count = cell->size.len };
	if (cell->operation == SHUNT_BCAST)
		add_stream(rank == 0 ? &cell->writes : &cell->reads, &cell->in, 0);
	else if (is(cell, REDUCTIONS))
		open_reduction(cell, rank, ranks);
	else if (cell->operation != SHUNT_BARRIER)
		open_move(cell, rank, ranks);
	if (cell->backend->prepare)
		cell->backend->prepare(&cell->collective);
}

void shunt_bench_cell_open(struct bench_cell *cell, const struct bench_backend *backend,
			   const struct bench_job *job, char *base)
{
	size_t blocks = MAX(cell->window, (size_t)job->ranks);
	int last = job->ranks - 1;

	cell->backend = backend;
	cell->base = base;
	cell->out = (struct bench_stream){ .buf = base + cell->size.offset,
					   .len = cell->size.len,
					   .stride = stride(cell),
					   .count = cell->window,
					   .peer = last - job->rank };
	cell->in = cell->out;
	cell->in.buf += shunt_bench_cell_room(cell, job->ranks) + cell->size.offset;
	cell->writes.list = shunt_bench_calloc(blocks, sizeof(struct bench_block));
	cell->reads.list = shunt_bench_calloc(blocks, sizeof(struct bench_block));

	if (is(cell, BENCH_COLLECTIVES))
		open_collective(cell, job->rank, job->ranks);
	else if (job->rank != 0 && job->rank != last)
		cell->call = stand_by;
	else if (is(cell, BENCH_MESSAGES))
		open_messages(cell, job->rank);
	else
		open_one_sided(cell, job->rank);
}

void shunt_bench_cell_close(struct bench_cell *cell)
{
	free(cell->arrays);
	free(cell->writes.list);
	free(cell->reads.list);
}
