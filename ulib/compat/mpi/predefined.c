// SPDX-License-Identifier: MIT
/* The table of predefined datatypes, and the reductions that Shunt has no kernel for. */
#include <math.h>

#include "types.h"

#define BIT(op) (1U << (op))
#define ARITHMETIC (BIT(SHUNT_SUM) | BIT(SHUNT_PROD) | BIT(SHUNT_MIN) | BIT(SHUNT_MAX))
#define BITWISE (BIT(SHUNT_BAND) | BIT(SHUNT_BOR) | BIT(SHUNT_BXOR))
#define LOGICAL (BIT(SHUNT_LAND) | BIT(SHUNT_LOR) | BIT(SHUNT_LXOR))

struct shunt_mpi_type shunt_mpi_types[1 << SHUNT_MPI_TYPE_BITS];
MPI_Op shunt_mpi_operators[SHUNT_MPI_OPERATORS];

/* A kernel gives each `expression` of `one` and `other`. Buffers need no alignment. */
#define KERNEL(name, element, expression)                                                         \
	static void name(void *out, const void *left, const void *right, size_t count, void *arg) \
	{                                                                                         \
		for (size_t i = 0; i < count; i++) {                                              \
			struct element one = ((const struct element *)left)[i];                   \
			struct element other = ((const struct element *)right)[i];                \
                                                                                                  \
			((struct element *)out)[i] = expression;                                  \
		}                                                                                 \
	}

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments name types. */
#define COMPLEX(name, part)                   \
	struct __attribute__((packed)) name { \
		part _Complex value;          \
	};                                    \
	KERNEL(multiply_##name, name, (struct name){ one.value * other.value })

/* A NaN wins and a tie goes to the lower index, so the order of the operands does not matter. */
static inline bool wins(bool better, bool worse, bool nan, bool other_nan, bool lower_index)
{
	return nan != other_nan ? nan : better || (!worse && lower_index);
}

#define WINNER(better, worse)                                                      \
	(wins(better, worse, isnan((double)one.value), isnan((double)other.value), \
	      one.index < other.index)                                             \
		 ? one                                                             \
		 : other)

/* Pairs travel without their padding. */
#define PAIR(name, value_type, index_type)                                                   \
	struct __attribute__((packed)) name {                                                \
		value_type value;                                                            \
		index_type index;                                                            \
	};                                                                                   \
	KERNEL(least_##name, name, WINNER(one.value < other.value, other.value < one.value)) \
	KERNEL(greatest_##name, name, WINNER(other.value < one.value, one.value < other.value))
/* NOLINTEND(bugprone-macro-parentheses) */

COMPLEX(float_complex, float)
COMPLEX(double_complex, double)
PAIR(short_int, short, int)
PAIR(int_int, int, int)
PAIR(long_int, long, int)
PAIR(float_int, float, int)
PAIR(double_int, double, int)
PAIR(float_float, float, float)
PAIR(double_double, double, double)

/* The standard's classes of types. A kernel serves the types of its class that have its size. */
enum category {
	PLAIN,
	SIGNED,
	UNSIGNED,
	FORTRAN_INTEGER,
	BYTE,
	TRUTH,
	FLOATING,
	COMPLEX,
	INTEGER_AND_INT,
	FLOATING_AND_INT,
	TWO_FLOATING,
};

#define LOCATORS(category, name)                                                    \
	{ category, SHUNT_MPI_MINLOC, sizeof(struct name), least_##name, 0 },       \
	{                                                                           \
		category, SHUNT_MPI_MAXLOC, sizeof(struct name), greatest_##name, 0 \
	}

static struct kernel {
	enum category category;
	int mpi_op;
	size_t size;
	shunt_op_fn *fn;
	enum shunt_op op;
} kernels[] = {
	{ COMPLEX, SHUNT_PROD, sizeof(struct float_complex), multiply_float_complex, 0 },
	{ COMPLEX, SHUNT_PROD, sizeof(struct double_complex), multiply_double_complex, 0 },
	LOCATORS(INTEGER_AND_INT, short_int),
	LOCATORS(INTEGER_AND_INT, int_int),
	LOCATORS(INTEGER_AND_INT, long_int),
	LOCATORS(FLOATING_AND_INT, float_int),
	LOCATORS(FLOATING_AND_INT, double_int),
	LOCATORS(TWO_FLOATING, float_float),
	LOCATORS(TWO_FLOATING, double_double),
};

int shunt_mpi_operators_open(void)
{
	int ret = 0;

	for (size_t i = 0; !ret && i < ARRAY_SIZE(kernels); i++)
		ret = shunt_op_create(shunt_mpi_job.ctx, kernels[i].fn, kernels[i].size, NULL,
				      &kernels[i].op);
	return ret;
}

/* SHUNT_OPAQUE if Shunt has none. A complex number is two of them. */
static enum shunt_type scalar_of(enum category category, size_t size)
{
	static const enum shunt_type integers[] = { SHUNT_I8, SHUNT_I16, SHUNT_I32, SHUNT_I64 };
	static const enum shunt_type naturals[] = { SHUNT_U8, SHUNT_U16, SHUNT_U32, SHUNT_U64 };
	size_t part = category == COMPLEX ? size / 2 : size;

	if (category == FLOATING || category == COMPLEX)
		return part == 4 ? SHUNT_F32 : part == 8 ? SHUNT_F64 : SHUNT_OPAQUE;
	if (size > 8 || !powerof2(size))
		return SHUNT_OPAQUE;
	return (category == SIGNED || category == FORTRAN_INTEGER ? integers
								  : naturals)[__builtin_ctzl(size)];
}

static void add_reductions(struct shunt_mpi_type *type, enum category category)
{
	static const unsigned int allowed[TWO_FLOATING + 1] = {
		[SIGNED] = ARITHMETIC | BITWISE | LOGICAL,
		[UNSIGNED] = ARITHMETIC | BITWISE | LOGICAL,
		[FORTRAN_INTEGER] = ARITHMETIC | BITWISE,
		[BYTE] = BITWISE,
		[TRUTH] = LOGICAL,
		[FLOATING] = ARITHMETIC,
		[COMPLEX] = BIT(SHUNT_SUM),
	};
	enum shunt_type scalar = scalar_of(category, type->size);
	/* Compilers differ on the bits of .TRUE., and the bitwise operators keep any of them. */
	int shift = category == TRUTH ? SHUNT_LAND - SHUNT_BAND : 0;

	for (int op = 0; scalar != SHUNT_OPAQUE && op <= SHUNT_LXOR; op++)
		if (allowed[category] & BIT(op))
			type->reductions[op] =
				(struct shunt_mpi_reduction){ scalar, op - shift,
							      category == COMPLEX ? 2 : 1 };
	for (size_t i = 0; i < ARRAY_SIZE(kernels); i++)
		if (kernels[i].category == category && kernels[i].size == type->size)
			type->reductions[kernels[i].mpi_op] =
				(struct shunt_mpi_reduction){ SHUNT_OPAQUE, kernels[i].op, 1 };
}

/* A host that was built without Fortran or C++ refuses their types. */
static void add(enum category category, const MPI_Datatype *handles, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		struct shunt_mpi_type type;

		if (!shunt_mpi_describe(handles[i], &type) || !type.size)
			continue;
		add_reductions(&type, category);
		*shunt_mpi_predefined(handles[i]) = type;
	}
}

#define ADD(category, ...)                                   \
	do {                                                 \
		MPI_Datatype handles[] = { __VA_ARGS__ };    \
                                                             \
		add(category, handles, ARRAY_SIZE(handles)); \
	} while (0)

void shunt_mpi_types_open(void)
{
	MPI_Op operators[] = { MPI_SUM,	 MPI_PROD, MPI_MIN, MPI_MAX,  MPI_BAND,	  MPI_BOR,
			       MPI_BXOR, MPI_LAND, MPI_LOR, MPI_LXOR, MPI_MINLOC, MPI_MAXLOC };

	for (int i = 0; i < SHUNT_MPI_OPERATORS; i++)
		shunt_mpi_operators[i] = operators[i];
	shunt_mpi_datatypes_open();
	ADD(FLOATING, MPI_DOUBLE, MPI_FLOAT, MPI_DOUBLE_PRECISION, MPI_REAL);
	ADD(BYTE, MPI_BYTE);
	ADD(SIGNED, MPI_INT, MPI_LONG, MPI_LONG_LONG, MPI_SHORT, MPI_SIGNED_CHAR, MPI_INT8_T,
	    MPI_INT16_T, MPI_INT32_T, MPI_INT64_T);
	ADD(UNSIGNED, MPI_UNSIGNED, MPI_UNSIGNED_LONG, MPI_UNSIGNED_LONG_LONG, MPI_UNSIGNED_SHORT,
	    MPI_UNSIGNED_CHAR, MPI_UINT8_T, MPI_UINT16_T, MPI_UINT32_T, MPI_UINT64_T);
	ADD(FORTRAN_INTEGER, MPI_INTEGER, MPI_AINT, MPI_OFFSET, MPI_COUNT);
	ADD(TRUTH, MPI_LOGICAL, MPI_C_BOOL, MPI_CXX_BOOL);
	ADD(COMPLEX, MPI_C_DOUBLE_COMPLEX, MPI_C_FLOAT_COMPLEX, MPI_CXX_DOUBLE_COMPLEX,
	    MPI_CXX_FLOAT_COMPLEX, MPI_DOUBLE_COMPLEX, MPI_COMPLEX);
	ADD(INTEGER_AND_INT, MPI_2INT, MPI_LONG_INT, MPI_SHORT_INT, MPI_2INTEGER);
	ADD(FLOATING_AND_INT, MPI_DOUBLE_INT, MPI_FLOAT_INT);
	ADD(TWO_FLOATING, MPI_2DOUBLE_PRECISION, MPI_2REAL);
	ADD(PLAIN, MPI_CHAR, MPI_CHARACTER, MPI_WCHAR, MPI_PACKED, MPI_LONG_DOUBLE);
	/* These are optional. */
#ifdef MPI_INTEGER8
	ADD(FORTRAN_INTEGER, MPI_INTEGER1, MPI_INTEGER2, MPI_INTEGER4, MPI_INTEGER8);
#endif
#ifdef MPI_REAL8
	ADD(FLOATING, MPI_REAL4, MPI_REAL8);
	ADD(COMPLEX, MPI_COMPLEX8, MPI_COMPLEX16);
#endif
}
