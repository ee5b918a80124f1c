// SPDX-License-Identifier: MIT
/* Converts the value of a setting from and to text. */
#include "base/value.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/error.h"
#include "base/text.h"

#define SEPARATORS "," SHUNT_BLANKS
#define PORT_MAX 65535

struct unit {
	/* NULL ends a table, which is in rising order. */
	const char *symbol;
	uint64_t scale;
	/* In lower case, each between bars. */
	const char *spellings;
};

static const struct unit number_units[] = {
	{ "", 1, "||" }, { "k", KIB, "|k|ki|" }, { "M", MIB, "|m|mi|" }, { NULL, 0, NULL }
};

static const struct unit size_units[] = {
	{ "", 1, "||b|byte|bytes|" },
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
	[SHUNT_VALUE_NUMBER] = number_units,
	[SHUNT_VALUE_HEX] = number_units,
	[SHUNT_VALUE_SIZE] = size_units,
	[SHUNT_VALUE_TIME] = time_units,
};

static bool among(const char *word, const char *spellings)
{
	char barred[SHUNT_SETTING_TEXT_MAX + 2];

	snprintf(barred, sizeof(barred), "|%s|", word);
	return !strchr(word, '|') && strstr(spellings, barred);
}

static bool may_be_auto(const struct shunt_setting *row)
{
	return !strcmp(row->built_in, "auto");
}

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

/* Rounds a fraction down, and yields UINT64_MAX on overflow. */
static bool parse_quantity(const char *text, const struct unit *unit, uint64_t *value)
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
	while (unit->symbol && !among(text, unit->spellings))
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

static void format_number(const struct shunt_setting *row, uint64_t value, char *text, size_t room)
{
	const struct unit *best = units_of[row->kind];

	for (const struct unit *unit = best; unit->symbol; unit++)
		if (value % unit->scale == 0)
			best = unit;
	if (value == SHUNT_AUTO)
		shunt_append(text, room, "auto");
	else if (row->kind == SHUNT_VALUE_HEX)
		shunt_append(text, room, "%#" PRIx64, value);
	else if (row->kind == SHUNT_VALUE_NUMBER || !value)
		shunt_append(text, room, "%" PRIu64, value);
	else
		shunt_append(text, room, "%" PRIu64 "%s", value / best->scale, best->symbol);
}

static int refuse(const struct shunt_setting *row, const char *fault)
{
	char allowed[SHUNT_SETTING_TEXT_MAX] = "";

	shunt_value_describe(row, allowed, sizeof(allowed));
	return shunt_fail(-EINVAL, "%s; expected %s", fault, allowed);
}

static int parse_number(const struct shunt_setting *row, const char *text, uint64_t *field)
{
	uint64_t value = SHUNT_AUTO;

	if (!may_be_auto(row) || strcmp(text, "auto") != 0) {
		if (!parse_quantity(text, units_of[row->kind], &value))
			return refuse(row, "is not understood");
		if (value < row->min || value > row->max)
			return refuse(row, value < row->min ? "is too small" : "is too large");
	}
	*field = value;
	return 0;
}

static int parse_switch(const struct shunt_setting *row, const char *text, bool *field)
{
	bool on = among(text, "|on|yes|y|true|1|enable|enabled|");

	if (!on && !among(text, "|off|no|n|false|0|disable|disabled|"))
		return refuse(row, "is not understood");
	*field = on;
	return 0;
}

static int parse_ports(const struct shunt_setting *row, const char *text, uint64_t *field)
{
	uint64_t low = 0;
	uint64_t high = 0;

	if (!among(text, "|any|auto|0|")) {
		take_digits(&text, 10, &low);
		high = low;
		if (*text) {
			text += strspn(text, "-:." SHUNT_BLANKS);
			take_digits(&text, 10, &high);
		}
		if (*text || !low || !high)
			return refuse(row, "is not understood");
		if (low > high || high > PORT_MAX)
			return refuse(row, low > high ? "runs backwards" : "is too large");
	}
	field[0] = low;
	field[1] = high;
	return 0;
}

/* Device names keep their letter case, as the kernel tells eth0 from ETH0. */
static int parse_devices(const struct shunt_setting *row, char *text, char *field)
{
	if (strpbrk(text, "\"'=;"))
		return refuse(row, "is not understood");
	field[0] = '\0';
	for (char *name; (name = strtok_r(text, SEPARATORS, &text));)
		shunt_append(field, SHUNT_SETTING_TEXT_MAX, "%s%s", field[0] ? "," : "", name);
	return 0;
}

static int parse_transports(const struct shunt_setting *row, char *text,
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

int shunt_value_parse(const struct shunt_setting *row, struct shunt_settings *settings,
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

void shunt_value_format(const struct shunt_setting *row, const struct shunt_settings *settings,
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

void shunt_value_describe(const struct shunt_setting *row, char *text, size_t room)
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
	if (row->kind < ARRAY_SIZE(units_of)) {
		shunt_append(text, room, " from ");
		format_number(row, row->min, text, room);
		shunt_append(text, room, " to ");
		format_number(row, row->max, text, room);
	}
	if (may_be_auto(row))
		shunt_append(text, room, ", or auto");
}
