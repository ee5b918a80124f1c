/* SPDX-License-Identifier: MIT */
/* /dev/shunt without the library. Calls return what the ioctl does, or a negative errno. */
#ifndef TESTS_MODULE_CLIENT_H
#define TESTS_MODULE_CLIENT_H

#include "base/util.h"
#include "uapi/shunt.h"

#define PAGE ((size_t)4096)

struct client {
	int fd;
	const volatile struct shunt_shared_page *page;
};

int client_open(struct client *client);
void client_close(const struct client *client);
int client_ioctl(const struct client *client, unsigned long request, const void *argument);
int client_add(const struct client *client, const void *start, size_t len, uint32_t flags,
	       uint64_t cookie);
int client_remove(const struct client *client, int id);
int client_collect(const struct client *client, uint64_t *cookies, uint32_t room);

/* A digest of which physical pages lie behind a range. Needs root. */
uint64_t frames_of(const void *start, size_t len);

#endif
