// SPDX-License-Identifier: MIT
/* Acts on the test hosts' links, and reads what Shunt has counted on each. */
#include <poll.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "rails.h"

static int variable(const char *name)
{
	const char *text = getenv(name);

	if (!text)
		FAIL("%s is not set; these cases run under tests/net/hosts", name);
	return (int)strtol(text, NULL, 10);
}

int test_hosts(void)
{
	CHECK_EQUAL(variable("TEST_RAILS"), RAILS);
	return variable("TEST_HOSTS");
}

int test_own_host(void)
{
	return variable("PMI_RANK") % test_hosts();
}

FILE *test_shell_start(const char *format, ...)
{
	char script[512] = "set -e; link() { \"$TEST_LINK\" \"$@\"; }; ";
	size_t used = strlen(script);
	va_list args;
	FILE *shell;

	va_start(args, format);
	CHECK_AT_MOST(used + vsnprintf(script + used, sizeof(script) - used, format, args),
		      sizeof(script) - 1);
	va_end(args);
	/* NOLINTNEXTLINE(cert-env33-c): the commands are the cases' own. */
	shell = popen(script, "re");
	CHECK(shell);
	return shell;
}

bool test_shell_ended(FILE *shell)
{
	return poll(&(struct pollfd){ .fd = fileno(shell) }, 1, 0) > 0;
}

uint64_t test_shell_finish(FILE *shell)
{
	char line[32];
	uint64_t number = fgets(line, sizeof(line), shell) ? strtoull(line, NULL, 10) : 0;

	CHECK_EQUAL(pclose(shell), 0);
	return number;
}

bool test_over_rdma(struct job *job)
{
	struct shunt_route route;

	OK(shunt_route(job->world, job->next, &route));
	return !strcmp(route.transport, "verbs");
}

static uint64_t rail_stat(struct job *job, int rail, const char *counter)
{
	const char *name = test_over_rdma(job) ? test_text("rxe%d:1.%s", rail, counter)
					       : test_text("eth%d.%s", rail, counter);
	uint64_t value = 0;
	int result = shunt_stat(job->ctx, name, &value);

	if (result != -ENOENT)
		OK(result);
	return value;
}

void test_tally(struct job *job, struct tally tallies[RAILS])
{
	struct tally mine[RAILS], *all = test_calloc(job->size, sizeof(mine));

	for (int rail = 0; rail < RAILS; rail++) {
		mine[rail].bytes =
			rail_stat(job, rail, "bytes_sent") + rail_stat(job, rail, "bytes_received");
		mine[rail].packets_lost = rail_stat(job, rail, "packets_lost");
		/* In this order, lest a recovery be seen without its failure. */
		mine[rail].recoveries = rail_stat(job, rail, "recoveries");
		mine[rail].failures = rail_stat(job, rail, "failures");
	}
	test_allgather(job, mine, all, sizeof(mine));
	memset(tallies, 0, sizeof(mine));
	for (int i = 0; i < job->size * RAILS; i++) {
		tallies[i % RAILS].bytes += all[i].bytes;
		tallies[i % RAILS].packets_lost += all[i].packets_lost;
		tallies[i % RAILS].failures += all[i].failures;
		tallies[i % RAILS].recoveries += all[i].recoveries;
	}
	free(all);
}
