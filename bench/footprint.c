// SPDX-License-Identifier: MIT
/* Prints how much memory a rank holds when it has joined its job and talked to nobody. */
#include <fcntl.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "backend.h"

static long bytes_in(const char *text, const char *field)
{
	const char *line = strstr(text, field);

	if (!line)
		bench_die("the kernel reports no %s", field + 1);
	return strtol(line + strlen(field), NULL, 10) * (long)KIB;
}

int main(void)
{
	char text[4096] = "";
	struct mallinfo2 heap;
	struct shunt *ctx;
	int fd;

	if (shunt_init(NULL, &ctx))
		bench_die("%s", shunt_last_error());
	/* The helper thread settles before the reading, and nobody leaves until after it. */
	usleep(900000);
	fd = open("/proc/self/smaps_rollup", O_RDONLY);
	if (fd < 0 || read(fd, text, sizeof(text) - 1) < 0)
		bench_die("cannot read /proc/self/smaps_rollup: %m");
	close(fd);
	heap = mallinfo2();
	printf("{\"ranks\": %d, \"resident\": %ld, \"own\": %zu}\n", shunt_size(shunt_world(ctx)),
	       bytes_in(text, "\nRss:"), heap.uordblks + heap.hblkhd);
	fflush(stdout);
	usleep(500000);
	return shunt_finalize(ctx) ? 1 : 0;
}
