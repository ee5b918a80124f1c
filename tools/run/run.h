/* SPDX-License-Identifier: MIT */
/*
 * The parts of `shunt run`. The process that the user starts only relays signals to its
 * child, the supervisor, which is the parent of the ranks. Either can be killed, and the
 * other then removes every process of the job.
 */
#ifndef SHUNT_TOOLS_RUN_H
#define SHUNT_TOOLS_RUN_H

#include <signal.h>

#include "command.h"

/* As env(1) and the shells have them. */
#define SHUNT_EXIT_LAUNCHER 125
#define SHUNT_EXIT_CANNOT_RUN 126
#define SHUNT_EXIT_NOT_FOUND 127
#define SHUNT_EXIT_SIGNAL 128

struct shunt_launch {
	int ranks;
	bool keep_going;
	bool bind;
	char **program;
	/* The signals that both processes block and wait for, and the mask that ranks get back. */
	sigset_t handled;
	sigset_t original_mask;
	pid_t relay;
};

/* Whether a signal came from the terminal, which gives it to the ranks as well. */
static inline bool shunt_from_terminal(int signal, int code)
{
	return code == SI_KERNEL && (signal == SIGINT || signal == SIGQUIT);
}

/* supervise.c: runs the job, and returns its exit status. */
int shunt_supervise(const struct shunt_launch *launch);

/* spawn.c. Those that return a number give 0, or say what failed and give an exit status. */

/* Once, before the first rank. */
int shunt_spawn_prepare(const struct shunt_launch *launch);
/* `socket` is the supervisor's end of the rank's PMI connection. */
int shunt_spawn(const struct shunt_launch *launch, int rank, pid_t *pid, int *socket);
void shunt_spawn_finish(void);
/* Signals this process's children, adopted ones included, and returns how many there are. */
int shunt_signal_children(int signal);
/* Kills and reaps every descendant of a subreaper. */
void shunt_kill_descendants(void);

/* server.c: PMI-1. */

struct shunt_server;

struct shunt_server *shunt_server_create(int ranks);
void shunt_server_destroy(struct shunt_server *server);
/* The server owns `socket` from here on, and closes it when the rank does. */
void shunt_server_attach(struct shunt_server *server, int rank, int socket);
/* Answers what the rank has sent. Returns -1, or the exit status with which it aborts the job. */
int shunt_server_serve(struct shunt_server *server, int rank);
/* Fails the barrier under way, and every later one. */
void shunt_server_give_up(struct shunt_server *server, int rank);
/* A rank that holds up a barrier, has closed its connection and has not been given up; or -1. */
int shunt_server_blocker(const struct shunt_server *server);

#endif
