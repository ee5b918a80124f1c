// SPDX-License-Identifier: MIT
/* Counts, sizes and times, from and to text. */
#include "base/quantity.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"

struct unit {
	/* NULL ends a table, which is in rising order. */
	const char *symbol;
	uint64_t scale;
	/* In lower case, each between bars. */
	const char *spellings;
};

static const struct unit count_units[] = {
	{ "", 1, "||" },
	{ "k", KIB, "|k|ki|" },
	{ "M", MIB, "|m|mi|" },
	{ NULL, 0, NULL },
};

static const struct unit size_units[] = {
	{ " B", 1, "||b|byte|bytes|" },
	{ " KiB", KIB, "|k|kb|ki|kib|" },
	{ " MiB", MIB, "|m|mb|mi|mib|" },
	{ " GiB", UINT64_C(1) << 30, "|g|gb|gi|gib|" },
	{ " TiB", UINT64_C(1) << 40, "|t|tb|ti|tib|" },
	{ NULL, 0, NULL },
};

static const struct unit time_units[] = {
	{ " ns", 1, "|ns|nsec|" },
	{ " us", MICROSECOND, "|us|usec|\u00b5s|\u03bcs|" },
	{ " ms", MILLISECOND, "|ms|msec|" },
	{ " s", SECOND, "|s|sec|second|seconds|" },
	{ " min", 60 * SECOND, "|min|minute|minutes|" },
	{ NULL, 0, NULL },
};

static const struct unit *const units_of[] = {
	[SHUNT_COUNT] = count_units,
	[SHUNT_BYTES] = size_units,
	[SHUNT_NANOSECONDS] = time_units,
};

/* Takes the digits at `*text`, and returns how many. On overflow `value` sticks at the top. */
static size_t take_digits(const char **text, unsigned int base, uint64_t *value)
{
	static const char digits[] = "0123456789abcdef";
	const char *digit;
	size_t count = 0;

	for (*value = 0; (digit = memchr(digits, **text, base)); (*text)++, count++)
		if (__builtin_mul_overflow(*value, base, value) ||
		    __builtin_add_overflow(*value, digit - digits, value))
			*value = UINT64_MAX;
	return count;
}

static bool parse(const struct unit *unit, const char *text, uint64_t *value)
{
	unsigned int base = strncmp(text, "0x", 2) ? 10 : 16;
	const char *fraction = NULL;
	uint64_t part = 0;
	size_t places = 0;
	size_t digits;

	text += base == 16 ? 2 : text[0] == '+';
	digits = take_digits(&text, base, value);
	if (base == 10 && *text == '.') {
		fraction = text + 1;
		places = strspn(fraction, "0123456789");
		text = fraction + places;
	}
	if (!digits && !places)
		return false;
	text += strspn(text, SHUNT_BLANKS);
	/* Zero needs no unit. */
	if (!*text && !*value && !fraction)
		return true;
	while (unit->symbol && !shunt_among(text, unit->spellings))
		unit++;
	/* A bare "1.000" is one to some people and a thousand to others. */
	if (!unit->symbol || (fraction && unit->scale == 1))
		return false;
	while (places--)
		part = (part + (uint64_t)(fraction[places] - '0') * unit->scale) / 10;
	if (__builtin_mul_overflow(*value, unit->scale, value) ||
	    __builtin_add_overflow(*value, part, value))
		*value = UINT64_MAX;
	return true;
}

bool shunt_quantity_parse(enum shunt_quantity quantity, const char *text, uint64_t *value)
{
	char copy[64];

	return snprintf(copy, sizeof(copy), "%s", text) < (int)sizeof(copy) &&
	       parse(units_of[quantity], shunt_lower(shunt_trim(copy)), value);
}

void shunt_quantity_format(enum shunt_quantity quantity, uint64_t value, char *text, size_t room)
{
	const struct unit *best = units_of[quantity];

	if (quantity == SHUNT_COUNT || !value) {
		shunt_append(text, room, "%" PRIu64, value);
		return;
	}
	for (const struct unit *unit = best; unit->symbol; unit++)
		if (value % unit->scale == 0)
			best = unit;
	shunt_append(text, room, "%" PRIu64 "%s", value / best->scale, best->symbol);
}
