// SPDX-License-Identifier: MIT
/* A first program: each rank greets the next one. Run it with `shunt run -n 3 ./hello`. */
#include <shunt.h>
#include <stdio.h>

static int greet(struct shunt_team *world)
{
	int rank = shunt_rank(world), next = (rank + 1) % shunt_size(world);
	char out[32] = "", in[32];
	struct shunt_req *receive;

	snprintf(out, sizeof(out), "hello from rank %d", rank);
	/* The receive starts first, because a blocking send may wait for it. */
	if (shunt_recv(world, in, sizeof(in), SHUNT_ANY_PEER, 0, 0, NULL, &receive) ||
	    shunt_send(world, out, sizeof(out), next, 0, NULL) || shunt_wait(receive, -1))
		return -1;
	printf("rank %d got \"%s\"\n", rank, in);
	return 0;
}

int main(void)
{
	struct shunt *ctx;

	if (shunt_init(NULL, &ctx) || greet(shunt_world(ctx)) || shunt_finalize(ctx)) {
		fprintf(stderr, "hello: %s\n", shunt_last_error());
		return 1;
	}
	return 0;
}
