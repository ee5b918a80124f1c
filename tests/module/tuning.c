// SPDX-License-Identifier: MIT
/* tuning/ and the library's table of settings agree on names, limits and meanings. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <glob.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "base/value.h"
#include "sysfs.h"

static const struct shunt_setting_row *row;

#define TABLE_END (shunt_setting_table + shunt_setting_count)

static bool library_takes(const char *value)
{
	struct shunt_settings settings;

	return !shunt_value_parse(row, &settings, value);
}

/* What the module takes reaches the library as written, and what it refuses changes nothing. */
static bool module_takes(const char *value)
{
	struct shunt_settings settings;
	char text[2 * SHUNT_SETTING_TEXT_MAX];
	char path[PATH_MAX];
	int err;

	snprintf(path, sizeof(path), "tuning/%s", row->name);
	snprintf(text, sizeof(text), " %s\r\n", value);
	err = sysfs_write(path, text);
	assert_true(!err || err == -EINVAL || err == -ERANGE);
	assert_int_equal(sysfs_read(path, text, sizeof(text)), 0);
	assert_string_equal(shunt_trim(text), err ? "" : value);
	if (!err && shunt_settings_load(&settings, NULL))
		fail_msg("the module took what stops every job: %s", shunt_last_error());
	assert_int_equal(sysfs_write(path, "\n"), 0);
	return !err;
}

static void both_agree(const char *value)
{
	if (module_takes(value) != library_takes(value))
		fail_msg("they differ on %s = \"%s\"", row->name, value);
}

static void each_setting_has_a_file_and_no_more(void **state)
{
	glob_t files;

	for (row = shunt_setting_table; row < TABLE_END; row++)
		assert_true(module_takes(row->built_in));
	assert_int_equal(glob(SYSFS "/tuning/*", 0, NULL, &files), 0);
	assert_int_equal(files.gl_pathc, shunt_setting_count);
	globfree(&files);
}

static void limits_are_the_same(void **state)
{
	for (row = shunt_setting_table; row < TABLE_END; row++) {
		uint64_t edges[] = { row->min - 1, row->min, row->max, row->max + 1 };
		char value[64];

		for (size_t i = 0; row->max && i < ARRAY_SIZE(edges); i++) {
			snprintf(value, sizeof(value), "%" PRIu64 "%s", edges[i],
				 row->kind == SHUNT_VALUE_TIME ? " ns" : "");
			both_agree(value);
		}
		for (int id = 0; row->kind == SHUNT_VALUE_TRANSPORTS && id < SHUNT_TRANSPORT_COUNT;
		     id++)
			both_agree(shunt_transport_names[id]);
	}
}

static void common_spellings_are_the_same(void **state)
{
	static const char *const values[] = {
		"AUTO",		 "0",	    "1",       "010",	       "0x7FFF",
		"64k",		 "64 KiB",  "2GB",     "1 ms",	       "200us",
		"3601 s",	 "On",	    "no",      "-1",	       "perhaps",
		"any",		 "100-200", "200-100", "1000 - 70000", "SHM, tcp",
		"mlx5_0:1,eth0", "a=b",	    "1k2",
	};

	for (row = shunt_setting_table; row < TABLE_END; row++)
		for (size_t i = 0; i < ARRAY_SIZE(values); i++)
			both_agree(values[i]);
}

/* The module is the stricter of the two; module_takes() fails where it is not. */
static void odd_values_never_reach_the_library(void **state)
{
	static const char *const values[] = {
		",",  "auto,tcp", "\"",	  "'a'", "+1",	 "1-",	"-",
		"0x", "0 b",	  "1\n2", "0-0", "0x1b", "1.5",
	};
	char long_value[SHUNT_SETTING_TEXT_MAX + 1] = "";

	memset(long_value, '0', SHUNT_SETTING_TEXT_MAX);
	for (row = shunt_setting_table; row < TABLE_END; row++) {
		for (size_t i = 0; i < ARRAY_SIZE(values); i++)
			module_takes(values[i]);
		assert_false(module_takes(long_value));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_setting_has_a_file_and_no_more),
		cmocka_unit_test(limits_are_the_same),
		cmocka_unit_test(common_spellings_are_the_same),
		cmocka_unit_test(odd_values_never_reach_the_library),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
