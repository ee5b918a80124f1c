// SPDX-License-Identifier: MIT
/* The supervisor of `shunt run`: follows the ranks from start to end, and judges the job. */
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "run/run.h"

/* How long processes get to finish once the job is over, before they are killed. */
#define GRACE_SECONDS 2
/* A dying rank's socket closes before its status is there, and the status should be told first. */
#define BLOCKER_PATIENCE_MS 500
#define SIGNALS (-1)

struct job {
	const struct shunt_launch *launch;
	struct shunt_server *server;
	int epoll;
	int signals;
	/* By rank; 0 unless it is running. */
	pid_t *pids;
	int running;
	int status;
	/* The ranks have been told to end. */
	bool ending;
	bool out_of_time;
	/* The signals that the user has sent, of which a rank's death needs no telling. */
	sigset_t sent;
};

static void signal_ranks(const struct job *job, int signal)
{
	for (int rank = 0; rank < job->launch->ranks; rank++)
		if (job->pids[rank] > 0)
			kill(job->pids[rank], signal);
}

static void end_job(struct job *job)
{
	if (job->ending)
		return;
	job->ending = true;
	sigaddset(&job->sent, SIGTERM);
	signal_ranks(job, SIGTERM);
	alarm(GRACE_SECONDS);
}

static void judge(struct job *job, int rank, int status)
{
	int signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
	bool expected = signal && sigismember(&job->sent, signal);
	/* Ranks that exit at the sight of a peer's crash can be reaped before it. */
	bool first = !job->status || (signal && !expected && job->status < SHUNT_EXIT_SIGNAL);
	bool last = job->launch->keep_going || job->ending || !job->running;
	const char *next = last ? "" : "; ending the job";

	if (!status)
		return;
	if (first)
		job->status = signal ? SHUNT_EXIT_SIGNAL + signal : WEXITSTATUS(status);
	if (!expected && (first || !job->ending)) {
		if (signal)
			shunt_say("rank %d was killed by signal %d (%s)%s", rank, signal,
				  strsignal(signal), next);
		else
			shunt_say("rank %d exited with status %d%s", rank, WEXITSTATUS(status),
				  next);
	}
	if (!job->launch->keep_going)
		end_job(job);
}

static void bury(struct job *job, pid_t pid, int status)
{
	int rank = 0;

	while (rank < job->launch->ranks && job->pids[rank] != pid)
		rank++;
	if (rank == job->launch->ranks)
		return;
	job->pids[rank] = 0;
	job->running--;
	judge(job, rank, status);
	shunt_server_give_up(job->server, rank);
	/* What is left was started by ranks: the program under a script, or a filter still writing.
	 */
	if (!job->running && job->ending)
		shunt_signal_children(SIGTERM);
	else if (!job->running)
		alarm(GRACE_SECONDS);
}

/* Returns whether any process is left. */
static bool reap(struct job *job)
{
	int status;
	pid_t pid;

	while ((pid = waitpid(-1, &status, WNOHANG)) > 0)
		bury(job, pid, status);
	return !pid;
}

/* Returns whether any process may be left. */
static bool take_signal(struct job *job)
{
	struct signalfd_siginfo info;
	int signal;
	int status;

	if (read(job->signals, &info, sizeof(info)) < 0)
		return true;
	signal = (int)info.ssi_signo;
	if (signal == SIGCHLD) {
		/* One signal stands for several exits, and names the earliest. */
		if (info.ssi_pid && waitpid((pid_t)info.ssi_pid, &status, WNOHANG) > 0)
			bury(job, (pid_t)info.ssi_pid, status);
		return reap(job);
	}
	if (signal == SIGALRM) {
		job->out_of_time = job->ending || !job->running;
		return true;
	}
	sigaddset(&job->sent, signal);
	if (!shunt_from_terminal(signal, info.ssi_code))
		signal_ranks(job, signal);
	return true;
}

static void serve(struct job *job, int rank)
{
	int code = shunt_server_serve(job->server, rank);

	if (code < 0 || job->ending)
		return;
	shunt_say("rank %d aborted the job with status %d", rank, code);
	if (!job->status)
		job->status = code;
	end_job(job);
}

static void follow(struct job *job)
{
	while (!job->out_of_time && getppid() == job->launch->relay) {
		int blocker = shunt_server_blocker(job->server);
		struct epoll_event event;
		int count =
			epoll_wait(job->epoll, &event, 1, blocker < 0 ? -1 : BLOCKER_PATIENCE_MS);

		if (!count)
			shunt_server_give_up(job->server, blocker);
		else if (count > 0 && event.data.fd != SIGNALS)
			serve(job, event.data.fd);
		else if (count > 0 && !take_signal(job))
			return;
	}
	if (job->out_of_time && !job->ending)
		shunt_say("killing the processes that the ranks have left running");
}

static int watch(struct job *job, int fd, int rank)
{
	struct epoll_event event = { .events = EPOLLIN, .data.fd = rank };

	if (!epoll_ctl(job->epoll, EPOLL_CTL_ADD, fd, &event))
		return 0;
	shunt_say("cannot watch the job: %m");
	return SHUNT_EXIT_LAUNCHER;
}

static int prepare(struct job *job)
{
	sigset_t signals = job->launch->handled;

	sigemptyset(&job->sent);
	sigaddset(&signals, SIGALRM);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	job->signals = signalfd(-1, &signals, SFD_CLOEXEC);
	job->epoll = epoll_create1(EPOLL_CLOEXEC);
	job->pids = calloc((size_t)job->launch->ranks, sizeof(*job->pids));
	job->server = shunt_server_create(job->launch->ranks);
	/* The relay's death needs only to wake follow(). */
	if (job->signals >= 0 && job->epoll >= 0 && job->pids && job->server &&
	    !prctl(PR_SET_CHILD_SUBREAPER, 1) && !prctl(PR_SET_PDEATHSIG, SIGCHLD))
		return watch(job, job->signals, SIGNALS);
	shunt_say("cannot start the job: %m");
	return SHUNT_EXIT_LAUNCHER;
}

static int start_rank(struct job *job, int rank)
{
	int socket;
	int status = shunt_spawn(job->launch, rank, &job->pids[rank], &socket);

	if (status)
		return status;
	job->running++;
	shunt_server_attach(job->server, rank, socket);
	return watch(job, socket, rank);
}

int shunt_supervise(const struct shunt_launch *launch)
{
	struct job job = { .launch = launch };

	job.status = shunt_spawn_prepare(launch);
	if (!job.status)
		job.status = prepare(&job);
	for (int rank = 0; rank < launch->ranks && !job.status; rank++)
		job.status = start_rank(&job, rank);
	shunt_spawn_finish();
	if (!job.status)
		follow(&job);
	shunt_kill_descendants();
	shunt_server_destroy(job.server);
	free(job.pids);
	return job.status;
}
