/* SPDX-License-Identifier: MIT */
/* The lines of PMI-1, for its client and its server: "cmd=NAME key=value ...\n". */
#ifndef SHUNT_BOOT_PMI_LINE_H
#define SHUNT_BOOT_PMI_LINE_H

/* The limits of MPICH's and Slurm's servers. Each counts a terminator. */
#define SHUNT_PMI_NAME_MAX 256
#define SHUNT_PMI_KEY_MAX 64
#define SHUNT_PMI_VALUE_MAX 1024
#define SHUNT_PMI_LINE_MAX 2048

/* In the greeting of `shunt run`, which itself fails a barrier that a rank has left. */
#define SHUNT_PMI_FAILS_BARRIERS "shunt_fails_barriers"

struct shunt_pmi_line {
	/* Once split: a string for each field, and an empty one at the end. */
	char text[SHUNT_PMI_LINE_MAX + 1];
};

/* `text` holds a string of less than SHUNT_PMI_LINE_MAX bytes. */
void shunt_pmi_split(struct shunt_pmi_line *line);
/* The value of a field of a split line, or "". */
const char *shunt_pmi_field(const struct shunt_pmi_line *line, const char *name);

#endif
