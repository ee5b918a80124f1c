// SPDX-License-Identifier: MIT
/* Settings: values as people type them, the order of the sources, and the manual's table. */
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/text.h"
#include "base/value.h"
#include "unit.h"

#define NODE_FILE "shunt.conf"
#define TUNING "tuning"

static struct shunt_settings settings;
static const char *manual;

static int load(const char *text)
{
	return shunt_settings_load_from(&settings, text, NODE_FILE, TUNING);
}

static void write_bytes(const char *path, const char *bytes, size_t len)
{
	FILE *file = fopen(path, "w");

	assert_non_null(file);
	assert_int_equal(fwrite(bytes, 1, len, file), len);
	assert_int_equal(fclose(file), 0);
}

static void write_text(const char *path, const char *text)
{
	write_bytes(path, text, strlen(text));
}

static int clean(void **state)
{
	unlink(NODE_FILE);
	unlink(TUNING "/spin_time");
	return clearenv();
}

static void list_fact(const struct shunt_fact *fact, void *text)
{
	shunt_append(text, PATH_MAX, "\n%s = %s # %s;", fact->name, fact->value, fact->origin);
}

static const char *listing(void)
{
	static char text[PATH_MAX];

	text[0] = '\0';
	shunt_settings_visit(&settings, list_fact, text);
	return text;
}

static void defaults(void **state)
{
	assert_int_equal(load(NULL), 0);
	assert_int_equal(settings.transports, (1U << SHUNT_TRANSPORT_COUNT) - 1);
	assert_false(settings.transports_named || settings.strict || settings.rails[0]);
	assert_int_equal(settings.eager_limit, SHUNT_AUTO);
	assert_int_equal(settings.unexpected_limit, 64 * MIB);
	assert_int_equal(settings.port_range[1], 0);
}

