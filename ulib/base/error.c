// SPDX-License-Identifier: MIT
/* The text behind shunt_last_error(), and warnings. */
#include "base/error.h"

#include <shunt.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static _Thread_local char last_error[SHUNT_ERROR_MAX];

const char *shunt_last_error(void)
{
	return last_error;
}

void shunt_set_error(const char *format, ...)
{
	char text[SHUNT_ERROR_MAX];
	int saved = errno;
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	memcpy(last_error, text, strlen(text) + 1);
	errno = saved;
}

void shunt_save_error(char text[SHUNT_ERROR_MAX])
{
	memcpy(text, last_error, SHUNT_ERROR_MAX);
}

int shunt_fail_errno(const char *format, ...)
{
	char text[SHUNT_ERROR_MAX];
	int code = errno > 0 ? errno : EIO;
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	errno = code;
	return shunt_fail(-code, "%s: %m%s", text,
			  code == EMFILE ? "; raise the limit with ulimit -n" : "");
}

void shunt_warn(const char *format, ...)
{
	char text[SHUNT_ERROR_MAX];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	fprintf(stderr, "shunt: %s\n", text);
}
