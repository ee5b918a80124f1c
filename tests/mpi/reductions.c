// SPDX-License-Identifier: MIT
/* Every reduction, type and operator that is taken, against the host's; and those that are not. */
#include "harness.h"

#define RANKS_MAX 8
#define COUNT_MAX 700
#define EXTENT_MAX 16
#define ROOM (RANKS_MAX * COUNT_MAX * EXTENT_MAX)

/* How a part of an element is stored: its bytes, negated for floating point. */
struct shape {
	MPI_Datatype type;
	int first;
	int second;
	/* The operators from and before these, in `operators`. */
	int from;
	int to;
};

enum {
	ARITHMETIC = 0,
	ORDER = 2,
	BITWISE = 4,
	LOGICAL = 7,
	LOCATION = 10,
	END = 12
};

struct trial {
	enum call call;
	const struct shape *shape;
	MPI_Op op;
	int seed;
	int count;
	int counts[RANKS_MAX];
};

static void store(char *place, int how, int value)
{
	float single = (float)value;
	double wide = value;
	int64_t integer = value;

	memcpy(place, how == -4 ? (void *)&single : how == -8 ? (void *)&wide : &integer, abs(how));
}

/* Small whole numbers make any order of operands exact, and padding differs between the buffers. */
static void fill(const struct trial *trial, char *buf, int count, int salt)
{
	const struct shape *shape = trial->shape;
	int second = MAX(abs(shape->first), abs(shape->second));
	MPI_Aint bound, extent;

	MPI_Type_get_extent(shape->type, &bound, &extent);
	memset(buf, salt + world_rank, (count + 1) * extent);
	for (int i = 0; i < count; i++) {
		int value = pick(3, trial->seed, world_rank, i);

		if (shape->from == LOGICAL)
			value %= 2;
		else if (shape->first < 0)
			value++;
		store(buf + i * extent, shape->first, value);
		store(buf + i * extent + second, shape->second,
		      1 + pick(50, trial->seed, world_rank, ~i & 0xfffff));
	}
}

static void call(const struct trial *trial, const void *src, void *dst, bool host)
{
	MPI_Datatype type = trial->shape->type;
	int count = trial->count;

	switch (trial->call) {
	case REDUCE:
		return EITHER(host, Reduce, src, dst, count, type, trial->op, 0, WORLD);
	case ALLREDUCE:
		return EITHER(host, Allreduce, src, dst, count, type, trial->op, WORLD);
	case REDUCE_SCATTER_BLOCK:
		return EITHER(host, Reduce_scatter_block, src, dst, count, type, trial->op, WORLD);
	case REDUCE_SCATTER:
		return EITHER(host, Reduce_scatter, src, dst, trial->counts, type, trial->op,
			      WORLD);
	case SCAN:
		return EITHER(host, Scan, src, dst, count, type, trial->op, WORLD);
	default:
		return EITHER(host, Exscan, src, dst, count, type, trial->op, WORLD);
	}
}

/* The host may copy padding, so its result goes through its own packing into a fresh buffer. */
static void try(struct trial *trial)
{
	static char src[ROOM], dst[ROOM], result[ROOM], wanted[ROOM];
	bool has_result = trial->call == REDUCE ? !world_rank : trial->call != EXSCAN || world_rank;
	bool in_place = trial->seed % 5 < 2 && (has_result || trial->call == EXSCAN);
	int most = trial->seed % 7 ? 4 : COUNT_MAX, total = 0, own, position = 0;
	MPI_Aint bound, extent;

	MPI_Type_get_extent(trial->shape->type, &bound, &extent);
	trial->count = pick(most, trial->seed, 0, 0);
	for (int rank = 0; rank < world_size; rank++) {
		trial->counts[rank] = trial->call == REDUCE_SCATTER
					      ? pick(most, trial->seed, rank, 1)
					      : trial->count;
		total += trial->counts[rank];
	}
	own = has_result ? trial->counts[world_rank] : 0;
	fill(trial, src, total, 0x10);
	call(trial, src, result, true);
	fill(trial, dst, total, 0x20);
	fill(trial, wanted, total, 0x20);
	expect(trial->call, TAKEN);
	call(trial, in_place ? MPI_IN_PLACE : src, has_result || in_place ? dst : NULL, false);
	MPI_Pack(result, own, trial->shape->type, src, ROOM, &position, WORLD);
	MPI_Unpack(src, ROOM, (int[]){ 0 }, wanted, own, trial->shape->type, WORLD);
	if (!in_place || (trial->call != REDUCE_SCATTER && trial->call != REDUCE_SCATTER_BLOCK))
		own = total + 1;
	CHECK(memcmp(dst, wanted, own * extent) == 0);
}

/* Small values cannot tell signed from unsigned, and some hosts confuse the two. */
static void check_sign(const struct shape *shape, bool is_signed)
{
	int64_t value = world_rank ? 1 : -1, greatest = 0;

	expect(ALLREDUCE, TAKEN);
	MPI_Allreduce(&value, &greatest, 1, shape->type, MPI_MAX, WORLD);
	CHECK((greatest == 1) == (is_signed && world_size > 1));
}

