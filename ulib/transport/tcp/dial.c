// SPDX-License-Identifier: MIT
/*
 * Connects to a peer by racing its addresses, and judges what a failure means.
 * No attempt has a deadline of its own: a paused peer's kernel accepts the
 * connection, and its silence proves nothing.
 */
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>

#include "base/error.h"
#include "base/text.h"
#include "transport/tcp/tcp.h"

/* The head start of an attempt; and of one that a kernel has accepted, which is likely to win. */
#define STAGGER (40 * MILLISECOND)
#define PATIENCE (400 * MILLISECOND)
/* A dying rank hangs up once or twice, and one short of descriptors may soon have some. */
#define HANG_UPS_MAX 8

struct attempt {
	/* Without a descriptor before it starts, and after it has ended. */
	struct tcp_greeter greeter;
	struct tcp_dial *dial;
	struct tcp_route route;
	unsigned int hang_ups;
	/* Why it has ended for good, as a positive errno; or 0. */
	int error;
};

struct tcp_dial {
	struct tcp_link *link;
	struct tcp_rail *rail;
	struct list entry;
	uint16_t port;
	/* When the next attempt may start, and where the search for one resumes. */
	uint64_t start_at;
	size_t cursor;
	size_t count;
	struct attempt attempts[];
};

void shunt_tcp_end_dial(struct tcp_link *link)
{
	struct tcp_dial *dial = link->dial;

	for (size_t i = 0; i < dial->count; i++)
		shunt_tcp_hang_up(dial->rail, &dial->attempts[i].greeter.watch);
	list_remove(&dial->entry);
	free(dial);
	link->dial = NULL;
}

static void give_up(struct tcp_dial *dial, enum shunt_break verdict, const char *why)
{
	const struct shunt_host_ops *ops = dial->rail->host->ops;
	struct tcp_link *link = dial->link;

	shunt_tcp_end_dial(link);
	ops->broken(&link->path, verdict, why);
}

/* Whether the error shows that the peer is not listening at the address. */
static bool is_denial(int error)
{
	return error == ECONNREFUSED || error == EPROTO || error == EPROTONOSUPPORT;
}

static const char *explain(int error)
{
	switch (error) {
	case EPROTO:
		return "somebody else answers";
	case EPROTONOSUPPORT:
		return "another version of Shunt answers";
	case EXDEV:
		return "the route leads through a device that is not in use";
	case EMFILE:
		return "too many open files; raise the limit with ulimit -n";
	case EUSERS:
		return "it has too many open files; raise the limit there with ulimit -n";
	default:
		return strerror(error);
	}
}

static void report(struct tcp_dial *dial, enum shunt_break verdict)
{
	char why[SHUNT_ERROR_MAX] = "";

	shunt_append(why, sizeof(why), "no connection to tcp port %u", dial->port);
	for (size_t i = 0; i < dial->count; i++) {
		const struct attempt *attempt = &dial->attempts[i];
		char text[INET6_ADDRSTRLEN];

		if (attempt->error)
			shunt_append(why, sizeof(why), "; at %s: %s",
				     shunt_tcp_ip_text(&attempt->route.target, text),
				     explain(attempt->error));
	}
	give_up(dial, verdict, why);
}

/* Reports the outcome if the failures so far settle it, and returns whether they did. */
static bool judge(struct tcp_dial *dial)
{
	const struct in6_addr *known = &dial->rail->known[dial->link->path.rank];
	size_t denied = 0;
	size_t ended = 0;

	for (size_t i = 0; i < dial->count; i++) {
		const struct attempt *attempt = &dial->attempts[i];

		if (is_denial(attempt->error) &&
		    IN6_ARE_ADDR_EQUAL(&attempt->route.target, known)) {
			report(dial, SHUNT_BREAK_DEAD);
			return true;
		}
		denied += is_denial(attempt->error);
		ended += attempt->error != 0;
	}
	if (ended < dial->count)
		return false;
	report(dial, denied && denied == ended ? SHUNT_BREAK_DEAD : SHUNT_BREAK_UNREACHABLE);
	return true;
}

static void start_next_in(struct tcp_dial *dial, uint64_t delay)
{
	struct shunt_host *host = dial->rail->host;

	dial->start_at = host->ops->now(host) + delay;
	host->ops->tick_by(host, dial->start_at);
}

