// SPDX-License-Identifier: MIT
/* Words as people type them. */
#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Only this many letters are compared, which bounds the cost of a long word. */
#define WORD_MAX 40
#define NO_BREAK_SPACE "\u00a0"

char *shunt_trim(char *text)
{
	size_t len;

	/* Text pasted from a web page has these, and no message could show them. */
	for (char *at = text; (at = strstr(at, NO_BREAK_SPACE));)
		memset(at, ' ', strlen(NO_BREAK_SPACE));
	text += strspn(text, SHUNT_BLANKS);
	for (len = strlen(text); len && strchr(SHUNT_BLANKS, text[len - 1]); len--)
		text[len - 1] = '\0';
	return text;
}

/* tolower() would not turn I into i in a Turkish locale. */
char *shunt_lower(char *text)
{
	for (char *at = text; *at; at++)
		if (*at >= 'A' && *at <= 'Z')
			*at += 'a' - 'A';
	return text;
}

bool shunt_among(const char *word, const char *words)
{
	char barred[WORD_MAX];

	return snprintf(barred, sizeof(barred), "|%s|", word) < WORD_MAX && !strchr(word, '|') &&
	       strstr(words, barred);
}

void shunt_append(char *text, size_t room, const char *format, ...)
{
	size_t len = strlen(text);
	va_list args;

	va_start(args, format);
	vsnprintf(text + len, room - len, format, args);
	va_end(args);
}

bool shunt_parse_int(const char *text, int min, int max, int *value)
{
	long long number;
	char *end;

	if (!text)
		return false;
	number = strtoll(text, &end, 10);
	if (end == text || end[strspn(end, SHUNT_BLANKS)] || number < min || number > max)
		return false;
	*value = (int)number;
	return true;
}

/* Counts the letters outside the longest common subsequence. */
static size_t distance(const char *word, const char *name)
{
	size_t word_len = strnlen(word, WORD_MAX);
	size_t name_len = strnlen(name, WORD_MAX);
	size_t common[WORD_MAX + 1] = { 0 };

	for (size_t i = 0; i < word_len; i++) {
		size_t diagonal = 0;

		for (size_t j = 1; j <= name_len; j++) {
			size_t above = common[j];

			common[j] =
				word[i] == name[j - 1] ? diagonal + 1 : MAX(above, common[j - 1]);
			diagonal = above;
		}
	}
	/* A typed letter that the name lacks tells more than one left untyped. */
	return 4 * (word_len - common[name_len]) + name_len - common[name_len];
}

const char *shunt_nearest(const char *word, const void *table, size_t count, size_t stride)
{
	const char *nearest = NULL;
	size_t least = SIZE_MAX;

	for (size_t i = 0; i < count; i++) {
		const char *name = *(const char *const *)((const char *)table + i * stride);
		size_t edits = distance(word, name);

		if (edits < least) {
			least = edits;
			nearest = name;
		}
	}
	return nearest;
}
