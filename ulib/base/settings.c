// SPDX-License-Identifier: MIT
/* The table of settings, and the sources that fill it in. */
#include "base/settings.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/digest.h"
#include "base/error.h"
#include "base/text.h"
#include "base/value.h"

#define NODE_FILE "/etc/shunt.conf"
#define NODE_DIRECTORY "/sys/class/misc/shunt/tuning"
#define PREFIX "shunt_"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define FILE_MAX (64 * KIB)
#define NAME_ROOM 64
#define TIB (UINT64_C(1) << 40)

const char *const shunt_transport_names[SHUNT_TRANSPORT_COUNT] = {
	[SHUNT_TRANSPORT_SHM] = "shm",
	[SHUNT_TRANSPORT_VERBS] = "verbs",
	[SHUNT_TRANSPORT_TCP] = "tcp",
};

#define ROW(field, type, value, text, ...)                                                      \
	{                                                                                       \
		.name = #field, .offset = offsetof(struct shunt_settings, field),               \
		.kind = SHUNT_VALUE_##type, .built_in = (value), .meaning = (text), __VA_ARGS__ \
	}

/* A test compares Documentation/settings.md with this table, and prints what it should say. */
const struct shunt_setting_row shunt_setting_table[] = {
	ROW(transports, TRANSPORTS, "auto",
	    "the transports to use; one named here may not fail to start"),
	ROW(rails, DEVICES, "", "the only network devices to use; empty for all"),
	ROW(exclude, DEVICES, "", "network devices never to use"),
	ROW(max_rails, NUMBER, "4", "the most rails that carry one peer's traffic at once",
	    .min = 1, .max = 16),
	ROW(mix_transports, SWITCH, "off", "stripes over rails of different transports too",
	    .agreed = true),
	ROW(rail_timeout, TIME, "10 s",
	    "how long calls wait for a peer whose rails have all failed", .max = 3600 * SECOND),
	ROW(rail_report, SWITCH, "off", "makes each rank print its rails' counters at the end"),
	ROW(strict, SWITCH, "off", "makes any fallback an error"),
	ROW(eager_limit, SIZE, "auto", "the longest message sent ahead of its receive",
	    .max = 1024 * MIB),
	ROW(unexpected_limit, SIZE, "64 MiB", "memory for messages that have no receive yet",
	    .min = 64 * KIB, .max = TIB, .agreed = true),
	ROW(max_requests, NUMBER, "1048576", "the most unfinished requests of a context", .min = 1,
	    .max = 1 << 24),
	ROW(pinned_limit, SIZE, "auto",
	    "users' memory registered with NICs; auto is half of ulimit -l", .max = 1024 * TIB,
	    .live = true),
	ROW(spin_time, TIME, "5 ms", "how long a waiting call polls before it sleeps",
	    .max = 3600 * SECOND, .live = true),
	ROW(partition_key, HEX, "auto", "the InfiniBand partition", .min = 1, .max = 0xffff),
	ROW(gid_index, NUMBER, "auto", "the entry of an RDMA port's GID table", .max = 255),
	ROW(service_level, NUMBER, "0", "the InfiniBand service level", .max = 15),
	ROW(traffic_class, NUMBER, "0", "the traffic class; DSCP is its upper six bits",
	    .max = 255),
	ROW(port_range, PORTS, "any", "the TCP ports to listen on"),
	ROW(mpi_report, SWITCH, "off",
	    "makes the MPI libraries print at exit which calls they took"),
};

const size_t shunt_setting_count = ARRAY_SIZE(shunt_setting_table);

_Static_assert(ARRAY_SIZE(shunt_setting_table) <= SHUNT_SETTINGS_MAX, "a source for each row");

#define TABLE_END (shunt_setting_table + ARRAY_SIZE(shunt_setting_table))

/* In rising order of precedence. */
enum source {
	BUILT_IN,
	FROM_FILE,
	FROM_SYSFS,
	FROM_ENVIRONMENT,
	FROM_CALLER,
};

static const char *const source_names[] = {
	[BUILT_IN] = "built-in",  [FROM_FILE] = NODE_FILE,
	[FROM_SYSFS] = "sysfs",	  [FROM_ENVIRONMENT] = "environment",
	[FROM_CALLER] = "caller",
};

/* Puts a typed name in the table's form, and returns whether it had the variables' prefix. */
static bool normalise(const char *typed, size_t len, char name[NAME_ROOM])
{
	snprintf(name, NAME_ROOM, "%.*s", (int)MIN(len, NAME_ROOM), typed);
	for (char *at = shunt_lower(name); (at = strpbrk(at, "- "));)
		*at = '_';
	if (strncmp(name, PREFIX, strlen(PREFIX)) != 0)
		return false;
	memmove(name, name + strlen(PREFIX), NAME_ROOM - strlen(PREFIX));
	return true;
}

