// SPDX-License-Identifier: MIT
/* Closes the library's descriptors in forked children. */
#include "base/descriptor.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/util.h"

/* Held across fork(), so that the child sees a descriptor either open and marked or neither. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static bool *kept;
static size_t room;
static bool watching;

static void hold(void)
{
	pthread_mutex_lock(&lock);
}

static void release(void)
{
	pthread_mutex_unlock(&lock);
}

static void close_in_child(void)
{
	for (size_t fd = 0; fd < room; fd++) {
		if (kept[fd])
			close((int)fd);
		kept[fd] = false;
	}
	release();
}

/* At load, because a fork() during a later registration would find the lock held. */
__attribute__((constructor)) static void watch_forks(void)
{
	watching = !pthread_atfork(hold, release, close_in_child);
}

static bool make_room(size_t fd)
{
	size_t larger = 2 * fd + 64;
	bool *marks;

	if (fd < room)
		return true;
	marks = realloc(kept, larger * sizeof(*marks));
	if (!marks)
		return false;
	memset(marks + room, 0, (larger - room) * sizeof(*marks));
	kept = marks;
	room = larger;
	return true;
}

int shunt_fd_keep(int fd)
{
	bool marked;

	if (fd < 0)
		return fd;
	hold();
	marked = watching && make_room((size_t)fd);
	if (marked)
		kept[fd] = true;
	release();
	if (marked)
		return fd;
	close(fd);
	errno = ENOMEM;
	return -1;
}

static void unmark(int fd)
{
	if (fd >= 0 && (size_t)fd < room)
		kept[fd] = false;
}

void shunt_fd_forget(int fd)
{
	hold();
	unmark(fd);
	release();
}

void shunt_fd_close(int fd)
{
	int saved = errno;

	if (fd < 0)
		return;
	hold();
	unmark(fd);
	close(fd);
	release();
	errno = saved;
}
