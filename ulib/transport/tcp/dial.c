// SPDX-License-Identifier: MIT
/*
 * Connects one rail to one of a peer's, and judges what a failure means. Once a
 * kernel has accepted the call there is no deadline: its rank may be paused.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>

#include "base/error.h"
#include "transport/tcp/tcp.h"

/*
 * The kernel repeats a SYN after a second, and later ever more seldom. So an unanswered call
 * is made anew, and a rail that returns meets a SYN within a second.
 */
#define CALL_TIME (1500 * MILLISECOND)
#define SILENT_CALLS_MAX 4
/* By then two SYNs have gone unanswered. */
#define LOST_TIME (1200 * MILLISECOND)
/* A dying rank hangs up once or twice, and one short of descriptors may soon have some. */
#define HANG_UPS_MAX 8
#define HANG_UP_PAUSE (40 * MILLISECOND)

struct tcp_dial {
	/* Without a descriptor between calls. */
	struct tcp_greeter greeter;
	struct tcp_link *link;
	struct list entry;
	struct ip_card card;
	struct ip_route route;
	/* When the latest call began, and when a tick is to look at the dial. */
	uint64_t called_at;
	uint64_t due_at;
	/* Calls in a row that nobody answered, and on which the listener hung up. */
	unsigned int silent_calls;
	unsigned int hang_ups;
	/* Why it has failed for good, as a positive errno; or 0. */
	int error;
};

void shunt_tcp_end_dial(struct tcp_link *link)
{
	shunt_tcp_hang_up(link->engine, &link->dial->greeter.watch);
	list_remove(&link->dial->entry);
	free(link->dial);
	link->dial = NULL;
}

static void give_up(struct tcp_dial *dial, enum shunt_break verdict, const char *why)
{
	struct tcp_link *link = dial->link;

	shunt_tcp_end_dial(link);
	link->engine->host->ops->broken(&link->path, verdict, why);
}

static const char *explain(const struct tcp_dial *dial)
{
	switch (dial->error) {
	case ECONNREFUSED:
		return dial->card.may_refuse ? "Connection refused; " IP_SHARED_SUBNET
					     : "Connection refused";
	case ETIMEDOUT:
		return "no answer";
	case EACCES:
		return "a firewall or a route rejects the call";
	case EPROTO:
		return "somebody else answers";
	case EPROTONOSUPPORT:
		return "another version of Shunt answers";
	case EADDRNOTAVAIL:
		return "this host has that address too, or has no port left to call from";
	case EXDEV:
		return "the route leads through another device";
	case EREMOTE:
		return "the route back leads through another device";
	case EMFILE:
		return "too many open files; raise the limit with ulimit -n";
	case EUSERS:
		return "it has too many open files; raise the limit there with ulimit -n";
	default:
		return strerror(dial->error);
	}
}

/* Whether the peer is not listening there. The core knows if the address ever led to it. */
static bool shows_death(const struct tcp_dial *dial)
{
	if (dial->error == ECONNREFUSED)
		return !dial->card.may_refuse;
	return dial->error == EPROTO || dial->error == EPROTONOSUPPORT;
}

static void report(struct tcp_dial *dial)
{
	char text[INET6_ADDRSTRLEN];
	char why[SHUNT_ERROR_MAX];

	snprintf(why, sizeof(why), "no connection to tcp port %u at %s: %s", dial->card.port,
		 shunt_ip_text(&dial->route.target, text), explain(dial));
	give_up(dial, shows_death(dial) ? SHUNT_BREAK_DEAD : SHUNT_BREAK_UNREACHABLE, why);
}

static void look_at(struct tcp_dial *dial, uint64_t when)
{
	struct shunt_host *host = dial->link->engine->host;

	dial->due_at = when;
	host->ops->tick_by(host, when);
}

