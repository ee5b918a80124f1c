/* SPDX-License-Identifier: MIT */
/* A job of two ranks, for back ends that have no launcher. */
#ifndef SHUNT_BENCH_PAIR_H
#define SHUNT_BENCH_PAIR_H

#include "backend.h"

/* Forks, and binds the ranks to the first two CPUs allowed. If either fails, both end. */
void shunt_pair_start(struct bench_job *job);
void shunt_pair_stop(void);
/* Sends one message and receives the other rank's, which may have up to `room` bytes. */
void shunt_pair_exchange(const void *mine, size_t len, void *theirs, size_t room);
int64_t shunt_pair_maximum(int64_t value);

#endif
