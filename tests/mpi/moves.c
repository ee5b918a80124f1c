// SPDX-License-Identifier: MIT
/*
 * The collectives that only move data. Each rank draws its own datatypes, all of
 * one signature, and the result must be right, down to the bytes in the gaps.
 */
#include "harness.h"

#define RANKS_MAX 8
#define ROUNDS 40
/* Every block is a number of units, of this many integers. */
#define UNIT 6
#define UNITS_MAX 1500
#define LAYOUTS 9

struct side {
	char *arena;
	size_t len;
	void *buf;
	MPI_Datatype type;
	int count;
	int counts[RANKS_MAX];
	int places[RANKS_MAX];
};

struct trial {
	enum call call;
	MPI_Comm comm;
	int rank, size, root, seed;
	bool in_place;
	struct side src, dst;
};

static MPI_Datatype two_parts(MPI_Aint first, MPI_Aint second)
{
	MPI_Datatype type;

	MPI_Type_create_struct(2, (int[]){ 2, 4 }, (MPI_Aint[]){ first, second },
			       (MPI_Datatype[]){ MPI_INT, MPI_INT }, &type);
	return type;
}

/* Types are made and freed all the time, so their handles are reused for other layouts. */
static MPI_Datatype make_layout(int layout)
{
	MPI_Datatype type = MPI_INT, part;

	if (layout == 1) {
		MPI_Type_contiguous(3, MPI_INT, &type);
	} else if (layout == 2) {
		MPI_Type_vector(3, 1, 2, MPI_INT, &type);
	} else if (layout == 3) {
		MPI_Type_create_indexed_block(3, 1, (int[]){ 2, 0, 1 }, MPI_INT, &type);
	} else if (layout == 4) {
		MPI_Type_create_resized(MPI_INT, 0, 8, &type);
	} else if (layout == 5) {
		type = two_parts(-8, 0);
	} else if (layout == 6) {
		type = two_parts(16, 0);
	} else if (layout == 7) {
		part = two_parts(4, 12);
		MPI_Type_create_resized(part, 0, 32, &type);
		MPI_Type_free(&part);
	} else if (layout == 8) {
		part = two_parts(16, 0);
		MPI_Type_dup(part, &type);
		MPI_Type_free(&part);
	}
	return type;
}

static void free_layout(MPI_Datatype type)
{
	if (type != MPI_INT)
		MPI_Type_free(&type);
}

static void move_to_bottom(struct side *side)
{
	MPI_Datatype relative = side->type;
	MPI_Aint address;

	MPI_Get_address(side->buf, &address);
	MPI_Type_create_struct(1, (int[]){ 1 }, &address, &relative, &side->type);
	free_layout(relative);
	side->buf = MPI_BOTTOM;
}

/* The size of the block between two ranks. */
static int units(const struct trial *trial, int from, int to)
{
	int most = trial->seed % 8 ? 3 : UNITS_MAX;

	switch (trial->call) {
	case GATHERV:
	case ALLGATHERV:
		return pick(most, trial->seed, from, 0);
	case SCATTERV:
		return pick(most, trial->seed, to, 0);
	case ALLTOALLV:
		return pick(most, trial->seed, trial->in_place ? from + to : from * RANKS_MAX + to,
			    0);
	default:
		return pick(most, trial->seed, 0, 0);
	}
}

/* Listed blocks lie in reverse order, with gaps, and on both sides of `buf`. */
static void open_side(const struct trial *trial, struct side *side, bool sends)
{
	int salt = 1 + 2 * trial->rank + sends, size, place = 0;

	side->len = (trial->seed % 8 ? 8 : UNITS_MAX) * (size_t)(trial->size + 1) * 128;
	side->arena = malloc(side->len);
	CHECK(side->arena);
	side->buf = side->arena + side->len / 2;
	side->type = make_layout(pick(LAYOUTS, trial->seed, salt, 1));
	if (!pick(5, trial->seed, salt, 2))
		move_to_bottom(side);
	MPI_Type_commit(&side->type);
	MPI_Type_size(side->type, &size);
	for (int peer = trial->size - 1; peer >= 0; peer--) {
		side->counts[peer] = (sends ? units(trial, trial->rank, peer)
					    : units(trial, peer, trial->rank)) *
				     (UNIT * (int)sizeof(int) / size);
		side->places[peer] = place;
		place += side->counts[peer] + 1;
	}
	for (int peer = 0; peer < trial->size; peer++)
		side->places[peer] -= place / 2;
	side->count = side->counts[trial->rank];
}

static void fill(const struct trial *trial)
{
	for (int salt = 4; salt < 6; salt++) {
		const struct side *side = salt == 4 ? &trial->src : &trial->dst;
		int *words = (int *)side->arena,
		    first = pick(1 << 30, trial->seed, trial->rank, salt);

		for (size_t i = 0; i < side->len / sizeof(int); i++)
			words[i] = first + (int)i;
	}
}

