/* SPDX-License-Identifier: MIT */
/* The serial reference for reductions. Every float format is decoded from its definition. */
#include "reference.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const struct format {
	int bits;
	/* Of a float's fraction field. */
	int fraction;
	bool is_signed;
} formats[SHUNT_OPAQUE] = {
	[SHUNT_I8] = { 8, 0, true },	[SHUNT_U8] = { 8, 0, false },
	[SHUNT_I16] = { 16, 0, true },	[SHUNT_U16] = { 16, 0, false },
	[SHUNT_I32] = { 32, 0, true },	[SHUNT_U32] = { 32, 0, false },
	[SHUNT_I64] = { 64, 0, true },	[SHUNT_U64] = { 64, 0, false },
	[SHUNT_F16] = { 16, 10, true }, [SHUNT_BF16] = { 16, 7, true },
	[SHUNT_F32] = { 32, 23, true }, [SHUNT_F64] = { 64, 52, true },
};

size_t reference_size(enum shunt_type type)
{
	return (size_t)formats[type].bits / 8;
}

bool reference_takes(enum shunt_type type, enum shunt_op op)
{
	return op <= SHUNT_MAX || !formats[type].fraction;
}

static uint64_t sign_of(const struct format *format)
{
	return UINT64_C(1) << (format->bits - 1);
}

/* The lowest bit of the exponent field. */
static uint64_t unit_of(const struct format *format)
{
	return UINT64_C(1) << format->fraction;
}

static uint64_t infinity_of(const struct format *format)
{
	return sign_of(format) - unit_of(format);
}

/* The smallest subnormal is 2 to this power. */
static int least_of(const struct format *format)
{
	return 2 - (1 << (format->bits - format->fraction - 2)) - format->fraction;
}

static double decode(const struct format *format, uint64_t bits)
{
	uint64_t magnitude = bits & ~sign_of(format);
	uint64_t scale = magnitude < unit_of(format) ? 0 : magnitude / unit_of(format) - 1;
	double value =
		ldexp((double)(magnitude - scale * unit_of(format)), least_of(format) + (int)scale);

	if (magnitude >= infinity_of(format))
		value = magnitude == infinity_of(format) ? INFINITY : NAN;
	return bits & sign_of(format) ? -value : value;
}

static uint64_t encode(const struct format *format, double value)
{
	uint64_t sign = signbit(value) ? sign_of(format) : 0;
	uint64_t magnitude;
	int scale;

	if (isnan(value))
		return infinity_of(format) | unit_of(format) / 2;
	if (isinf(value) || value == 0)
		return sign | (value == 0 ? 0 : infinity_of(format));
	scale = ilogb(value) - format->fraction - least_of(format);
	scale = scale < 0 ? 0 : scale;
	magnitude = (uint64_t)nearbyint(ldexp(fabs(value), -scale - least_of(format))) +
		    (uint64_t)scale * unit_of(format);
	return sign | (magnitude < infinity_of(format) ? magnitude : infinity_of(format));
}

static double on_floats(enum shunt_op op, double x, double y)
{
	bool less = x < y || (x == y && signbit(x));

	if (isnan(x) || isnan(y))
		return NAN;
	if (op == SHUNT_SUM || op == SHUNT_PROD)
		return op == SHUNT_SUM ? x + y : x * y;
	return less == (op == SHUNT_MIN) ? x : y;
}

static uint64_t on_integers(const struct format *format, enum shunt_op op, uint64_t x, uint64_t y)
{
	uint64_t bias = format->is_signed ? sign_of(format) : 0;
	bool less = (x ^ bias) < (y ^ bias);
	const uint64_t results[] = {
		[SHUNT_SUM] = x + y,	    [SHUNT_PROD] = x * y,  [SHUNT_MIN] = less ? x : y,
		[SHUNT_MAX] = less ? y : x, [SHUNT_BAND] = x & y,  [SHUNT_BOR] = x | y,
		[SHUNT_BXOR] = x ^ y,	    [SHUNT_LAND] = x && y, [SHUNT_LOR] = x || y,
		[SHUNT_LXOR] = !x != !y,
	};

	return results[op];
}

void reference_reduce(enum shunt_type type, enum shunt_op op, void *out, const void *left,
		      const void *right, size_t count)
{
	const struct format *format = &formats[type];
	size_t size = reference_size(type);

	for (size_t at = 0; at < count * size; at += size) {
		uint64_t x = 0, y = 0;

		memcpy(&x, (const char *)left + at, size);
		memcpy(&y, (const char *)right + at, size);
		if (format->fraction)
			x = encode(format, on_floats(op, decode(format, x), decode(format, y)));
		else
			x = on_integers(format, op, x, y);
		memcpy((char *)out + at, &x, size);
	}
}

static uint64_t edge(const struct format *format, uint64_t random)
{
	uint64_t unit = unit_of(format);
	const uint64_t edges[] = { 0, 1, unit, infinity_of(format),
				   infinity_of(format) + unit / 2 };

	return (edges[random % 5] + random / 5 % 3 - 1) ^ (random & 256 ? sign_of(format) : 0);
}

void reference_fill(enum shunt_type type, void *buf, size_t count, unsigned int seed, bool edges)
{
	const struct format *format = &formats[type];
	size_t size = reference_size(type);

	for (size_t i = 0; i < count; i++) {
		uint64_t bits = (uint64_t)rand_r(&seed) << 40 ^ (uint64_t)rand_r(&seed) << 20;
		int choice = rand_r(&seed);

		bits ^= (uint64_t)rand_r(&seed);
		if (edges && choice % 2)
			bits = edge(format, bits);
		else if (!edges && format->fraction)
			bits = encode(format, ldexp((double)(int64_t)bits, -62));
		else if (!edges && choice % 8 == 0)
			bits = 0;
		memcpy((char *)buf + i * size, &bits, size);
	}
}
