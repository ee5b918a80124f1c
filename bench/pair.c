// SPDX-License-Identifier: MIT
/* Makes a job of two ranks by forking, joined by a socket for their set-up. */
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "pair.h"

static int channel;
static pid_t child;

static void bind_to_nth_cpu(int nth)
{
	cpu_set_t allowed, one;

	if (sched_getaffinity(0, sizeof(allowed), &allowed))
		bench_die("sched_getaffinity: %m");
	nth %= CPU_COUNT(&allowed);
	CPU_ZERO(&one);
	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
		if (CPU_ISSET(cpu, &allowed) && nth-- == 0)
			CPU_SET(cpu, &one);
	if (sched_setaffinity(0, sizeof(one), &one))
		bench_die("sched_setaffinity: %m");
}

static void child_ended(int number, siginfo_t *info, void *context)
{
	if (info->si_pid == child && info->si_status)
		_exit(1);
}

void shunt_pair_start(struct bench_job *job)
{
	const struct sigaction action = { .sa_sigaction = child_ended,
					  .sa_flags = SA_SIGINFO | SA_RESTART | SA_NOCLDSTOP };
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends) || sigaction(SIGCHLD, &action, NULL))
		bench_die("cannot prepare the second rank: %m");
	child = fork();
	if (child < 0 || (!child && prctl(PR_SET_PDEATHSIG, SIGKILL)))
		bench_die("cannot start the second rank: %m");
	job->ranks = 2;
	job->rank = !child;
	channel = ends[job->rank];
	close(ends[!job->rank]);
	bind_to_nth_cpu(job->rank);
}

void shunt_pair_stop(void)
{
	shunt_pair_maximum(0);
	if (child)
		waitpid(child, NULL, 0);
}

void shunt_pair_exchange(const void *mine, size_t len, void *theirs, size_t room)
{
	if (send(channel, mine, len, MSG_NOSIGNAL) < 0 || recv(channel, theirs, room, 0) <= 0)
		bench_die("lost the other rank");
}

int64_t shunt_pair_maximum(int64_t value)
{
	int64_t other;

	shunt_pair_exchange(&value, sizeof(value), &other, sizeof(other));
	return MAX(value, other);
}
