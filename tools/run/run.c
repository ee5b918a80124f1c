// SPDX-License-Identifier: MIT
/* `shunt run`: reads the options, starts the supervisor and relays signals to it. */
#include "run/run.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/text.h"

#define RANKS_MAX 4096
#define PROCEED (-1)

static const char usage[] =
	"Usage: shunt run -n N [--keep-going] [--no-bind] PROGRAM [ARGUMENT]...\n"
	"Starts N ranks of PROGRAM on this machine. Rank 0 gets the standard input.\n"
	"\n"
	"  -n, --ranks N   the number of ranks\n"
	"  --keep-going    let the other ranks go on when one fails\n"
	"  --no-bind       do not bind each rank to a core\n"
	"\n"
	"The exit status is that of the first rank to fail, or 128 plus the signal that killed it.\n";

static int parse(int argc, char **argv, struct shunt_launch *launch)
{
	static const struct option options[] = {
		{ "ranks", required_argument, NULL, 'n' }, { "np", required_argument, NULL, 'n' },
		{ "keep-going", no_argument, NULL, 'k' },  { "no-bind", no_argument, NULL, 'b' },
		{ "help", no_argument, NULL, 'h' },	   { NULL, 0, NULL, 0 },
	};

	for (int option; (option = shunt_next_option(argc, argv, "n:h", options)) != -1;) {
		switch (option) {
		case 'n':
			if (shunt_parse_int(optarg, 1, RANKS_MAX, &launch->ranks))
				break;
			shunt_say("the number of ranks must be from 1 to %d, not \"%s\"", RANKS_MAX,
				  optarg);
			return SHUNT_EXIT_USAGE;
		case 'k':
			launch->keep_going = true;
			break;
		case 'b':
			launch->bind = false;
			break;
		case 'h':
			fputs(usage, stdout);
			return EXIT_SUCCESS;
		default:
			return SHUNT_EXIT_USAGE;
		}
	}
	launch->program = argv + optind;
	if (launch->ranks && optind < argc)
		return PROCEED;
	shunt_say("give the number of ranks and then a program, as in: shunt run -n 2 ./program");
	return SHUNT_EXIT_USAGE;
}

static void take_signals(struct shunt_launch *launch)
{
	static const int handled[] = {
		SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2
	};
	sigset_t blocked;

	sigemptyset(&launch->handled);
	for (size_t i = 0; i < ARRAY_SIZE(handled); i++)
		sigaddset(&launch->handled, handled[i]);
	/* A closed standard error must not kill the supervisor as it reports. */
	blocked = launch->handled;
	sigaddset(&blocked, SIGPIPE);
	sigprocmask(SIG_BLOCK, &blocked, &launch->original_mask);
	/* If the caller ignored it, the kernel would discard the ranks' statuses. */
	signal(SIGCHLD, SIG_DFL);
}

/* A shell stops a loop or script at Ctrl-C only if the command dies of the signal. */
static void die_of_interrupt(void)
{
	sigset_t interrupt;

	sigemptyset(&interrupt);
	sigaddset(&interrupt, SIGINT);
	raise(SIGINT);
	sigprocmask(SIG_UNBLOCK, &interrupt, NULL);
}

static int relay(const struct shunt_launch *launch, pid_t supervisor)
{
	bool interrupted = false;
	int status;

	while (waitpid(supervisor, &status, WNOHANG) != supervisor) {
		siginfo_t info;
		int signal = sigwaitinfo(&launch->handled, &info);

		interrupted |= signal == SIGINT;
		if (signal > 0 && signal != SIGCHLD && !shunt_from_terminal(signal, info.si_code))
			kill(supervisor, signal);
	}
	if (WIFSIGNALED(status)) {
		shunt_kill_descendants();
		shunt_say("the job's supervisor was killed by signal %d (%s)", WTERMSIG(status),
			  strsignal(WTERMSIG(status)));
		return SHUNT_EXIT_LAUNCHER;
	}
	if (interrupted && WEXITSTATUS(status) == SHUNT_EXIT_SIGNAL + SIGINT)
		die_of_interrupt();
	return WEXITSTATUS(status);
}

int shunt_run_main(int argc, char **argv)
{
	struct shunt_launch launch = { .bind = true, .relay = getpid() };
	int status = parse(argc, argv, &launch);
	pid_t supervisor;

	if (status != PROCEED)
		return status;
	take_signals(&launch);
	prctl(PR_SET_CHILD_SUBREAPER, 1);
	supervisor = fork();
	if (supervisor < 0) {
		shunt_say("cannot start the job: %m");
		return SHUNT_EXIT_LAUNCHER;
	}
	return supervisor ? relay(&launch, supervisor) : shunt_supervise(&launch);
}