/* The next tick judges it, or starts another. */
static void end_attempt(struct attempt *attempt, int error)
{
	bool hung_up = error == ECONNRESET || error == EPIPE || error == EUSERS;

	shunt_tcp_hang_up(attempt->dial->rail, &attempt->greeter.watch);
	attempt->hang_ups = hung_up ? attempt->hang_ups + 1 : 0;
	if (error != EAGAIN && (!hung_up || attempt->hang_ups == HANG_UPS_MAX))
		attempt->error = error;
	start_next_in(attempt->dial, attempt->error ? 0 : STAGGER);
}

/* The peer has proved itself. This attempt alone goes on, so the peer sees one offer. */
static void confirm(struct attempt *winner)
{
	struct tcp_dial *dial = winner->dial;

	for (size_t i = 0; i < dial->count; i++) {
		if (&dial->attempts[i] != winner) {
			shunt_tcp_hang_up(dial->rail, &dial->attempts[i].greeter.watch);
			dial->attempts[i].error = ECANCELED;
		}
	}
	dial->rail->known[dial->link->path.rank] = winner->route.target;
	if (shunt_tcp_say(&winner->greeter, TCP_CONFIRM))
		give_up(dial, SHUNT_BREAK_RETRY, "the peer hung up");
}

static void await_welcome(struct attempt *attempt)
{
	const struct shunt_host_ops *ops = attempt->dial->rail->host->ops;
	struct tcp_link *link = attempt->dial->link;
	int error = shunt_tcp_hear(&attempt->greeter);

	if (error == -EAGAIN)
		return;
	if (error || !shunt_tcp_proves(&attempt->greeter, TCP_WELCOME)) {
		give_up(attempt->dial, SHUNT_BREAK_RETRY, "the peer declined the connection");
		return;
	}
	shunt_tcp_adopt(link, &attempt->greeter, &attempt->route.target);
	shunt_tcp_end_dial(link);
	ops->ready(&link->path);
}

static void await_challenge(struct attempt *attempt)
{
	struct tcp_greeter *greeter = &attempt->greeter;
	int error = shunt_tcp_hear(greeter);

	if (error == -EAGAIN)
		return;
	if (!error && greeter->heard.kind == TCP_AGAIN)
		error = -EAGAIN;
	else if (!error && greeter->heard.kind == TCP_FULL)
		error = -EUSERS;
	if (error) {
		end_attempt(attempt, -error);
		return;
	}
	memcpy(greeter->said.listener_nonce, greeter->heard.listener_nonce, TCP_NONCE_LEN);
	if (shunt_tcp_proves(greeter, TCP_CHALLENGE))
		confirm(attempt);
	else
		end_attempt(attempt, EPROTO);
}

/* If the connection has failed, sending says why. */
static void say_hello(struct attempt *attempt)
{
	struct shunt_host *host = attempt->dial->rail->host;
	int error = shunt_tcp_say(&attempt->greeter, TCP_HELLO)
			    ?: host->ops->watch(host, &attempt->greeter.watch, EPOLLIN);

	if (error)
		end_attempt(attempt, -error);
	else
		start_next_in(attempt->dial, PATIENCE);
}

static void attempt_ready(struct shunt_watch *watch, uint32_t events)
{
	struct attempt *attempt = container_of(watch, struct attempt, greeter.watch);

	if (attempt->greeter.said.kind == TCP_CONFIRM)
		await_welcome(attempt);
	else if (attempt->greeter.said.kind == TCP_HELLO)
		await_challenge(attempt);
	else
		say_hello(attempt);
}

/* Asks the routing table for a source address; connecting a datagram socket sends nothing. */
static int find_source(struct tcp_rail *tcp, struct tcp_route *route, uint16_t port)
{
	int fd = shunt_tcp_socket(tcp, &route->target, SOCK_DGRAM);
	union tcp_endpoint endpoint;
	socklen_t len = shunt_tcp_endpoint(&endpoint, &route->target, port);
	int error = 0;

	if (fd < 0)
		return fd;
	if (connect(fd, &endpoint.any, len) || getsockname(fd, &endpoint.any, &len))
		error = -errno;
	tcp->host->ops->close_fd(fd);
	if (error)
		return error;
	route->source = shunt_tcp_ip(&endpoint.any);
	return shunt_tcp_is_local(tcp, &route->source) ? 0 : -EXDEV;
}

