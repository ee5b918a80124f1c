// SPDX-License-Identifier: MIT
/* Requests and replies on a socket to a PMI-1 server. */
#include "boot/pmi_link.h"

#include <linux/sockios.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/error.h"

/* How soon the thread in a barrier notices that another has read its reply. */
#define RECHECK_MS 100
#define ABORT_DELAY_MS 100

static bool wait_for(int fd, short events, int timeout_ms)
{
	struct pollfd watch = { .fd = fd, .events = events };

	return poll(&watch, 1, timeout_ms) > 0;
}

static int send_line(int fd, const char *text)
{
	while (*text) {
		ssize_t sent = send(fd, text, strlen(text), MSG_NOSIGNAL);

		if (sent >= 0)
			text += sent;
		else if (errno == EAGAIN || errno == EINTR)
			wait_for(fd, POLLOUT, -1);
		else
			return shunt_fail_errno("cannot write to the launcher");
	}
	return 0;
}

/* Takes nothing beyond the line, so that poll() tells whether there is another. */
static int receive_line(int fd, struct shunt_pmi_line *line)
{
	char *text = line->text;
	size_t len = 0;

	while (!len || text[len - 1] != '\n') {
		size_t room = SHUNT_PMI_LINE_MAX - 1 - len;
		ssize_t got;

		if (!room)
			return shunt_fail(-EPROTO, "the launcher sent a line of over %zu bytes",
					  len);
		got = recv(fd, text + len, room, MSG_PEEK);
		if (got > 0) {
			const char *end = memchr(text + len, '\n', (size_t)got);

			got = recv(fd, text + len, (size_t)(end ? end + 1 - (text + len) : got), 0);
		}
		if (got > 0)
			len += (size_t)got;
		else if (!got)
			return shunt_fail(-ECONNRESET, "the launcher has closed its connection");
		else if (errno == EAGAIN || errno == EINTR)
			wait_for(fd, POLLIN, -1);
		else
			return shunt_fail_errno("cannot read from the launcher");
	}
	text[len] = '\0';
	shunt_pmi_split(line);
	return 0;
}

static int check(const struct shunt_pmi_line *reply, const char *expected)
{
	const char *command = shunt_pmi_field(reply, "cmd");
	const char *code = shunt_pmi_field(reply, "rc");
	char message[SHUNT_ERROR_MAX];

	if (strcmp(command, expected) != 0)
		return shunt_fail(-EPROTO, "the launcher sent \"%.60s\" in place of cmd=%s",
				  reply->text, expected);
	/* MPICH's server leaves the code out of replies that cannot fail. */
	if (!code[0] || !strcmp(code, "0"))
		return 0;
	snprintf(message, sizeof(message), "%s", shunt_pmi_field(reply, "msg"));
	for (char *at = message; (at = strchr(at, '_'));)
		*at = ' ';
	return shunt_fail(-ECONNABORTED, "the launcher refuses: %s", message[0] ? message : code);
}

/* Slurm takes whatever one read gives as one command, so two must never wait together. */
static void let_server_read(int fd)
{
	int unread;

	while (!ioctl(fd, SIOCOUTQ, &unread) && unread > 0)
		usleep(100);
}

int shunt_pmi_call(struct shunt_pmi_link *link, const char *expected, struct shunt_pmi_line *reply,
		   const char *format, ...)
{
	va_list args;
	int err;

	va_start(args, format);
	vsnprintf(reply->text, sizeof(reply->text), format, args);
	va_end(args);
	if (link->in_barrier)
		let_server_read(link->fd);
	err = send_line(link->fd, reply->text);
	if (!err)
		err = receive_line(link->fd, reply);
	if (!err && link->in_barrier && !strcmp(shunt_pmi_field(reply, "cmd"), "barrier_out")) {
		link->barrier_out = *reply;
		link->in_barrier = false;
		err = receive_line(link->fd, reply);
	}
	return err ? err : check(reply, expected);
}

int shunt_pmi_barrier(struct shunt_pmi_link *link)
{
	int err = send_line(link->fd, "cmd=barrier_in\n");

	link->in_barrier = !err;
	while (link->in_barrier) {
		pthread_mutex_unlock(&link->lock);
		wait_for(link->fd, POLLIN, RECHECK_MS);
		pthread_mutex_lock(&link->lock);
		if (link->in_barrier && wait_for(link->fd, POLLIN, 0)) {
			err = receive_line(link->fd, &link->barrier_out);
			link->in_barrier = false;
		}
	}
	return err ? err : check(&link->barrier_out, "barrier_out");
}

void shunt_pmi_abort(struct shunt_pmi_link *link)
{
	/* mpiexec drops output that it has yet to forward, and the cause is in that. */
	usleep(ABORT_DELAY_MS * 1000);
	send_line(link->fd, "cmd=abort exitcode=1\n");
}
