// SPDX-License-Identifier: MIT
/*
 * Rank 0 sends messages of 1 MiB to rank 1, two at a time, until the file that
 * is named exists. Rank 1 prints when each arrived, in seconds since 1970.
 */
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "backend.h"

#define AT_ONCE 2

static char buffers[AT_ONCE][MIB];
static struct shunt_req *requests[AT_ONCE];

static void succeed(int result)
{
	if (result)
		bench_die("%s", shunt_last_error());
}

/* As many empty messages follow as there are receives. */
static void send_until(struct shunt_team *world, const char *stop)
{
	for (size_t turn = 0, empty = 0; empty < AT_ONCE; turn = (turn + 1) % AT_ONCE) {
		succeed(shunt_wait_all(&requests[turn], 1, -1));
		empty += !access(stop, F_OK);
		succeed(shunt_send(world, buffers[turn], empty ? 0 : MIB, 1, 0, &requests[turn]));
	}
}

static void print_arrivals(struct shunt_team *world)
{
	static struct shunt_status statuses[AT_ONCE];
	struct timespec now;

	setvbuf(stdout, NULL, _IOLBF, 0);
	for (size_t turn = 0;; turn = (turn + 1) % AT_ONCE) {
		if (requests[turn]) {
			succeed(shunt_wait_all(&requests[turn], 1, -1));
			if (!statuses[turn].len)
				return;
			clock_gettime(CLOCK_REALTIME, &now);
			printf("%ld.%06ld\n", now.tv_sec, now.tv_nsec / 1000);
		}
		succeed(shunt_recv(world, buffers[turn], MIB, 0, 0, 0, &statuses[turn],
				   &requests[turn]));
	}
}

int main(int argc, char **argv)
{
	struct shunt *ctx;

	succeed(shunt_init(NULL, &ctx));
	if (argc != 2 || shunt_size(shunt_world(ctx)) != 2)
		bench_die("usage: shunt run -n 2 stream FILE");
	if (shunt_rank(shunt_world(ctx)) == 0)
		send_until(shunt_world(ctx), argv[1]);
	else
		print_arrivals(shunt_world(ctx));
	succeed(shunt_wait_all(requests, AT_ONCE, -1));
	succeed(shunt_finalize(ctx));
	return 0;
}
