// SPDX-License-Identifier: MIT
/* /dev/shunt without the library. */
#include "client.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

/* Documentation/admin-guide/mm/pagemap.rst in the kernel: the frame, and whether it is present. */
#define FRAME_BITS (((UINT64_C(1) << 55) - 1) | UINT64_C(1) << 63)

int client_open(struct client *client)
{
	client->fd = open("/dev/shunt", O_RDWR);
	if (client->fd < 0)
		return -errno;
	client->page = mmap(NULL, PAGE, PROT_READ, MAP_SHARED, client->fd, 0);
	return client->page == MAP_FAILED ? -errno : 0;
}

void client_close(const struct client *client)
{
	munmap((void *)client->page, PAGE);
	close(client->fd);
}

int client_ioctl(const struct client *client, unsigned long request, const void *argument)
{
	int result = ioctl(client->fd, request, argument);

	return result < 0 ? -errno : result;
}

int client_add(const struct client *client, const void *start, size_t len, uint32_t flags,
	       uint64_t cookie)
{
	struct shunt_ioctl_add add = { (uintptr_t)start, len, cookie, flags, 0 };

	return client_ioctl(client, SHUNT_IOCTL_ADD, &add);
}

int client_remove(const struct client *client, int id)
{
	struct shunt_ioctl_remove remove = { .id = (uint32_t)id };

	return client_ioctl(client, SHUNT_IOCTL_REMOVE, &remove);
}

/* NOLINTNEXTLINE(readability-non-const-parameter): the kernel writes them. */
int client_collect(const struct client *client, uint64_t *cookies, uint32_t room)
{
	struct shunt_ioctl_collect collect = { (uintptr_t)cookies, room, 0 };

	return client_ioctl(client, SHUNT_IOCTL_COLLECT, &collect);
}

uint64_t frames_of(const void *start, size_t len)
{
	int fd = open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
	size_t size = len / PAGE * sizeof(uint64_t);
	uint64_t *entries = malloc(size);
	uint64_t digest = 0;

	if (!entries ||
	    pread(fd, entries, size, (off_t)((uintptr_t)start / PAGE * sizeof(uint64_t))) < 0)
		abort();
	for (size_t i = 0; i < len / PAGE; i++)
		digest = digest * 1000003 + (entries[i] & FRAME_BITS);
	free(entries);
	close(fd);
	return digest;
}