static void typed_values(void **state)
{
	static const char *const cases[][2] = {
		{ "eager_limit=65536", "eager_limit = 64 KiB" },
		{ "eager_limit = 64k", "eager_limit = 64 KiB" },
		{ "\tEager-Limit\t=\t64 KiB  ", "eager_limit = 64 KiB" },
		{ "SHUNT_EAGER_LIMIT=\" 64KB \" # quoted", "eager_limit = 64 KiB" },
		{ "eager limit = '0X1b'", "eager_limit = 27 B" },
		{ "eager_limit =\u00a08\u00a0k", "eager_limit = 8 KiB" },
		{ "eager_limit = 1.5M", "eager_limit = 1536 KiB" },
		{ "eager_limit = .1k", "eager_limit = 102 B" },
		{ "eager_limit = 010 bytes", "eager_limit = 10 B" },
		{ "eager_limit = 1\neager_limit = AUTO", "eager_limit = auto" },
		{ "pinned_limit = 2 TiB", "pinned_limit = 2 TiB" },
		{ "max_requests = 2k", "max_requests = 2048" },
		{ "spin_time = 0", "spin_time = 0" },
		{ "spin_time = 0.25 S", "spin_time = 250 ms" },
		{ "spin_time = 200\u00b5s", "spin_time = 200 us" },
		{ "\xef\xbb\xbfstrict = Yes\r\n\r\n; note\r\n", "strict = on" },
		{ "strict = 1\rstrict = FALSE", "strict = off" },
		{ "partition_key = 32769", "partition_key = 0x8001" },
		{ "port_range = 5000 - 5010", "port_range = 5000-5010" },
		{ "port_range = 5000", "port_range = 5000-5000" },
		{ "transports = TCP, shm,", "transports = shm,tcp" },
		{ "rails = mlx5_0:1  enP1s0,ib0", "rails = mlx5_0:1,enP1s0,ib0" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		char line[128];

		if (load(cases[i][0]))
			fail_msg("%s", shunt_last_error());
		snprintf(line, sizeof(line), "\n%s # caller;", cases[i][1]);
		assert_holds(listing(), line);
	}
}

static void bad_values(void **state)
{
	static const char *const cases[][2] = {
		{ "\r\n# x\r\neagre_limit = 1", "line 3: \"eagre_limit\" is not a setting" },
		{ "eagre_limit = 1", "the nearest is eager_limit" },
		{ "pkey = 1", "the nearest is partition_key" },
		{ "strict", "not of the form name = value" },
		{ "strict = maybe", "expected on or off" },
		{ "strict = on|yes", "expected on or off" },
		{ "transports = shm,tpc", "the nearest is tcp" },
		{ "transports =", "is empty" },
		{ "eager_limit =", "not understood" },
		{ "eager_limit = -1", "not understood" },
		{ "eager_limit = 1,5M", "not understood" },
		{ "eager_limit = 1.000", "not understood" },
		{ "eager_limit = 0x", "not understood" },
		{ "eager_limit = 64k; strict = on", "not understood" },
		{ "eager_limit = 18446744073709551615", "too large" },
		{ "eager_limit = 18446744073709551617", "too large" },
		{ "eager_limit = 16777216T", "too large" },
		{ "unexpected_limit = 1k", "too small; expected a size from 64 KiB" },
		{ "unexpected_limit = auto", "not understood" },
		{ "spin_time = 5", "a time with its unit" },
		{ "service_level = 16", "from 0 to 15" },
		{ "port_range = 20-10", "not a range" },
		{ "port_range = 1-65536", "not a range" },
		{ "port_range = 10-", "not a range" },
		{ "rails = \"eth0", "no device's name" },
		{ "exclude = docker*", "no device's name" },
	};
	char line[2 * SHUNT_SETTING_TEXT_MAX];

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		assert_fails(load(cases[i][0]), -EINVAL, cases[i][1]);
	snprintf(line, sizeof(line), "rails = %0*d", SHUNT_SETTING_TEXT_MAX, 0);
	assert_fails(load(line), -EINVAL, "longer than 255 bytes");
}

static void precedence(void **state)
{
	write_text(NODE_FILE, "spin_time = 1 ms\nstrict = on");
	write_text(TUNING "/spin_time", "\n");
	setenv("SHUNT_SPIN_TIME", "", 1);
	assert_int_equal(load(NULL), 0);
	assert_holds(listing(), "spin_time = 1 ms # /etc/shunt.conf;");
	write_text(TUNING "/spin_time", "2ms\n");
	assert_int_equal(load(NULL), 0);
	assert_holds(listing(), "spin_time = 2 ms # sysfs;");
	setenv("SHUNT_SPIN_TIME", "3ms\r", 1);
	assert_int_equal(load(NULL), 0);
	assert_holds(listing(), "spin_time = 3 ms # environment;");
	assert_int_equal(load("spin_time = 4ms"), 0);
	assert_holds(listing(), "spin_time = 4 ms # caller;");
	assert_holds(listing(), "strict = on # /etc/shunt.conf;");
	assert_holds(listing(), "gid_index = auto # built-in;");
}

static void errors_name_their_source(void **state)
{
	static char comments[64 * KIB + 1];

	setenv("SHUNT_STRICT", "2", 1);
	assert_fails(load(NULL), -EINVAL, "SHUNT_STRICT: strict = \"2\"");
	write_text(TUNING "/spin_time", "soon\n");
	assert_fails(load(NULL), -EINVAL, TUNING "/spin_time: spin_time = \"soon\"");
	write_text(NODE_FILE, "\ngid_index = 256\n");
	assert_fails(load(NULL), -EINVAL, NODE_FILE ", line 2: gid_index = \"256\"");
	write_bytes(NODE_FILE, "\xff\xfes\0t\0", 6);
	assert_fails(load(NULL), -EINVAL, "UTF-8");
	write_bytes(NODE_FILE, memset(comments, '#', sizeof(comments)), sizeof(comments));
	assert_fails(load(NULL), -EFBIG, "longer than 64 KiB");
	assert_fails(shunt_settings_load_from(&settings, NULL, TUNING, TUNING), -EISDIR, TUNING);
}

static void unknown_variable_warns_once(void **state)
{
	FILE *real = stderr;
	char text[256] = "";
	int err;

	setenv("SHUNT_TRANSPORT", "tcp", 1);
	stderr = fmemopen(text, sizeof(text), "w");
	err = load(NULL);
	err |= load(NULL);
	fclose(stderr);
	stderr = real;
	assert_int_equal(err, 0);
	assert_string_equal(text, "shunt: SHUNT_TRANSPORT is not a setting and is ignored; "
				  "the nearest is SHUNT_TRANSPORTS\n");
}

/* Whatever is accepted of random text is listed in a form that reads back the same. */
static void random_text_round_trips(void **state)
{
	static const char *const pieces[] = { "0",  "1",   "7",	 "99999", ".",	"0x",  "k",  "MiB",
					      "ms", " ",   ",",	 "-",	  "\"", "#",   "on", "tcp",
					      "f",  "any", "\n", "\xff",  "=",	"auto" };
	unsigned int seed = 1;
	int accepted = 0;

	for (int round = 0; round < 3000; round++) {
		struct shunt_settings first;
		char text[128];

		snprintf(text, sizeof(text), "%s=",
			 shunt_setting_table[(size_t)rand_r(&seed) % shunt_setting_count].name);
		for (int count = rand_r(&seed) % 4; count >= 0; count--)
			shunt_append(text, sizeof(text), "%s",
				     pieces[(size_t)rand_r(&seed) % ARRAY_SIZE(pieces)]);
		if (load(text))
			continue;
		accepted++;
		memcpy(&first, &settings, sizeof(first));
		assert_int_equal(load(listing()), 0);
		assert_memory_equal(&first, &settings, offsetof(struct shunt_settings, sources));
	}
	assert_true(accepted > 300);
}

static void agreement(void **state)
{
	uint64_t digest;
	char text[128];

	assert_int_equal(load("unexpected_limit = 1M"), 0);
	digest = shunt_settings_digest(&settings);
	shunt_settings_agreed(&settings, text, sizeof(text));
	assert_holds(text, "unexpected_limit = 1 MiB");
	assert_int_equal(load("unexpected_limit = 1024k\nspin_time = 0"), 0);
	assert_int_equal(shunt_settings_digest(&settings), digest);
	assert_int_equal(load("unexpected_limit = 2M"), 0);
	assert_int_not_equal(shunt_settings_digest(&settings), digest);
}

static void devices(void **state)
{
	assert_int_equal(load("exclude = eth1"), 0);
	assert_true(shunt_settings_admit(&settings, "eth10"));
	assert_false(shunt_settings_admit(&settings, "eth1"));
	assert_int_equal(load("rails = mlx5_0, mlx5_1:1\nexclude = mlx5_0:2"), 0);
	assert_true(shunt_settings_admit(&settings, "mlx5_0:1"));
	assert_true(shunt_settings_admit(&settings, "mlx5_1:1"));
	assert_false(shunt_settings_admit(&settings, "mlx5_0:2"));
	assert_false(shunt_settings_admit(&settings, "mlx5_1:10"));
	assert_false(shunt_settings_admit(&settings, "mlx5_01:1"));
}

static void manual_has_the_table(void **state)
{
	static char table[16 * KIB] = "| name | default | values | meaning |\n|---|---|---|---|\n";
	static char page[64 * KIB];
	FILE *file = fopen(manual, "r");

	assert_non_null(file);
	assert_true(fread(page, 1, sizeof(page) - 1, file) > 0);
	fclose(file);
	for (size_t i = 0; i < shunt_setting_count; i++) {
		const struct shunt_setting_row *row = &shunt_setting_table[i];

		shunt_append(table, sizeof(table), "| `%s` | %s | ", row->name, row->built_in);
		shunt_value_describe(row, table, sizeof(table));
		shunt_append(table, sizeof(table), " | %s%s |\n", row->meaning,
			     row->agreed ? "; the same on all ranks" : "");
	}
	shunt_append(table, sizeof(table), "\n");
	if (!strstr(page, table)) {
		fputs(table, stderr);
		fail_msg("%s should have the table above", manual);
	}
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_teardown(defaults, clean),
		cmocka_unit_test_teardown(typed_values, clean),
		cmocka_unit_test_teardown(bad_values, clean),
		cmocka_unit_test_teardown(precedence, clean),
		cmocka_unit_test_teardown(errors_name_their_source, clean),
		cmocka_unit_test_teardown(unknown_variable_warns_once, clean),
		cmocka_unit_test_teardown(random_text_round_trips, clean),
		cmocka_unit_test_teardown(agreement, clean),
		cmocka_unit_test_teardown(devices, clean),
		cmocka_unit_test_teardown(manual_has_the_table, clean),
	};
	char scratch[] = "/tmp/shunt-settings-XXXXXX";
	char path[PATH_MAX];
	int failures;

	manual = argc == 2 ? realpath(argv[1], path) : NULL;
	if (!manual || !mkdtemp(scratch) || chdir(scratch) || mkdir(TUNING, 0700) || clean(NULL))
		return EXIT_FAILURE;
	failures = cmocka_run_group_tests(tests, NULL, NULL);
	return rmdir(TUNING) || rmdir(scratch) || failures;
}
