/* SPDX-License-Identifier: MIT */
/* Requests and replies on a socket to a PMI-1 server. Every call needs the link's lock. */
#ifndef SHUNT_BOOT_PMI_LINK_H
#define SHUNT_BOOT_PMI_LINK_H

#include <pthread.h>

#include "base/util.h"
#include "boot/pmi_line.h"

struct shunt_pmi_link {
	pthread_mutex_t lock;
	int fd;
	/* From sending barrier_in until some thread has read the answer into `barrier_out`. */
	bool in_barrier;
	struct shunt_pmi_line barrier_out;
};

/* Sends one line. Fails unless the reply is the command `expected` and reports success. */
printf_like(4, 5) int shunt_pmi_call(struct shunt_pmi_link *link, const char *expected,
				     struct shunt_pmi_line *reply, const char *format, ...);
/*
 * Drops the lock while it waits: another rank may arrive only after this one's older
 * contexts have served it, for which they fetch cards. One barrier at a time.
 */
int shunt_pmi_barrier(struct shunt_pmi_link *link);
/* Asks for the whole job to be ended, this process included. There is no reply. */
void shunt_pmi_abort(struct shunt_pmi_link *link);

#endif
