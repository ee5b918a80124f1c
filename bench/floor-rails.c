// SPDX-License-Identifier: MIT
/*
 * The least that test hosts can do over several rails: a polled socket to each
 * host on each, with no header. Every message is split by the rates in
 * FLOOR_RATES. Rank N runs on host N of tests/net/hosts.
 */
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "backend.h"

#define RANKS_MAX 16
#define RAILS_MAX 8
#define PORT 7000
#define CONNECT_TRIES 10000

struct part {
	int fd;
	bool out;
	char *at;
	size_t left;
};

static int rank, ranks, rails;
static size_t rates[RAILS_MAX], rate_sum;
static int sockets[RANKS_MAX][RAILS_MAX];
static struct part parts[2 * RANKS_MAX * RAILS_MAX];
static size_t part_count;

static char *variable(const char *name)
{
	char *text = getenv(name);

	if (!text)
		bench_die("%s is not set; bench/rails runs this program", name);
	return text;
}

static struct sockaddr_in address_of(int host, int rail)
{
	return (struct sockaddr_in){ .sin_family = AF_INET,
				     .sin_port = htons(PORT),
				     .sin_addr.s_addr =
					     htonl(10U << 24 | (rail + 1) << 8 | (host + 1)) };
}

static void dial(int peer, int rail)
{
	struct sockaddr_in address = address_of(peer, rail);

	sockets[peer][rail] = socket(AF_INET, SOCK_STREAM, 0);
	for (int tries = 0;
	     connect(sockets[peer][rail], (struct sockaddr *)&address, sizeof(address)); tries++) {
		if (tries == CONNECT_TRIES)
			bench_die("cannot connect to host%d: %m", peer);
		usleep(1000);
	}
}

/* The caller's address tells its host and rail. */
static void answer(int listener)
{
	struct sockaddr_in address = { 0 };
	socklen_t len = sizeof(address);
	int fd = accept(listener, (struct sockaddr *)&address, &len);
	uint32_t ip = ntohl(address.sin_addr.s_addr);
	uint8_t peer = ip - 1, rail = (ip >> 8) - 1;

	if (fd < 0 || peer >= ranks || rail >= rails)
		bench_die("no rank has connected: %m");
	sockets[peer][rail] = fd;
}

static void connect_all(void)
{
	const struct sockaddr_in any = { .sin_family = AF_INET, .sin_port = htons(PORT) };
	int listener = socket(AF_INET, SOCK_STREAM, 0), on = 1;

	if (listener < 0 || setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) ||
	    bind(listener, (const struct sockaddr *)&any, sizeof(any)) ||
	    listen(listener, SOMAXCONN))
		bench_die("cannot listen: %m");
	for (int i = 0; i < rank * rails; i++)
		dial(i / rails, i % rails);
	for (int i = (rank + 1) * rails; i < ranks * rails; i++)
		answer(listener);
	close(listener);
	for (int i = 0; i < ranks * rails; i++)
		if (i / rails != rank && setsockopt(sockets[i / rails][i % rails], IPPROTO_TCP,
						    TCP_NODELAY, &on, sizeof(on)))
			bench_die("TCP_NODELAY: %m");
}

static void start(struct bench_job *job)
{
	job->rank = rank = (int)strtol(variable("PMI_RANK"), NULL, 10);
	job->ranks = ranks = (int)strtol(variable("PMI_SIZE"), NULL, 10);
	for (char *text = variable("FLOOR_RATES"); *text && rails < RAILS_MAX; rails++) {
		rates[rails] = strtoul(text, &text, 10);
		rate_sum += rates[rails];
	}
	if (ranks > RANKS_MAX || !rate_sum)
		bench_die("at most %d ranks, and at least one rate", RANKS_MAX);
	connect_all();
	snprintf(job->library, sizeof(job->library), "Bare sockets");
}

static void add_message(const void *buf, size_t len, int peer, bool out)
{
	for (size_t rail = 0, rate = 0, from = 0, to; from < len; rail++, from = to) {
		rate += rates[rail];
		to = len * rate / rate_sum;
		parts[part_count++] =
			(struct part){ sockets[peer][rail], out, (char *)buf + from, to - from };
	}
}

/* Returns whether any of it is left. */
static bool advance(struct part *part)
{
	ssize_t moved;

	if (!part->left)
		return false;
	moved = part->out ? send(part->fd, part->at, part->left, MSG_DONTWAIT | MSG_NOSIGNAL)
			  : recv(part->fd, part->at, part->left, MSG_DONTWAIT);
	if (moved > 0) {
		part->at += moved;
		part->left -= moved;
	} else if (!moved || errno != EAGAIN) {
		bench_die("lost another rank");
	}
	return part->left;
}

static void move_all(void)
{
	for (bool busy = true; busy;) {
		busy = false;
		for (size_t i = 0; i < part_count; i++)
			busy |= advance(&parts[i]);
		if (busy && ranks > 2)
			sched_yield();
	}
	part_count = 0;
}

static void exchange(const char *src, size_t src_stride, char *dst, size_t len)
{
	for (int step = 1; step < ranks; step++) {
		int to = (rank + step) % ranks;

		add_message(src + to * src_stride, len, to, true);
	}
	for (int step = 1; step < ranks; step++) {
		int from = (rank + ranks - step) % ranks;

		add_message(dst + from * len, len, from, false);
	}
	memcpy(dst + rank * len, src + rank * src_stride, len);
	move_all();
}

static int64_t maximum(int64_t value)
{
	int64_t all[RANKS_MAX];

	exchange((char *)&value, 0, (char *)all, sizeof(value));
	for (int peer = 0; peer < ranks; peer++)
		value = MAX(value, all[peer]);
	return value;
}

static void stop(void)
{
	maximum(0);
}

static void send_one(const void *buf, size_t len, int peer)
{
	add_message(buf, len, peer, true);
	move_all();
}

static void recv_one(void *buf, size_t len, int peer)
{
	add_message(buf, len, peer, false);
	move_all();
}

static void send_stream(const struct bench_stream *stream)
{
	for (size_t i = 0; i < stream->count; i++)
		send_one(stream->buf + i * stream->stride, stream->len, stream->peer);
}

static void recv_stream(const struct bench_stream *stream)
{
	for (size_t i = 0; i < stream->count; i++)
		recv_one(stream->buf + i * stream->stride, stream->len, stream->peer);
}

static void collective(const struct shunt_collective *call)
{
	if (call->kind == SHUNT_ALLTOALL) {
		exchange(call->src, call->count, call->dst, call->count);
	} else if (rank) {
		send_one(call->src, call->count, 0);
	} else {
		for (int peer = 1; peer < ranks; peer++)
			add_message((char *)call->dst + peer * call->count, call->count, peer,
				    false);
		memcpy(call->dst, call->src, call->count);
		move_all();
	}
}

int main(int argc, char **argv)
{
	static const struct bench_backend striped = {
		.operations = BENCH_MESSAGES | BENCH_BIT(SHUNT_GATHER) | BENCH_BIT(SHUNT_ALLTOALL),
		.start = start,
		.stop = stop,
		.maximum = maximum,
		.collective = collective,
		.send = send_one,
		.recv = recv_one,
		.send_stream = send_stream,
		.recv_stream = recv_stream,
	};

	return shunt_bench_run(&striped, argc, argv);
}
