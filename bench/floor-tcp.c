// SPDX-License-Identifier: MIT
/* The least that two ranks can do over TCP: one polled socket on loopback, with no header. */
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

#include "pair.h"

static int connection;

static void connect_ends(int ends[2])
{
	struct sockaddr_in address = { .sin_family = AF_INET,
				       .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	struct sockaddr *generic = (struct sockaddr *)&address;
	int listener = socket(AF_INET, SOCK_STREAM, 0);
	socklen_t len = sizeof(address);

	ends[0] = socket(AF_INET, SOCK_STREAM, 0);
	if (listener < 0 || ends[0] < 0 || bind(listener, generic, len) || listen(listener, 1) ||
	    getsockname(listener, generic, &len) || connect(ends[0], generic, len))
		bench_die("cannot connect over loopback: %m");
	ends[1] = accept(listener, NULL, NULL);
	if (ends[1] < 0)
		bench_die("accept: %m");
	close(listener);
}

static void start(struct bench_job *job)
{
	const int on = 1;
	int ends[2];

	connect_ends(ends);
	shunt_pair_start(job);
	connection = ends[job->rank];
	close(ends[!job->rank]);
	if (setsockopt(connection, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on)))
		bench_die("TCP_NODELAY: %m");
	snprintf(job->library, sizeof(job->library), "Bare sockets");
}

static size_t bytes_moved(ssize_t result)
{
	if (result == 0 || (result < 0 && errno != EAGAIN))
		bench_die("lost the other rank");
	return (size_t)MAX(result, 0);
}

static void send_all(const void *buf, size_t len, int peer)
{
	if (!len)
		bench_die("a socket cannot carry 0 bytes");
	for (size_t done = 0; done < len;)
		done += bytes_moved(send(connection, (const char *)buf + done, len - done,
					 MSG_DONTWAIT | MSG_NOSIGNAL));
}

static void recv_all(void *buf, size_t len, int peer)
{
	for (size_t done = 0; done < len;)
		done += bytes_moved(recv(connection, (char *)buf + done, len - done, MSG_DONTWAIT));
}

int main(int argc, char **argv)
{
	static const struct bench_backend sockets = {
		.operations = BENCH_BIT(BENCH_LATENCY),
		.start = start,
		.stop = shunt_pair_stop,
		.maximum = shunt_pair_maximum,
		.send = send_all,
		.recv = recv_all,
	};

	return shunt_bench_run(&sockets, argc, argv);
}
