// SPDX-License-Identifier: MIT
/* Serves PMI-1 to the ranks: a store of keys and values, and a barrier. */
#include <limits.h>
#include <search.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/text.h"
#include "boot/pmi_line.h"
#include "run/run.h"

struct client {
	int socket;
	bool in_barrier;
	/* The start of a line whose end has yet to come. */
	size_t len;
	char input[SHUNT_PMI_LINE_MAX - 1];
};

struct shunt_server {
	/* A tsearch() tree of strings, each a key with its value behind the terminator. */
	void *store;
	int in_barrier;
	/* The first rank to close its connection, and the first given up; or -1. */
	int closed;
	int given_up;
	int ranks;
	struct client clients[];
};

static int compare(const void *left, const void *right)
{
	return strcmp(left, right);
}

static bool store(struct shunt_server *server, const char *key, const char *value)
{
	char **node;
	char *pair;

	if (asprintf(&pair, "%s%c%s", key, '\0', value) < 0)
		return false;
	node = tsearch(pair, &server->store, compare);
	if (!node) {
		free(pair);
		return false;
	}
	if (*node != pair)
		free(*node);
	*node = pair;
	return true;
}

struct shunt_server *shunt_server_create(int ranks)
{
	struct shunt_server *server;
	char mapping[32];

	server = calloc(1, sizeof(*server) + (size_t)ranks * sizeof(server->clients[0]));
	if (!server)
		return NULL;
	server->closed = -1;
	server->given_up = -1;
	server->ranks = ranks;
	for (int rank = 0; rank < ranks; rank++)
		server->clients[rank].socket = -1;
	/* Tells MPICH that one node holds all the ranks. */
	snprintf(mapping, sizeof(mapping), "(vector,(0,1,%d))", ranks);
	if (store(server, "PMI_process_mapping", mapping))
		return server;
	free(server);
	return NULL;
}

void shunt_server_attach(struct shunt_server *server, int rank, int socket)
{
	server->clients[rank].socket = socket;
}

static void hang_up(struct shunt_server *server, struct client *client)
{
	if (client->socket < 0)
		return;
	close(client->socket);
	client->socket = -1;
	if (server->closed < 0)
		server->closed = (int)(client - server->clients);
}

void shunt_server_destroy(struct shunt_server *server)
{
	if (!server)
		return;
	for (int rank = 0; rank < server->ranks; rank++)
		hang_up(server, &server->clients[rank]);
	tdestroy(server->store, free);
	free(server);
}

/* A client waits for each reply, so one that has let its socket fill up is broken. */
printf_like(3, 4) static void reply(struct shunt_server *server, struct client *client,
				    const char *format, ...)
{
	char text[SHUNT_PMI_LINE_MAX];
	va_list args;
	int len;

	va_start(args, format);
	len = vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	if (send(client->socket, text, (size_t)len, MSG_DONTWAIT | MSG_NOSIGNAL) != len)
		hang_up(server, client);
}

static void settle_barrier(struct shunt_server *server)
{
	if (server->in_barrier < (server->given_up < 0 ? server->ranks : 1))
		return;
	for (struct client *client = server->clients; server->in_barrier; client++) {
		if (!client->in_barrier)
			continue;
		client->in_barrier = false;
		server->in_barrier--;
		if (server->given_up < 0)
			reply(server, client, "cmd=barrier_out rc=0\n");
		else
			reply(server, client,
			      "cmd=barrier_out rc=-1 msg=rank_%d_has_left_the_job\n",
			      server->given_up);
	}
}

void shunt_server_give_up(struct shunt_server *server, int rank)
{
	if (server->given_up < 0)
		server->given_up = rank;
	settle_barrier(server);
}

int shunt_server_blocker(const struct shunt_server *server)
{
	return server->in_barrier ? server->closed : -1;
}

