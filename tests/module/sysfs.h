/* SPDX-License-Identifier: MIT */
/* Reads and writes the kernel's one-value files. A relative path is under the module's directory.
 */
#ifndef TESTS_MODULE_SYSFS_H
#define TESTS_MODULE_SYSFS_H

#include "base/util.h"

#define SYSFS "/sys/class/misc/shunt"

/* Both return 0 or a negative errno. */
int sysfs_write(const char *path, const char *text);
int sysfs_read(const char *path, char *text, size_t room);
/* The number that the file starts with, or a negative errno. */
int64_t sysfs_number(const char *path);
/* Whether that number comes to be `wanted` within half a minute. */
bool sysfs_reaches(const char *path, int64_t wanted);

#endif
