/* SPDX-License-Identifier: MIT */
/* The text behind shunt_last_error(), and warnings. */
#ifndef SHUNT_BASE_ERROR_H
#define SHUNT_BASE_ERROR_H

#include "base/util.h"

#define SHUNT_ERROR_MAX 512

/* Arguments may include shunt_last_error(), to add to it, and %m works. */
printf_like(1, 2) __attribute__((cold)) void shunt_set_error(const char *format, ...);

/* Records this thread's error text and yields `code`, a negative errno. */
#define shunt_fail(code, ...) (shunt_set_error(__VA_ARGS__), (code))

/* The same for a failed system call: yields -errno, and appends its meaning. */
printf_like(1, 2) __attribute__((cold)) int shunt_fail_errno(const char *format, ...);

#define shunt_fail_memory() shunt_fail(-ENOMEM, "out of memory")

/* Copies this thread's text, to outlast failures met while cleaning up. */
void shunt_save_error(char text[SHUNT_ERROR_MAX]);

/* One line on standard error. */
printf_like(1, 2) void shunt_warn(const char *format, ...);

#endif
