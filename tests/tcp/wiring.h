/* SPDX-License-Identifier: MIT */
/* For tests between the two hosts of tests/net/hosts. */
#ifndef TESTS_TCP_WIRING_H
#define TESTS_TCP_WIRING_H

#include "pair.h"

/* Call it first: the switches would vanish when this process left their namespace. */
bool hold_switches(void);
/* Runs commands beside the switches. They must succeed. */
printf_like(1, 2) void shell(const char *format, ...);
/* Chooses the rail of each rank. */
void choose(const char *device_a, const char *device_b);
/* Between the chosen rails. Fails unless both ends agree. */
int reach(void);
/* Connects the chosen rails, and checks that the path has them and these addresses. */
void connect_between(uint32_t epoch, const char *ip_a, const char *ip_b);
/* Checks that each rank's packets leave through its chosen rail's device. */
void assert_devices_carry(void);

#endif
