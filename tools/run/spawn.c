// SPDX-License-Identifier: MIT
/* Starts a rank on its core, and ends whatever processes a job has left. */
#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/text.h"
#include "boot/machine.h"
#include "run/run.h"

static struct rlimit original_file_limit;
static int no_input;
/* When ranks are bound: only the CPUs that the caller was allowed. */
static hwloc_topology_t topology;

static int find_cores(void)
{
	hwloc_cpuset_t allowed = hwloc_bitmap_alloc();
	int status = 0;

	topology = shunt_machine_load();
	if (!allowed || !topology || hwloc_get_cpubind(topology, allowed, HWLOC_CPUBIND_THREAD) ||
	    hwloc_topology_restrict(topology, allowed, HWLOC_RESTRICT_FLAG_REMOVE_CPULESS)) {
		shunt_say("hwloc cannot find the cores: %m; try --no-bind");
		status = SHUNT_EXIT_LAUNCHER;
	}
	hwloc_bitmap_free(allowed);
	return status;
}

int shunt_spawn_prepare(const struct shunt_launch *launch)
{
	struct rlimit raised;

	/* The supervisor holds a socket for each rank. */
	getrlimit(RLIMIT_NOFILE, &original_file_limit);
	raised = (struct rlimit){ original_file_limit.rlim_max, original_file_limit.rlim_max };
	setrlimit(RLIMIT_NOFILE, &raised);
	/* Also fills any closed standard stream, whose number a socket would otherwise take. */
	do
		no_input = open("/dev/null", O_RDWR);
	while (no_input >= 0 && no_input <= STDERR_FILENO);
	if (no_input < 0 || fcntl(no_input, F_SETFD, FD_CLOEXEC)) {
		shunt_say("cannot open /dev/null: %m");
		return SHUNT_EXIT_LAUNCHER;
	}
	/* An outer launcher's, which would take precedence over ours. */
	unsetenv("PMIX_RANK");
	unsetenv("PMIX_NAMESPACE");
	unsetenv("PMI_PORT");
	return launch->bind ? find_cores() : 0;
}

void shunt_spawn_finish(void)
{
	if (topology)
		hwloc_topology_destroy(topology);
}

static int bind_to_core(int rank)
{
	int depth = hwloc_get_type_or_below_depth(topology, HWLOC_OBJ_CORE);
	unsigned int index = (unsigned int)rank % hwloc_get_nbobjs_by_depth(topology, depth);

	return hwloc_set_cpubind(topology, hwloc_get_obj_by_depth(topology, depth, index)->cpuset,
				 HWLOC_CPUBIND_THREAD);
}

static int export_number(const char *name, int value)
{
	char text[16];

	snprintf(text, sizeof(text), "%d", value);
	return setenv(name, text, 1);
}

static int cannot_run(const char *program, int cause)
{
	bool here = !access(program, F_OK);

	/* A directory in PATH that cannot be searched also gives EACCES. */
	if (!strchr(program, '/') && (cause == ENOENT || cause == EACCES)) {
		shunt_say("cannot run \"%s\": no such executable is in PATH%s%s", program,
			  here ? "; write ./" : "", here ? program : "");
		return SHUNT_EXIT_NOT_FOUND;
	}
	shunt_say("cannot run \"%s\": %s", program,
		  cause == ENOENT && here
			  ? "its interpreter is missing, or its #! line ends in CRLF"
			  : strerror(cause));
	return cause == ENOENT ? SHUNT_EXIT_NOT_FOUND : SHUNT_EXIT_CANNOT_RUN;
}

/* Returns only on failure, with an exit status. */
static int become_rank(const struct shunt_launch *launch, int rank, int socket, pid_t supervisor)
{
	if (prctl(PR_SET_PDEATHSIG, SIGKILL) || getppid() != supervisor)
		return SHUNT_EXIT_LAUNCHER;
	if (launch->bind && bind_to_core(rank)) {
		shunt_say("cannot bind rank %d to a core: %m; try --no-bind", rank);
		return SHUNT_EXIT_LAUNCHER;
	}
	/* The socket moves to a low number, which the restored limit and select() allow. */
	if ((rank && dup2(no_input, STDIN_FILENO) < 0) || dup2(socket, no_input) < 0 ||
	    export_number("PMI_FD", no_input) || export_number("PMI_RANK", rank) ||
	    export_number("PMI_SIZE", launch->ranks) ||
	    setrlimit(RLIMIT_NOFILE, &original_file_limit)) {
		shunt_say("cannot set up rank %d: %m", rank);
		return SHUNT_EXIT_LAUNCHER;
	}
	sigprocmask(SIG_SETMASK, &launch->original_mask, NULL);
	execvp(launch->program[0], launch->program);
	return cannot_run(launch->program[0], errno);
}

static int cannot_start(int rank)
{
	shunt_say("cannot start rank %d: %m%s", rank,
		  errno == EMFILE   ? "; raise the limit with ulimit -n"
		  : errno == EAGAIN ? "; raise the limit with ulimit -u"
				    : "");
	return SHUNT_EXIT_LAUNCHER;
}

/* Waits for the exec, so that a program that cannot run is reported once. */
static int fork_rank(const struct shunt_launch *launch, int rank, int socket, pid_t *pid)
{
	pid_t supervisor = getpid();
	int status = 0;
	int report[2];

	if (pipe2(report, O_CLOEXEC))
		return cannot_start(rank);
	*pid = fork();
	if (!*pid) {
		status = become_rank(launch, rank, socket, supervisor);
		_exit(write(report[1], &status, sizeof(status)) < 0 ? SHUNT_EXIT_LAUNCHER : status);
	}
	if (*pid < 0)
		status = cannot_start(rank);
	close(report[1]);
	if (read(report[0], &status, sizeof(status)) < 0)
		status = cannot_start(rank);
	close(report[0]);
	return status;
}

int shunt_spawn(const struct shunt_launch *launch, int rank, pid_t *pid, int *socket)
{
	int ends[2];
	int status;

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
		return cannot_start(rank);
	status = fork_rank(launch, rank, ends[1], pid);
	close(ends[1]);
	if (status)
		close(ends[0]);
	else
		*socket = ends[0];
	return status;
}

int shunt_signal_children(int signal)
{
	DIR *processes = opendir("/proc");
	int count = 0;

	if (!processes)
		return 0;
	for (struct dirent *entry; (entry = readdir(processes));) {
		siginfo_t info;
		int pid;

		/* Only a child can be waited for, and until it is reaped nobody else gets its id.
		 */
		if (shunt_parse_int(entry->d_name, 1, INT_MAX, &pid) &&
		    !waitid(P_PID, (id_t)pid, &info, WEXITED | WNOHANG | WNOWAIT))
			count += !kill(pid, signal);
	}
	closedir(processes);
	return count;
}

void shunt_kill_descendants(void)
{
	/* Each round's orphans are the next round's children. */
	for (int count; (count = shunt_signal_children(SIGKILL));)
		while (count--)
			wait(NULL);
}