void test_reductions(void)
{
	const MPI_Op operators[END] = { MPI_SUM,  MPI_PROD, MPI_MIN,	MPI_MAX,
					MPI_BAND, MPI_BOR,  MPI_BXOR,	MPI_LAND,
					MPI_LOR,  MPI_LXOR, MPI_MINLOC, MPI_MAXLOC };
#define INTEGER(type, size)                         \
	{                                           \
		type, size, 0, ARITHMETIC, LOCATION \
	}
	/* The first 18 are signed and unsigned by turns. */
	const struct shape shapes[] = {
		INTEGER(MPI_SIGNED_CHAR, 1),
		INTEGER(MPI_UNSIGNED_CHAR, 1),
		INTEGER(MPI_SHORT, 2),
		INTEGER(MPI_UNSIGNED_SHORT, 2),
		INTEGER(MPI_INT, 4),
		INTEGER(MPI_UNSIGNED, 4),
		INTEGER(MPI_LONG, 8),
		INTEGER(MPI_UNSIGNED_LONG, 8),
		INTEGER(MPI_LONG_LONG, 8),
		INTEGER(MPI_UNSIGNED_LONG_LONG, 8),
		INTEGER(MPI_INT8_T, 1),
		INTEGER(MPI_UINT8_T, 1),
		INTEGER(MPI_INT16_T, 2),
		INTEGER(MPI_UINT16_T, 2),
		INTEGER(MPI_INT32_T, 4),
		INTEGER(MPI_UINT32_T, 4),
		INTEGER(MPI_INT64_T, 8),
		INTEGER(MPI_UINT64_T, 8),
		{ MPI_INTEGER, 4, 0, ARITHMETIC, LOGICAL },
		{ MPI_INTEGER8, 8, 0, ARITHMETIC, LOGICAL },
		{ MPI_AINT, 8, 0, ARITHMETIC, LOGICAL },
		{ MPI_BYTE, 1, 0, BITWISE, LOGICAL },
		{ MPI_C_BOOL, 1, 0, LOGICAL, LOCATION },
		{ MPI_LOGICAL, 4, 0, LOGICAL, LOCATION },
		{ MPI_FLOAT, -4, 0, ARITHMETIC, BITWISE },
		{ MPI_DOUBLE, -8, 0, ARITHMETIC, BITWISE },
		{ MPI_REAL, -4, 0, ARITHMETIC, BITWISE },
		{ MPI_REAL8, -8, 0, ARITHMETIC, BITWISE },
		{ MPI_C_FLOAT_COMPLEX, -4, -4, ARITHMETIC, ORDER },
		{ MPI_C_DOUBLE_COMPLEX, -8, -8, ARITHMETIC, ORDER },
		{ MPI_DOUBLE_COMPLEX, -8, -8, ARITHMETIC, ORDER },
		{ MPI_SHORT_INT, 2, 4, LOCATION, END },
		{ MPI_2INT, 4, 4, LOCATION, END },
		{ MPI_LONG_INT, 8, 4, LOCATION, END },
		{ MPI_FLOAT_INT, -4, 4, LOCATION, END },
		{ MPI_DOUBLE_INT, -8, 4, LOCATION, END },
		{ MPI_2INTEGER, 4, 4, LOCATION, END },
		{ MPI_2REAL, -4, -4, LOCATION, END },
		{ MPI_2DOUBLE_PRECISION, -8, -8, LOCATION, END },
	};
	struct trial trial = { 0 };

	CHECK(world_size <= RANKS_MAX);
	for (size_t i = 0; i < ARRAY_SIZE(shapes); i++) {
		trial.shape = &shapes[i];
		if (i < 18)
			check_sign(trial.shape, i % 2 == 0);
		for (int op = shapes[i].from; op < shapes[i].to; op++) {
			/* Shunt's own tests cross the plain integers with every call. */
			for (int turn = 0; turn < (shapes[i].second ? 12 : 1); turn++) {
				trial.op = operators[op];
				trial.call = REDUCE + ++trial.seed % 6;
				note("shape %zu, operator %d, seed %d", i, op, trial.seed);
				try(&trial);
			}
		}
	}
}

/* Associative, and not commutative. */
static void keep_left(void *left, void *right, int *count, MPI_Datatype *type)
{
	memcpy(right, left, *count * sizeof(int));
}

void test_lacking(void)
{
	long double one = 1, total;
	int value = 7 + world_rank, first;
	MPI_Op op;

	expect(ALLREDUCE, OPERATOR);
	MPI_Allreduce(&one, &total, 1, MPI_LONG_DOUBLE, MPI_SUM, WORLD);
	CHECK(total == world_size);
	MPI_Op_create(keep_left, 0, &op);
	expect(SCAN, OPERATOR);
	MPI_Scan(&value, &first, 1, MPI_INT, op, WORLD);
	CHECK(first == 7);
	MPI_Op_free(&op);
	/* Two names for one type. */
	expect(ALLREDUCE, TAKEN);
	MPI_Allreduce(&value, &first, 1, world_rank ? MPI_INT32_T : MPI_INTEGER, MPI_MIN, WORLD);
	CHECK(first == 7);
}
