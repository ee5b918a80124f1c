/* SPDX-License-Identifier: MIT */
/* Descriptors that a forked child must not keep: it would keep a dead rank's sockets alive. */
#ifndef SHUNT_BASE_DESCRIPTOR_H
#define SHUNT_BASE_DESCRIPTOR_H

/*
 * Marks `fd` to be closed in forked children, and returns it. A negative one passes
 * through. Without memory it closes `fd`, sets errno and returns -1.
 */
int shunt_fd_keep(int fd);
/* Closes a kept descriptor; ignores a negative one. Leaves errno alone. */
void shunt_fd_close(int fd);
/* Takes the mark off a descriptor that another library is about to close. */
void shunt_fd_forget(int fd);

#endif
