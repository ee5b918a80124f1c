// SPDX-License-Identifier: MIT
/* Converts the value of a setting from and to text. */
#include "base/value.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/error.h"
#include "base/quantity.h"
#include "base/text.h"

#define SEPARATORS "," SHUNT_BLANKS
#define PORT_MAX 65535

static const enum shunt_quantity quantities[] = {
	[SHUNT_VALUE_NUMBER] = SHUNT_COUNT,
	[SHUNT_VALUE_HEX] = SHUNT_COUNT,
	[SHUNT_VALUE_SIZE] = SHUNT_BYTES,
	[SHUNT_VALUE_TIME] = SHUNT_NANOSECONDS,
};

static bool may_be_auto(const struct shunt_setting_row *row)
{
	return !strcmp(row->built_in, "auto");
}

static void format_number(const struct shunt_setting_row *row, uint64_t value, char *text,
			  size_t room)
{
	if (value == SHUNT_AUTO)
		shunt_append(text, room, "auto");
	else if (row->kind == SHUNT_VALUE_HEX)
		shunt_append(text, room, "%#" PRIx64, value);
	else
		shunt_quantity_format(quantities[row->kind], value, text, room);
}

static int refuse(const struct shunt_setting_row *row, const char *fault)
{
	char allowed[SHUNT_SETTING_TEXT_MAX] = "";

	shunt_value_describe(row, allowed, sizeof(allowed));
	return shunt_fail(-EINVAL, "%s; expected %s", fault, allowed);
}

static int parse_number(const struct shunt_setting_row *row, const char *text, uint64_t *field)
{
	uint64_t value = SHUNT_AUTO;

	if (!may_be_auto(row) || strcmp(text, "auto") != 0) {
		if (!shunt_quantity_parse(quantities[row->kind], text, &value))
			return refuse(row, "is not understood");
		if (value < row->min || value > row->max)
			return refuse(row, value < row->min ? "is too small" : "is too large");
	}
	*field = value;
	return 0;
}

static int parse_switch(const struct shunt_setting_row *row, const char *text, bool *field)
{
	bool on = shunt_among(text, "|on|yes|y|true|1|enable|enabled|");

	if (!on && !shunt_among(text, "|off|no|n|false|0|disable|disabled|"))
		return refuse(row, "is not understood");
	*field = on;
	return 0;
}

static int parse_ports(const struct shunt_setting_row *row, char *text, uint64_t *field)
{
	int low = 0;
	int high = 0;

	if (!shunt_among(text, "|any|auto|0|")) {
		char *first = strsep(&text, "-:");

		if (!shunt_parse_int(first, 1, PORT_MAX, &low) ||
		    !shunt_parse_int(text ? text : first, low, PORT_MAX, &high))
			return refuse(row, "is not a range of ports");
	}
	field[0] = (uint64_t)low;
	field[1] = (uint64_t)high;
	return 0;
}

/* Device names keep their letter case, as the kernel tells eth0 from ETH0. */
static int parse_devices(const struct shunt_setting_row *row, char *text, char *field)
{
	for (const char *at = text; *at; at++)
		if (!isascii(*at) || strchr("\"'=;[]*^", *at))
			return refuse(row, "holds a character that no device's name has");
	field[0] = '\0';
	for (char *name; (name = strtok_r(text, SEPARATORS, &text));)
		shunt_append(field, SHUNT_SETTING_TEXT_MAX, "%s%s", field[0] ? "," : "", name);
	return 0;
}

static int parse_transports(const struct shunt_setting_row *row, char *text,
			    struct shunt_settings *settings)
{
	bool named = strcmp(text, "auto") != 0;
	uint64_t chosen = named ? 0 : (1U << SHUNT_TRANSPORT_COUNT) - 1;