static const struct shunt_setting_row *find(const char *name)
{
	for (const struct shunt_setting_row *row = shunt_setting_table; row < TABLE_END; row++)
		if (!strcmp(row->name, name))
			return row;
	return NULL;
}

static char *unquote(char *value)
{
	size_t len;

	value = shunt_trim(value);
	len = strlen(value);
	if (len < 2 || !strchr("\"'", value[0]) || value[len - 1] != value[0])
		return value;
	value[len - 1] = '\0';
	return shunt_trim(value + 1);
}

static int set(struct shunt_settings *settings, const struct shunt_setting_row *row,
	       const char *typed, enum source source)
{
	char *copy = strdup(typed);
	const char *value;
	int err;

	if (!copy)
		return shunt_fail_memory();
	value = unquote(copy);
	err = shunt_value_parse(row, settings, value);
	if (err)
		shunt_set_error("%s = \"%.60s\" %s", row->name, value, shunt_last_error());
	settings->sources[row - shunt_setting_table] = (uint8_t)source;
	free(copy);
	return err;
}

static int apply_line(struct shunt_settings *settings, char *line, enum source source)
{
	const struct shunt_setting_row *row;
	char name[NAME_ROOM];
	char *value;

	line[strcspn(line, "#")] = '\0';
	value = shunt_trim(line);
	if (!value[0] || value[0] == ';')
		return 0;
	line = shunt_trim(strsep(&value, "="));
	if (!value)
		return shunt_fail(-EINVAL, "\"%.60s\" is not of the form name = value", line);
	normalise(line, strlen(line), name);
	row = find(name);
	if (!row)
		return shunt_fail(-EINVAL, "\"%.60s\" is not a setting; the nearest is %s", line,
				  shunt_nearest_in(name, shunt_setting_table));
	return set(settings, row, value, source);
}

static int apply_lines(struct shunt_settings *settings, const char *text, const char *origin,
		       enum source source)
{
	if (!strncmp(text, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)))
		text += strlen(BYTE_ORDER_MARK);
	for (size_t number = 1; *text; number++) {
		size_t len = strcspn(text, "\r\n");
		char *line = strndup(text, len);
		int err = line ? apply_line(settings, line, source) : shunt_fail_memory();

		free(line);
		if (err)
			return shunt_fail(err, "%s, line %zu: %s", origin, number,
					  shunt_last_error());
		text += len;
		text += *text == '\r';
		text += *text == '\n';
	}
	return 0;
}

/* `text` has room for FILE_MAX bytes and a terminator. A missing file counts as empty. */
static int read_file(const char *path, char *text)
{
	FILE *file = fopen(path, "re");
	size_t len;
	int err = 0;

	text[0] = '\0';
	if (!file)
		return errno == ENOENT ? 0 : shunt_fail_errno("cannot open %s", path);
	len = fread(text, 1, FILE_MAX + 1, file);
	if (ferror(file))
		err = shunt_fail_errno("cannot read %s", path);
	else if (len > FILE_MAX)
		err = shunt_fail(-EFBIG, "%s is longer than %zu KiB", path, FILE_MAX / KIB);
	else if (memchr(text, '\0', len))
		err = shunt_fail(-EINVAL, "%s holds zero bytes; save it as UTF-8 text", path);
	else
		text[len] = '\0';
	fclose(file);
	return err;
}

static int apply_directory(struct shunt_settings *settings, const char *directory, char *text)
{
	for (const struct shunt_setting_row *row = shunt_setting_table; row < TABLE_END; row++) {
		char path[PATH_MAX];
		int err;

		snprintf(path, sizeof(path), "%s/%s", directory, row->name);
		err = read_file(path, text);
		if (err)
			return err;
		err = *shunt_trim(text) ? set(settings, row, text, FROM_SYSFS) : 0;
		if (err)
			return shunt_fail(err, "%s: %s", path, shunt_last_error());
	}
	return 0;
}

static int apply_node(struct shunt_settings *settings, const char *file, const char *directory)
{
	char *text = calloc(1, FILE_MAX + 1);
	int err = text ? read_file(file, text) : shunt_fail_memory();

	if (!err)
		err = apply_lines(settings, text, file, FROM_FILE);
	if (!err)
		err = apply_directory(settings, directory, text);
	free(text);
	return err;
}