/* Copies the block for `peer`, or the only block if that is negative, to or from plain integers. */
static void copy_block(const struct trial *trial, const struct side *side, int peer, int *plain,
		       bool reads)
{
	bool listed = (trial->call - GATHER) % 2 == 1 && peer >= 0;
	int count = listed ? side->counts[peer] : side->count;
	MPI_Aint bound, extent;
	void *block;

	MPI_Type_get_extent(side->type, &bound, &extent);
	block = (void *)((uintptr_t)side->buf +
			 extent * (listed ? side->places[peer] : MAX(peer, 0) * count));
	if (reads)
		MPI_Sendrecv(block, count, side->type, 0, 0, plain, UNIT * UNITS_MAX, MPI_INT, 0, 0,
			     MPI_COMM_SELF, MPI_STATUS_IGNORE);
	else
		MPI_Sendrecv(plain, UNIT * units(trial, MAX(peer, 0), trial->rank), MPI_INT, 0, 0,
			     block, count, side->type, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
}

/* The reference. The hosts' own collectives get some of these mixtures of types wrong. */
static void perform_by_hand(const struct trial *trial)
{
	static int out[RANKS_MAX * UNIT * UNITS_MAX], in[RANKS_MAX * UNIT * UNITS_MAX];
	bool scatters = trial->call == SCATTER || trial->call == SCATTERV;
	bool from_root = scatters || trial->call == BCAST, is_root = trial->rank == trial->root;
	bool gathers = trial->call == GATHER || trial->call == GATHERV;
	bool in_place = trial->in_place && !scatters && (is_root || !gathers);
	const struct side *src = in_place || trial->call == BCAST ? &trial->dst : &trial->src;
	int stride = UNIT * (trial->seed % 8 ? 3 : UNITS_MAX), own = in_place ? trial->rank : -1;

	for (int peer = 0; peer < trial->size && (is_root || !from_root); peer++)
		copy_block(trial, src, scatters || trial->call >= ALLTOALL ? peer : own,
			   out + peer * stride, true);
	PMPI_Alltoall(out, stride, MPI_INT, in, stride, MPI_INT, trial->comm);
	if (from_root && !(is_root && trial->in_place))
		copy_block(trial, &trial->dst, -1, in + trial->root * stride, false);
	for (int peer = 0; peer < trial->size && !from_root && (is_root || !gathers); peer++)
		copy_block(trial, &trial->dst, peer, in + peer * stride, false);
}

#if MPI_VERSION >= 4
/* Only some ranks come here, while the others make the usual call. */
static bool call_large(const struct trial *trial, const struct side *src, const struct side *dst)
{
	MPI_Count counts[2][RANKS_MAX];
	MPI_Aint places[2][RANKS_MAX];

	for (int i = 0; i < 2 * RANKS_MAX; i++) {
		counts[i % 2][i / 2] = (i % 2 ? dst : src)->counts[i / 2];
		places[i % 2][i / 2] = (i % 2 ? dst : src)->places[i / 2];
	}
	if (trial->call == ALLTOALLV)
		OK(MPI_Alltoallv_c(src->buf, counts[0], places[0], src->type, dst->buf, counts[1],
				   places[1], dst->type, trial->comm));
	else if (trial->call == BCAST)
		OK(MPI_Bcast_c(dst->buf, dst->count, dst->type, trial->root, trial->comm));
	return trial->call == ALLTOALLV || trial->call == BCAST;
}
#endif

static void call(const struct trial *trial, const struct side *src, const struct side *dst)
{
	MPI_Comm comm = trial->comm;
	int root = trial->root;

#define ONE(side) (side)->buf, (side)->count, (side)->type
#define LIST(side) (side)->buf, (side)->counts, (side)->places, (side)->type
#if MPI_VERSION >= 4
	if (pick(2, trial->seed, trial->rank, 3) && call_large(trial, src, dst))
		return;
#endif
	switch (trial->call) {
	case BCAST:
		return OK(MPI_Bcast(ONE(dst), root, comm));
	case GATHER:
		return OK(MPI_Gather(ONE(src), ONE(dst), root, comm));
	case GATHERV:
		return OK(MPI_Gatherv(ONE(src), LIST(dst), root, comm));
	case SCATTER:
		return OK(MPI_Scatter(ONE(src), ONE(dst), root, comm));
	case SCATTERV:
		return OK(MPI_Scatterv(LIST(src), ONE(dst), root, comm));
	case ALLGATHER:
		return OK(MPI_Allgather(ONE(src), ONE(dst), comm));
	case ALLGATHERV:
		return OK(MPI_Allgatherv(ONE(src), LIST(dst), comm));
	case ALLTOALL:
		return OK(MPI_Alltoall(ONE(src), ONE(dst), comm));
	default:
		return OK(MPI_Alltoallv(LIST(src), LIST(dst), comm));
	}
}

/* The arguments that this rank's call ignores are made useless. */
static void perform(const struct trial *trial)
{
	static const struct side useless = { .buf = (void *)8, .count = -1 };
	bool scatters = trial->call == SCATTER || trial->call == SCATTERV;
	struct side src = trial->src, dst = trial->dst;
	struct side *whole = scatters ? &src : &dst, *part = scatters ? &dst : &src;
	bool away = trial->call != BCAST && trial->call < ALLGATHER && trial->rank != trial->root;

	if (away || trial->in_place) {
		*(away ? whole : part) = useless;
		(away ? whole : part)->type = MPI_DATATYPE_NULL;
	}
	if (trial->in_place && !away)
		part->buf = MPI_IN_PLACE;
	call(trial, &src, &dst);
}

static void try(struct trial *trial)
{
	struct side *sides[] = { &trial->src, &trial->dst };
	char *wanted[2];

	note("call %d, seed %d, in place %d", trial->call, trial->seed, trial->in_place);
	open_side(trial, &trial->src, true);
	open_side(trial, &trial->dst, false);
	fill(trial);
	perform_by_hand(trial);
	for (int i = 0; i < 2; i++) {
		wanted[i] = malloc(sides[i]->len);
		CHECK(wanted[i]);
		memcpy(wanted[i], sides[i]->arena, sides[i]->len);
	}
	expect(trial->call, TAKEN);
	fill(trial);
	perform(trial);
	for (int i = 0; i < 2; i++) {
		CHECK(memcmp(wanted[i], sides[i]->arena, sides[i]->len) == 0);
		free(wanted[i]);
		free(sides[i]->arena);
		free_layout(sides[i]->type);
	}
}

void test_moves(void)
{
	struct trial trial = { 0 };
	MPI_Comm reversed;

	CHECK(world_size <= RANKS_MAX);
	MPI_Comm_split(WORLD, 0, -world_rank, &reversed);
	for (trial.call = BCAST; trial.call <= ALLTOALLV; trial.call++) {
		for (int round = 0; round < ROUNDS; round++) {
			trial.seed++;
			trial.comm = pick(2, trial.seed, 0, 6) ? WORLD : reversed;
			MPI_Comm_rank(trial.comm, &trial.rank);
			MPI_Comm_size(trial.comm, &trial.size);
			trial.root = pick(trial.size, trial.seed, 0, 7);
			trial.in_place = trial.call != BCAST && !pick(3, trial.seed, 0, 8);
			try(&trial);
		}
	}
	MPI_Comm_free(&reversed);
}

/* One address for both buffers does not mean MPI_IN_PLACE, and an empty buffer may be anything. */
void test_buffers(void)
{
	int words[2 * RANKS_MAX], ones[RANKS_MAX], zeros[RANKS_MAX] = { 0 }, places[RANKS_MAX];
	int last = world_size - 1;

	words[0] = 100 + world_rank;
	expect(GATHER, TAKEN);
	MPI_Gather(words, 1, MPI_INT, words, 1, MPI_INT, last, WORLD);
	for (int peer = 0; peer < world_size; peer++) {
		CHECK(world_rank != last || words[peer] == 100 + peer);
		ones[peer] = 1;
		places[peer] = peer;
		words[peer] = 200 + 10 * world_rank + peer;
	}
	/* Rank 0 alone sends, and the others name their receive buffer twice. */
	expect(ALLTOALLV, TAKEN);
	MPI_Alltoallv(words, world_rank ? zeros : ones, places, MPI_INT,
		      world_rank ? words : words + RANKS_MAX, (int[RANKS_MAX]){ 1 }, zeros, MPI_INT,
		      WORLD);
	CHECK(words[world_rank ? 0 : RANKS_MAX] == 200 + world_rank);
	words[world_rank] = 300 + world_rank;
	expect(ALLGATHER, TAKEN);
	MPI_Allgather(&words[world_rank], 1, MPI_INT, words, 1, MPI_INT, WORLD);
	CHECK(words[0] == 300 && words[last] == 300 + last);
	expect(BCAST, TAKEN);
	OK(MPI_Bcast(NULL, 0, world_rank ? MPI_DATATYPE_NULL : MPI_INT, 0, WORLD));
	expect(BARRIER, TAKEN);
	OK(MPI_Barrier(WORLD));
}

/* One element of over 2 GiB, with gaps, against many with none. It needs 4.5 GiB. */
void test_huge(void)
{
	const int copies = 2049, block = MIB / sizeof(int);
	int *words = malloc((world_rank ? copies : 2) * MIB);
	MPI_Datatype part, type;

	CHECK(words);
	if (world_rank) {
		MPI_Type_contiguous(block, MPI_INT, &type);
	} else {
		for (int i = 0; i < 2 * block; i++)
			words[i] = i;
		MPI_Type_vector(2, block / 2, block, MPI_INT, &part);
		MPI_Type_create_hvector(copies, 1, 0, part, &type);
		MPI_Type_free(&part);
	}
	MPI_Type_commit(&type);
	expect(BCAST, TAKEN);
	MPI_Bcast(words, world_rank ? copies : 1, type, 0, WORLD);
	for (size_t i = 0; world_rank && i < (size_t)copies * block; i += 4099)
		CHECK(words[i] == (int)(i % block + (i % block < block / 2U ? 0 : block / 2)));
	MPI_Type_free(&type);
	free(words);
}