	for (char *name; named && (name = strtok_r(text, SEPARATORS, &text));) {
		char fault[SHUNT_ERROR_MAX];
		unsigned int id = 0;

		while (id < SHUNT_TRANSPORT_COUNT && strcmp(name, shunt_transport_names[id]) != 0)
			id++;
		if (id == SHUNT_TRANSPORT_COUNT) {
			snprintf(fault, sizeof(fault),
				 "names no transport with \"%.40s\" (the nearest is %s)", name,
				 shunt_nearest_in(name, shunt_transport_names));
			return refuse(row, fault);
		}
		chosen |= 1U << id;
	}
	if (!chosen)
		return refuse(row, "is empty");
	settings->transports = chosen;
	settings->transports_named = named;
	return 0;
}

int shunt_value_parse(const struct shunt_setting_row *row, struct shunt_settings *settings,
		      const char *value)
{
	void *field = (char *)settings + row->offset;
	char text[SHUNT_SETTING_TEXT_MAX];

	if (snprintf(text, sizeof(text), "%s", value) >= (int)sizeof(text))
		return shunt_fail(-EINVAL, "is longer than %zu bytes", sizeof(text) - 1);
	switch (row->kind) {
	case SHUNT_VALUE_SWITCH:
		return parse_switch(row, shunt_lower(text), field);
	case SHUNT_VALUE_DEVICES:
		return parse_devices(row, text, field);
	case SHUNT_VALUE_PORTS:
		return parse_ports(row, shunt_lower(text), field);
	case SHUNT_VALUE_TRANSPORTS:
		return parse_transports(row, shunt_lower(text), settings);
	default:
		return parse_number(row, shunt_lower(text), field);
	}
}

static void format_transports(uint64_t chosen, char *text, size_t room)
{
	for (unsigned int id = 0; id < SHUNT_TRANSPORT_COUNT; id++)
		if (chosen >> id & 1)
			shunt_append(text, room, "%s%s", chosen & ((1U << id) - 1) ? "," : "",
				     shunt_transport_names[id]);
}

void shunt_value_format(const struct shunt_setting_row *row, const struct shunt_settings *settings,
			char *text, size_t room)
{
	const void *field = (const char *)settings + row->offset;
	const uint64_t *numbers = field;

	switch (row->kind) {
	case SHUNT_VALUE_SWITCH:
		shunt_append(text, room, *(const bool *)field ? "on" : "off");
		break;
	case SHUNT_VALUE_DEVICES:
		shunt_append(text, room, "%s", (const char *)field);
		break;
	case SHUNT_VALUE_PORTS:
		if (numbers[0])
			shunt_append(text, room, "%" PRIu64 "-%" PRIu64, numbers[0], numbers[1]);
		else
			shunt_append(text, room, "any");
		break;
	case SHUNT_VALUE_TRANSPORTS:
		if (settings->transports_named)
			format_transports(settings->transports, text, room);
		else
			shunt_append(text, room, "auto");
		break;
	default:
		format_number(row, numbers[0], text, room);
	}
}

void shunt_value_describe(const struct shunt_setting_row *row, char *text, size_t room)
{
	static const char *const phrases[] = {
		[SHUNT_VALUE_NUMBER] = "a number",
		[SHUNT_VALUE_HEX] = "a number",
		[SHUNT_VALUE_SIZE] = "a size",
		[SHUNT_VALUE_TIME] = "a time with its unit",
		[SHUNT_VALUE_SWITCH] = "on or off",
		[SHUNT_VALUE_DEVICES] = "a list of device names",
		[SHUNT_VALUE_PORTS] = "LOW-HIGH within 1-65535, or any",
		[SHUNT_VALUE_TRANSPORTS] = "a list out of ",
	};

	shunt_append(text, room, "%s", phrases[row->kind]);
	if (row->kind == SHUNT_VALUE_TRANSPORTS)
		format_transports(UINT64_MAX, text, room);
	if (row->kind < ARRAY_SIZE(quantities)) {
		shunt_append(text, room, " from ");
		format_number(row, row->min, text, room);
		shunt_append(text, room, " to ");
		format_number(row, row->max, text, room);
	}
	if (may_be_auto(row))
		shunt_append(text, room, ", or auto");
}