static void put(struct shunt_server *server, struct client *client, const char *key,
		const char *value)
{
	if (!key[0] || strlen(key) >= SHUNT_PMI_KEY_MAX || strlen(value) >= SHUNT_PMI_VALUE_MAX)
		reply(server, client, "cmd=put_result rc=-1 msg=bad_length_of_key_or_value\n");
	else if (!store(server, key, value))
		reply(server, client, "cmd=put_result rc=-1 msg=out_of_memory\n");
	else
		reply(server, client, "cmd=put_result rc=0 msg=success\n");
}

static void get(struct shunt_server *server, struct client *client, const char *key)
{
	char **node = tfind(key, &server->store, compare);

	if (node)
		reply(server, client, "cmd=get_result rc=0 msg=success value=%s\n",
		      *node + strlen(key) + 1);
	else
		reply(server, client, "cmd=get_result rc=-1 msg=key_not_found value=unknown\n");
}

static int answer(struct shunt_server *server, struct client *client,
		  const struct shunt_pmi_line *line)
{
	const char *command = shunt_pmi_field(line, "cmd");
	int code = EXIT_FAILURE;

	if (!strcmp(command, "get")) {
		get(server, client, shunt_pmi_field(line, "key"));
	} else if (!strcmp(command, "put")) {
		put(server, client, shunt_pmi_field(line, "key"), shunt_pmi_field(line, "value"));
	} else if (!strcmp(command, "barrier_in")) {
		server->in_barrier += !client->in_barrier;
		client->in_barrier = true;
		settle_barrier(server);
	} else if (!strcmp(command, "init")) {
		reply(server, client,
		      "cmd=response_to_init rc=%d pmi_version=1 pmi_subversion=1 " SHUNT_PMI_FAILS_BARRIERS
		      "=1\n",
		      strcmp(shunt_pmi_field(line, "pmi_version"), "1") ? -1 : 0);
	} else if (!strcmp(command, "get_maxes")) {
		reply(server, client, "cmd=maxes rc=0 kvsname_max=%d keylen_max=%d vallen_max=%d\n",
		      SHUNT_PMI_NAME_MAX, SHUNT_PMI_KEY_MAX, SHUNT_PMI_VALUE_MAX);
	} else if (!strcmp(command, "get_my_kvsname")) {
		reply(server, client, "cmd=my_kvsname rc=0 kvsname=shunt_%d\n", getpid());
	} else if (!strcmp(command, "get_appnum")) {
		reply(server, client, "cmd=appnum rc=0 appnum=0\n");
	} else if (!strcmp(command, "get_universe_size")) {
		reply(server, client, "cmd=universe_size rc=0 size=%d\n", server->ranks);
	} else if (!strcmp(command, "finalize")) {
		/* The connection stays, so that a script can run one program after another. */
		reply(server, client, "cmd=finalize_ack rc=0\n");
	} else if (!strcmp(command, "abort")) {
		shunt_parse_int(shunt_pmi_field(line, "exitcode"), 1, UCHAR_MAX, &code);
		return code;
	} else {
		reply(server, client, "cmd=error rc=-1 msg=unsupported_command\n");
	}
	return -1;
}

int shunt_server_serve(struct shunt_server *server, int rank)
{
	struct client *client = &server->clients[rank];
	int code = -1;
	ssize_t got;

	got = recv(client->socket, client->input + client->len, sizeof(client->input) - client->len,
		   MSG_DONTWAIT);
	if (got > 0)
		client->len += (size_t)got;
	for (char *end; code < 0 && (end = memchr(client->input, '\n', client->len));) {
		size_t len = (size_t)(end - client->input);
		struct shunt_pmi_line line;

		memcpy(line.text, client->input, len);
		line.text[len] = '\0';
		client->len -= len + 1;
		memmove(client->input, end + 1, client->len);
		shunt_pmi_split(&line);
		code = answer(server, client, &line);
	}
	if (!got || (got < 0 && errno != EAGAIN) || client->len == sizeof(client->input))
		hang_up(server, client);
	return code;
}
