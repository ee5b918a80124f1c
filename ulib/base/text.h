/* SPDX-License-Identifier: MIT */
/* Words as people type them. Nothing here depends on the locale, or on the rest of the library. */
#ifndef SHUNT_BASE_TEXT_H
#define SHUNT_BASE_TEXT_H

#include "base/util.h"

#define SHUNT_BLANKS " \t\r\n\v\f"

/* Both change `text` in place, and return its new start. */
char *shunt_trim(char *text);
char *shunt_lower(char *text);

/* Whether `word` is one of `words`, which has each between bars: "|on|yes|". */
bool shunt_among(const char *word, const char *words);

/* Adds to the string in `text`, as far as `room` allows. */
printf_like(3, 4) void shunt_append(char *text, size_t room, const char *format, ...);

/* Whether all of `text` is a decimal number from `min` to `max`. NULL is not. */
bool shunt_parse_int(const char *text, int min, int max, int *value);

/*
 * The name most like `word`, in a table of `count` rows of `stride` bytes that
 * each start with a pointer to one.
 */
const char *shunt_nearest(const char *word, const void *table, size_t count, size_t stride);

#define shunt_nearest_in(word, table) \
	shunt_nearest(word, table, ARRAY_SIZE(table), sizeof((table)[0]))

#endif
