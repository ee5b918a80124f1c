// SPDX-License-Identifier: MIT
/* Takes a line of PMI-1 apart. */
#include "boot/pmi_line.h"

#include <string.h>

void shunt_pmi_split(struct shunt_pmi_line *line)
{
	char *rest = line->text;
	char *out = line->text;

	for (char *field; (field = strtok_r(rest, " \t\r\n", &rest));) {
		size_t room = strlen(field) + 1;

		memmove(out, field, room);
		out += room;
	}
	*out = '\0';
}

const char *shunt_pmi_field(const struct shunt_pmi_line *line, const char *name)
{
	size_t len = strlen(name);

	for (const char *field = line->text; *field; field += strlen(field) + 1)
		if (!strncmp(field, name, len) && field[len] == '=')
			return field + len + 1;
	return "";
}
