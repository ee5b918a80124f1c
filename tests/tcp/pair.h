/* SPDX-License-Identifier: MIT */
/* Ranks 0 and 1 on tcp rails, with clocks that move only when a test moves them. */
#ifndef TESTS_TCP_PAIR_H
#define TESTS_TCP_PAIR_H

#include "tests/boot/unit.h"
#include "tests/rail/side.h"
#include "transport/tcp/tcp.h"

extern struct side *const a;
extern struct side *const b;

/* Opens both on this host. */
int pair_set_up(void **state);
/* Fails if a descriptor is left over, or was open without FD_CLOEXEC. */
int pair_tear_down(void **state);
void pair_open_hosts(const char *settings_a, const char *settings_b);
/* As when its process ends. */
void pair_kill(struct side *side);

/* Steps both until they have a ready path of that epoch. */
void pair_await(uint32_t epoch);
void pair_connect(uint32_t epoch);
void pair_exchange(void);
/* Steps often enough for everything that is under way on this machine to happen. */
void pair_settle(struct side *one, struct side *other);
/* Lets that much time pass for rank 0, and steps `other` too. */
void pair_pass(uint64_t time, struct side *other);
/* Steps `other` too, until rank 0's path breaks. */
void pair_expect(enum shunt_break verdict, const char *why, struct side *other);

struct tcp_engine *engine_of(const struct side *side);
int socket_of(const struct side *side);
/* Makes unanswered keepalives end the side's path after two seconds. */
void hasten_keepalives(const struct side *side);
/* Whether the side would wake from a sleep within that time. */
bool would_wake(const struct side *side, int timeout_ms);

#endif