/* A tick reports the error, or calls again. */
static void end_call(struct tcp_dial *dial, int error)
{
	struct tcp_engine *tcp = dial->link->engine;
	bool hung_up = error == ECONNRESET || error == EPIPE || error == EUSERS;

	shunt_tcp_hang_up(tcp, &dial->greeter.watch);
	dial->hang_ups = hung_up ? dial->hang_ups + 1 : 0;
	if (error != EAGAIN && (!hung_up || dial->hang_ups == HANG_UPS_MAX))
		dial->error = error;
	look_at(dial, tcp->host->ops->now(tcp->host) + (dial->error ? 0 : HANG_UP_PAUSE));
}

static void await_welcome(struct tcp_dial *dial)
{
	struct tcp_link *link = dial->link;
	int error = shunt_tcp_hear(&dial->greeter);

	if (error == -EAGAIN)
		return;
	if (error || !shunt_tcp_proves(&dial->greeter, TCP_WELCOME)) {
		give_up(dial, SHUNT_BREAK_RETRY, "the peer declined the connection");
		return;
	}
	shunt_tcp_adopt(link, &dial->greeter, &dial->route);
	shunt_tcp_end_dial(link);
	link->engine->host->ops->ready(&link->path);
}

/* What the answer to a HELLO means: 0 if the peer has proved itself, else a positive errno. */
static int read_answer(struct tcp_greeter *greeter)
{
	switch (greeter->heard.kind) {
	case TCP_AGAIN:
		return EAGAIN;
	case TCP_FULL:
		return EUSERS;
	case TCP_ASTRAY:
		return EREMOTE;
	default:
		memcpy(greeter->said.listener_nonce, greeter->heard.listener_nonce, TCP_NONCE_LEN);
		return shunt_tcp_proves(greeter, TCP_CHALLENGE) ? 0 : EPROTO;
	}
}

static void await_challenge(struct tcp_dial *dial)
{
	int error = -shunt_tcp_hear(&dial->greeter);

	if (error == EAGAIN)
		return;
	error = error ?: read_answer(&dial->greeter);
	if (error)
		end_call(dial, error);
	else if (shunt_tcp_say(&dial->greeter, TCP_CONFIRM))
		give_up(dial, SHUNT_BREAK_RETRY, "the peer hung up");
}

/* A host refuses with a reset. An ICMP message, which the kernel queues, is a firewall's. */
static bool was_rejected(int fd)
{
	struct msghdr message = { 0 };

	return recvmsg(fd, &message, MSG_ERRQUEUE) >= 0;
}

/* If the connection has failed, sending says why. */
static void say_hello(struct tcp_dial *dial)
{
	struct shunt_host *host = dial->link->engine->host;
	int error = shunt_tcp_say(&dial->greeter, TCP_HELLO)
			    ?: host->ops->watch(host, &dial->greeter.watch, EPOLLIN);

	dial->silent_calls = 0;
	dial->due_at = UINT64_MAX;
	if (error == -ECONNREFUSED && was_rejected(dial->greeter.watch.fd))
		error = -EACCES;
	if (error)
		end_call(dial, -error);
}

static void call_ready(struct shunt_watch *watch, uint32_t events)
{
	struct tcp_dial *dial = container_of(watch, struct tcp_dial, greeter.watch);

	if (dial->greeter.said.kind == TCP_CONFIRM)
		await_welcome(dial);
	else if (dial->greeter.said.kind == TCP_HELLO)
		await_challenge(dial);
	else
		say_hello(dial);
}

static int start_call(struct tcp_dial *dial)
{
	static const int on = 1;
	const struct ip_device *device = tcp_rail_of(dial->link->path.rail)->device;
	struct tcp_engine *tcp = dial->link->engine;
	int way = shunt_ip_route(&tcp->devices, device, &dial->card, &dial->route);
	int fd = way < 0 ? way : shunt_tcp_socket(tcp, &dial->route.target);
	union ip_endpoint source, target;
	socklen_t len;

	if (fd < 0)
		return fd;
	dial->greeter = (struct tcp_greeter){
		.watch = { .fd = fd, .ready = call_ready },
		.engine = tcp,
		.said = { .caller = tcp->host->rank,
			  .listener = dial->link->path.rank,
			  .epoch = dial->link->path.epoch },
	};
	if (way == IP_WAY_BOUND && shunt_ip_bind(fd, device))
		return -EXDEV;
	shunt_ip_endpoint(&source, &dial->route.source, 0);
	len = shunt_ip_endpoint(&target, &dial->route.target, dial->card.port);
	/* A port chosen at bind could serve no second peer, and a large job would run out. */
	if (setsockopt(fd, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, &on, sizeof(on)) ||
	    bind(fd, &source.any, len) || (connect(fd, &target.any, len) && errno != EINPROGRESS))
		return -errno;
	return tcp->host->ops->watch(tcp->host, &dial->greeter.watch, EPOLLOUT);
}