static int start_attempt(struct attempt *attempt)
{
	static const int on = 1;
	struct tcp_dial *dial = attempt->dial;
	struct tcp_route *route = &attempt->route;
	struct shunt_host *host = dial->rail->host;
	union tcp_endpoint source;
	union tcp_endpoint target;
	socklen_t len;
	int fd = 0;

	if (IN6_IS_ADDR_UNSPECIFIED(&route->source))
		fd = find_source(dial->rail, route, dial->port);
	fd = fd ?: shunt_tcp_stream_socket(dial->rail, &route->target);
	if (fd < 0)
		return fd;
	attempt->greeter = (struct tcp_greeter){
		.watch = { .fd = fd, .ready = attempt_ready },
		.rail = dial->rail,
		.said = { .caller = host->rank,
			  .listener = dial->link->path.rank,
			  .epoch = dial->link->path.epoch },
	};
	shunt_tcp_endpoint(&source, &route->source, 0);
	len = shunt_tcp_endpoint(&target, &route->target, dial->port);
	/* A port chosen at bind could serve no second peer, and a large job would run out. */
	if (setsockopt(fd, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, &on, sizeof(on)) ||
	    bind(fd, &source.any, len) || (connect(fd, &target.any, len) && errno != EINPROGRESS))
		return -errno;
	return host->ops->watch(host, &attempt->greeter.watch, EPOLLOUT);
}

/* Takes the waiting attempts in turn, so that one which keeps coming back starves no other. */
static void start_next(struct tcp_dial *dial)
{
	dial->start_at = UINT64_MAX;
	for (size_t i = 0; i < dial->count; i++) {
		struct attempt *attempt = &dial->attempts[dial->cursor++ % dial->count];
		int error;

		if (attempt->error || attempt->greeter.watch.fd >= 0)
			continue;
		error = start_attempt(attempt);
		if (error)
			end_attempt(attempt, -error);
		else
			start_next_in(dial, STAGGER);
		return;
	}
}

uint64_t shunt_tcp_tick_dials(struct tcp_rail *tcp, uint64_t now)
{
	uint64_t next = UINT64_MAX;
	struct list due;

	/* Set apart first, as an upcall may start or end any dial. */
	list_init(&due);
	list_for_each(dial, &tcp->dials, struct tcp_dial, entry) {
		if (dial->start_at <= now) {
			list_remove(&dial->entry);
			list_append(&due, &dial->entry);
		}
	}
	while (!list_empty(&due)) {
		struct tcp_dial *dial = list_first(&due, struct tcp_dial, entry);

		list_remove(&dial->entry);
		list_append(&tcp->dials, &dial->entry);
		if (!judge(dial))
			start_next(dial);
	}
	list_for_each(dial, &tcp->dials, struct tcp_dial, entry)
		next = MIN(next, dial->start_at);
	return next;
}

static struct tcp_dial *new_dial(struct tcp_rail *tcp, int rank, const struct tcp_card *card)
{
	struct tcp_route routes[TCP_IPS_MAX];
	size_t count = shunt_tcp_routes(tcp, card, routes);
	struct tcp_dial *dial = calloc(1, sizeof(*dial) + count * sizeof(struct attempt));

	if (!dial)
		return NULL;
	dial->rail = tcp;
	dial->port = card->port;
	dial->count = count;
	for (size_t i = 0; i < count; i++) {
		dial->attempts[i] = (struct attempt){ .greeter.watch.fd = -1,
						      .dial = dial,
						      .route = routes[i] };
		if (IN6_ARE_ADDR_EQUAL(&routes[i].target, &tcp->known[rank]))
			dial->cursor = i;
	}
	return dial;
}

int shunt_tcp_connect(struct shunt_rail *rail, int rank, uint32_t epoch, const void *address,
		      size_t len, struct shunt_path **path)
{
	struct tcp_rail *tcp = tcp_rail_of(rail);
	struct tcp_link *link;
	struct tcp_dial *dial;
	struct tcp_card card;

	if (!shunt_tcp_card_unpack(&card, address, len))
		return shunt_fail(-EPROTO, "rank %d has a malformed tcp address", rank);
	dial = new_dial(tcp, rank, &card);
	link = dial ? shunt_tcp_new_link(tcp, rank, epoch) : NULL;
	if (!link) {
		free(dial);
		return shunt_fail_memory();
	}
	link->dial = dial;
	dial->link = link;
	list_append(&tcp->dials, &dial->entry);
	if (dial->count)
		start_next(dial);
	else
		start_next_in(dial, 0);
	*path = &link->path;
	return 0;
}
