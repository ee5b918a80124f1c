// SPDX-License-Identifier: MIT
/* The kernel's one-value files. */
#include "sysfs.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int open_file(const char *path, int flags)
{
	char full[PATH_MAX];

	snprintf(full, sizeof(full), "%s%s", path[0] == '/' ? "" : SYSFS "/", path);
	return open(full, flags | O_CLOEXEC);
}

int sysfs_write(const char *path, const char *text)
{
	int fd = open_file(path, O_WRONLY);
	int err;

	if (fd < 0)
		return -errno;
	err = write(fd, text, strlen(text)) < 0 ? -errno : 0;
	close(fd);
	return err;
}

int sysfs_read(const char *path, char *text, size_t room)
{
	int fd = open_file(path, O_RDONLY);
	ssize_t len;
	int err;

	text[0] = '\0';
	if (fd < 0)
		return -errno;
	len = read(fd, text, room - 1);
	err = len < 0 ? -errno : 0;
	text[MAX(len, 0)] = '\0';
	close(fd);
	return err;
}

int64_t sysfs_number(const char *path)
{
	char text[64];
	int err = sysfs_read(path, text, sizeof(text));

	return err ? err : strtoll(text, NULL, 10);
}

bool sysfs_reaches(const char *path, int64_t wanted)
{
	for (int tries = 0; tries < 3000; tries++) {
		if (sysfs_number(path) == wanted)
			return true;
		usleep(10000);
	}
	return false;
}