static void call(struct tcp_dial *dial, uint64_t now)
{
	int error = start_call(dial);

	dial->called_at = now;
	if (error)
		end_call(dial, -error);
	else
		look_at(dial, now + CALL_TIME);
}

enum shunt_contact shunt_tcp_dial_contact(const struct tcp_dial *dial)
{
	struct tcp_info info = shunt_tcp_info(dial->greeter.watch.fd);
	struct shunt_host *host = dial->link->engine->host;

	if (info.tcpi_state == TCP_SYN_SENT &&
	    (dial->silent_calls || host->ops->now(host) - dial->called_at >= LOST_TIME))
		return SHUNT_CONTACT_LOST;
	return shunt_tcp_judge_contact(&info);
}

static void tick_dial(struct tcp_dial *dial, uint64_t now)
{
	struct shunt_watch *watch = &dial->greeter.watch;

	dial->due_at = UINT64_MAX;
	if (watch->fd >= 0) {
		/* The watch has yet to see the answer. */
		if (shunt_tcp_info(watch->fd).tcpi_state != TCP_SYN_SENT)
			return;
		shunt_tcp_hang_up(dial->link->engine, watch);
		if (++dial->silent_calls == SILENT_CALLS_MAX)
			dial->error = ETIMEDOUT;
	}
	if (dial->error)
		report(dial);
	else
		call(dial, now);
}

uint64_t shunt_tcp_tick_dials(struct tcp_engine *tcp, uint64_t now)
{
	uint64_t next = UINT64_MAX;
	struct list due;

	/* Set apart first, as an upcall may start or end any dial. */
	list_init(&due);
	list_for_each(dial, &tcp->dials, struct tcp_dial, entry) {
		if (dial->due_at <= now) {
			list_remove(&dial->entry);
			list_append(&due, &dial->entry);
		}
	}
	while (!list_empty(&due)) {
		struct tcp_dial *dial = list_first(&due, struct tcp_dial, entry);

		list_remove(&dial->entry);
		list_append(&tcp->dials, &dial->entry);
		tick_dial(dial, now);
	}
	list_for_each(dial, &tcp->dials, struct tcp_dial, entry)
		next = MIN(next, dial->due_at);
	return next;
}

int shunt_tcp_connect(struct shunt_rail *rail, int rank, uint32_t epoch, const void *address,
		      size_t len, struct shunt_path **path)
{
	struct tcp_engine *tcp = tcp_rail_of(rail)->engine;
	struct tcp_link *link;
	struct tcp_dial *dial;
	struct ip_card card;

	if (!shunt_ip_card_unpack(&card, address, len))
		return shunt_fail(-EPROTO, "rank %d has a malformed tcp address", rank);
	dial = malloc(sizeof(*dial));
	link = dial ? shunt_tcp_new_link(tcp_rail_of(rail), rank, epoch) : NULL;
	if (!link) {
		free(dial);
		return shunt_fail_memory();
	}
	/* A call inside a host always arrives through the right device. */
	card.may_refuse &= card.host != tcp->host->id;
	*dial = (struct tcp_dial){ .greeter.watch.fd = -1, .link = link, .card = card };
	link->dial = dial;
	list_append(&tcp->dials, &dial->entry);
	call(dial, tcp->host->ops->now(tcp->host));
	*path = &link->path;
	return 0;
}
