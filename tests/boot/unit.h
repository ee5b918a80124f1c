/* SPDX-License-Identifier: MIT */
/* cmocka, and an assertion about the text of an error. */
#ifndef SHUNT_TESTS_BOOT_UNIT_H
#define SHUNT_TESTS_BOOT_UNIT_H

#include <setjmp.h>
#include <shunt.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

#include "base/util.h"

static inline void assert_holds(const char *text, const char *part)
{
	if (!strstr(text, part))
		fail_msg("\"%s\" lacks \"%s\"", text, part);
}

static inline void assert_fails(int result, int code, const char *part)
{
	assert_int_equal(result, code);
	assert_holds(shunt_last_error(), part);
}

/* Like fork(), for what a process can do only once. A failed assertion kills the child. */
static inline pid_t start_child(void)
{
	pid_t child = fork();

	assert_true(child >= 0);
	if (!child)
		setenv("CMOCKA_TEST_ABORT", "1", 1);
	return child;
}

static inline void assert_child_passes(pid_t child)
{
	int status;

	assert_int_equal(waitpid(child, &status, 0), child);
	assert_int_equal(status, 0);
}

#endif
