/* SPDX-License-Identifier: MIT */
/* A row of the table of settings, and the conversion of its value from and to text. */
#ifndef SHUNT_BASE_VALUE_H
#define SHUNT_BASE_VALUE_H

#include "base/settings.h"

enum shunt_value_kind {
	/* Each of these four is a uint64_t. */
	SHUNT_VALUE_NUMBER,
	SHUNT_VALUE_HEX,
	SHUNT_VALUE_SIZE,
	SHUNT_VALUE_TIME,
	/* A bool. */
	SHUNT_VALUE_SWITCH,
	/* A char[SHUNT_SETTING_TEXT_MAX]. */
	SHUNT_VALUE_DEVICES,
	/* A uint64_t[2]. */
	SHUNT_VALUE_PORTS,
	SHUNT_VALUE_TRANSPORTS,
};

struct shunt_setting_row {
	const char *name;
	size_t offset;
	/* As a user would write it. A number whose default is "auto" may be SHUNT_AUTO. */
	const char *built_in;
	const char *meaning;
	uint64_t min;
	uint64_t max;
	enum shunt_value_kind kind;
	/* Whether all ranks must have the same value. */
	bool agreed;
	/* Whether running jobs follow the node's value. Only for a uint64_t. */
	bool live;
};

extern const struct shunt_setting_row shunt_setting_table[];
extern const size_t shunt_setting_count;

/* A failure's text says what is wrong with the value, and leaves naming it to the caller. */
int shunt_value_parse(const struct shunt_setting_row *row, struct shunt_settings *settings,
		      const char *value);
/* Both append to `text`: the value, in a form that parses to it again; the values allowed. */
void shunt_value_format(const struct shunt_setting_row *row, const struct shunt_settings *settings,
			char *text, size_t room);
void shunt_value_describe(const struct shunt_setting_row *row, char *text, size_t room);

#endif
