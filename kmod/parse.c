// SPDX-License-Identifier: GPL-2.0 OR MIT
/* Numbers as operators write them. All that passes here means the same to the library. */
#include "kmod/module.h"

#include <linux/ctype.h>
#include <linux/ktime.h>
#include <linux/overflow.h>
#include <linux/string.h>

static const struct unit {
	enum shunt_syntax syntax;
	u64 scale;
	const char *spellings[3];
} units[] = {
	{ SHUNT_COUNT, 1, { "" } },
	{ SHUNT_COUNT, BIT_ULL(10), { "k" } },
	{ SHUNT_COUNT, BIT_ULL(20), { "m" } },
	{ SHUNT_SIZE, 1, { "", "b" } },
	{ SHUNT_SIZE, BIT_ULL(10), { "k", "kb", "kib" } },
	{ SHUNT_SIZE, BIT_ULL(20), { "m", "mb", "mib" } },
	{ SHUNT_SIZE, BIT_ULL(30), { "g", "gb", "gib" } },
	{ SHUNT_SIZE, BIT_ULL(40), { "t", "tb", "tib" } },
	{ SHUNT_TIME, 1, { "ns" } },
	{ SHUNT_TIME, NSEC_PER_USEC, { "us" } },
	{ SHUNT_TIME, NSEC_PER_MSEC, { "ms" } },
	{ SHUNT_TIME, NSEC_PER_SEC, { "s" } },
};

/* 0 for a word that is no unit. */
static u64 scale_of(const char *word, enum shunt_syntax syntax)
{
	const struct unit *unit;
	size_t i;

	for (unit = units; unit < units + ARRAY_SIZE(units); unit++) {
		for (i = 0; i < ARRAY_SIZE(unit->spellings) && unit->spellings[i]; i++) {
			if (unit->syntax == syntax && !strcasecmp(word, unit->spellings[i]))
				return unit->scale;
		}
	}
	return 0;
}

/* 16 for a character that is no digit. */
static u64 digit_of(char character)
{
	if (!isxdigit(character))
		return 16;
	return isdigit(character) ? character - '0' : tolower(character) - 'a' + 10;
}

int shunt_parse_number(const char *text, enum shunt_syntax syntax, u64 low, u64 high, u64 *value)
{
	u64 base = strncasecmp(text, "0x", 2) ? 10 : 16;
	const char *digits = base == 16 ? text + 2 : text;
	bool overflow = false;
	u64 number = 0;
	u64 scale;

	for (text = digits; digit_of(*text) < base; text++)
		overflow |= check_mul_overflow(number, base, &number) ||
			    check_add_overflow(number, digit_of(*text), &number);
	/* Zero needs no unit. */
	scale = !number && !*text ? 1 : scale_of(skip_spaces(text), syntax);
	if (text == digits || !scale)
		return -EINVAL;
	if (overflow || check_mul_overflow(number, scale, &number) || number < low || number > high)
		return -ERANGE;
	*value = number;
	return 0;
}

char *shunt_parse_write(char value[SHUNT_VALUE_ROOM], const char *text, size_t length)
{
	if (length >= SHUNT_VALUE_ROOM || memchr(text, '\0', length))
		return NULL;
	memcpy(value, text, length);
	value[length] = '\0';
	return strim(value);
}
