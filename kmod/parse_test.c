// SPDX-License-Identifier: GPL-2.0 OR MIT
/* KUnit: numbers and writes, well and badly formed. */
#include "kmod/module.h"

#include <kunit/test.h>

static const struct number {
	const char *text;
	enum shunt_syntax syntax;
	/* Or the error. */
	s64 value;
} numbers[] = {
	{ "0", SHUNT_TIME, 0 },
	{ "010", SHUNT_COUNT, 10 },
	{ "0X7fFf", SHUNT_COUNT, 0x7fff },
	{ "64k", SHUNT_SIZE, 65536 },
	{ "64 KiB", SHUNT_SIZE, 65536 },
	{ "3TB", SHUNT_SIZE, 3LL << 40 },
	{ "5 MS", SHUNT_TIME, 5000000 },
	{ "9223372036854775807", SHUNT_SIZE, S64_MAX },
	{ "9223372036854775808", SHUNT_SIZE, -ERANGE },
	{ "18446744073709551617", SHUNT_COUNT, -ERANGE },
	{ "16777216 TiB", SHUNT_SIZE, -ERANGE },
	{ "", SHUNT_COUNT, -EINVAL },
	{ "0x", SHUNT_COUNT, -EINVAL },
	{ "k", SHUNT_SIZE, -EINVAL },
	{ "-1", SHUNT_COUNT, -EINVAL },
	{ "1.5G", SHUNT_SIZE, -EINVAL },
	{ "1 2", SHUNT_COUNT, -EINVAL },
	{ "5", SHUNT_TIME, -EINVAL },
	{ "5 ms", SHUNT_SIZE, -EINVAL },
};

static void describe(const struct number *number, char *text)
{
	snprintf(text, KUNIT_PARAM_DESC_SIZE, "\"%s\"", number->text);
}

KUNIT_ARRAY_PARAM(numbers, numbers, describe);

static void number_is_read(struct kunit *test)
{
	const struct number *number = test->param_value;
	u64 value = 1;
	int error = shunt_parse_number(number->text, number->syntax, 0, S64_MAX, &value);

	KUNIT_EXPECT_EQ(test, error ?: (s64)value, number->value);
}

static void write_is_trimmed_or_refused(struct kunit *test)
{
	char text[SHUNT_VALUE_ROOM];
	char room[SHUNT_VALUE_ROOM];

	KUNIT_EXPECT_STREQ(test, shunt_parse_write(room, " a b\r\n", 6), "a b");
	KUNIT_EXPECT_NULL(test, shunt_parse_write(room, "1\0002", 3));
	memset(text, 'a', sizeof(text));
	KUNIT_EXPECT_NOT_NULL(test, shunt_parse_write(room, text, sizeof(text) - 1));
	KUNIT_EXPECT_NULL(test, shunt_parse_write(room, text, sizeof(text)));
}

static struct kunit_case cases[] = {
	KUNIT_CASE_PARAM(number_is_read, numbers_gen_params),
	KUNIT_CASE(write_is_trimmed_or_refused),
	{},
};

static struct kunit_suite suite = {
	.name = "shunt-parse",
	.test_cases = cases,
};

kunit_test_suite(suite);