/* Job scripts have variables of their own, so an unknown one is no failure. */
static void warn_unknown(const char *variable, int len, const char *name)
{
	char nearest[NAME_ROOM];

	snprintf(nearest, sizeof(nearest), PREFIX "%s",
		 shunt_nearest_in(name, shunt_setting_table));
	for (char *at = nearest; *at; at++)
		if (*at >= 'a' && *at <= 'z')
			*at -= 'a' - 'A';
	shunt_warn("%.*s is not a setting and is ignored; the nearest is %s", len, variable,
		   nearest);
}

static int apply_environment(struct shunt_settings *settings)
{
	static atomic_bool warned;
	bool unknown = false;

	for (char **entry = environ; entry && *entry; entry++) {
		int len = (int)strcspn(*entry, "=");
		const char *value = *entry + len;
		const struct shunt_setting_row *row;
		char name[NAME_ROOM];
		int err;

		if (!normalise(*entry, (size_t)len, name) || !value[0] || !value[1])
			continue;
		row = find(name);
		if (!row) {
			unknown = unknown || !atomic_exchange(&warned, true);
			if (unknown)
				warn_unknown(*entry, len, name);
			continue;
		}
		err = set(settings, row, value + 1, FROM_ENVIRONMENT);
		if (err)
			return shunt_fail(err, "%.*s: %s", len, *entry, shunt_last_error());
	}
	return 0;
}

static int load_node(struct shunt_settings *settings, const char *file, const char *directory)
{
	memset(settings, 0, sizeof(*settings));
	for (const struct shunt_setting_row *row = shunt_setting_table; row < TABLE_END; row++) {
		int err = shunt_value_parse(row, settings, row->built_in);

		if (err)
			return err;
	}
	return apply_node(settings, file, directory);
}

int shunt_settings_follow(struct shunt_settings *settings)
{
	struct shunt_settings node;
	int err = load_node(&node, NODE_FILE, NODE_DIRECTORY);

	for (size_t i = 0; !err && i < shunt_setting_count; i++) {
		size_t offset = shunt_setting_table[i].offset;

		if (!shunt_setting_table[i].live || settings->sources[i] > FROM_SYSFS)
			continue;
		memcpy((char *)settings + offset, (char *)&node + offset, sizeof(uint64_t));
		settings->sources[i] = node.sources[i];
	}
	return err;
}

int shunt_settings_load_from(struct shunt_settings *settings, const char *text, const char *file,
			     const char *directory)
{
	int err = load_node(settings, file, directory);

	if (!err)
		err = apply_environment(settings);
	if (!err && text)
		err = apply_lines(settings, text, "the caller's settings", FROM_CALLER);
	return err;
}

int shunt_settings_load(struct shunt_settings *settings, const char *text)
{
	return shunt_settings_load_from(settings, text, NODE_FILE, NODE_DIRECTORY);
}

void shunt_settings_agreed(const struct shunt_settings *settings, char *text, size_t room)
{
	text[0] = '\0';
	for (const struct shunt_setting_row *row = shunt_setting_table; row < TABLE_END; row++) {
		if (!row->agreed)
			continue;
		shunt_append(text, room, "%s%s = ", text[0] ? ", " : "", row->name);
		shunt_value_format(row, settings, text, room);
	}
}

uint64_t shunt_settings_digest(const struct shunt_settings *settings)
{
	char text[SHUNT_SETTINGS_MAX * (NAME_ROOM + SHUNT_SETTING_TEXT_MAX)];

	shunt_settings_agreed(settings, text, sizeof(text));
	return shunt_digest(text, strlen(text));
}

void shunt_settings_visit(const struct shunt_settings *settings,
			  void (*visit)(const struct shunt_fact *fact, void *arg), void *arg)
{
	for (const struct shunt_setting_row *row = shunt_setting_table; row < TABLE_END; row++) {
		char value[SHUNT_SETTING_TEXT_MAX] = "";
		struct shunt_fact fact = {
			.name = row->name,
			.value = value,
			.origin = source_names[settings->sources[row - shunt_setting_table]],
			.detail = row->meaning,
		};

		shunt_value_format(row, settings, value, sizeof(value));
		visit(&fact, arg);
	}
}

static bool listed(const char *list, const char *device)
{
	while (*list) {
		size_t len = strcspn(list, ",");

		if (!strncmp(list, device, len) && (!device[len] || device[len] == ':'))
			return true;
		list += len + (list[len] == ',');
	}
	return false;
}

bool shunt_settings_admit(const struct shunt_settings *settings, const char *device)
{
	return (!settings->rails[0] || listed(settings->rails, device)) &&
	       !listed(settings->exclude, device);
}
