// SPDX-License-Identifier: MIT
/*
 * Listens on each advertised address, and answers visitors until they prove to
 * be ranks of the job. A visitor that is dropped is told to call again, so the
 * limits on their number and time never harm a rank that is merely slow.
 */
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

#include "base/error.h"
#include "transport/tcp/tcp.h"

#define VISITORS_MAX 128
#define VISIT_TIME (5 * SECOND)
#define ACCEPT_PAUSE (100 * MILLISECOND)
/* A port that the kernel chose for one address may be taken on another. */
#define ANY_PORT_TRIES 64

struct visitor {
	struct tcp_greeter greeter;
	struct list entry;
	/* That of the address that it called. */
	struct tcp_rail *rail;
	struct ip_route route;
	uint64_t deadline;
};

static void dismiss(struct visitor *visitor)
{
	struct tcp_engine *tcp = visitor->greeter.engine;

	shunt_tcp_hang_up(tcp, &visitor->greeter.watch);
	list_remove(&visitor->entry);
	tcp->visitor_count--;
	free(visitor);
}

static void turn_away(struct visitor *visitor)
{
	shunt_tcp_say(&visitor->greeter, TCP_AGAIN);
	dismiss(visitor);
}

bool shunt_tcp_evict(struct tcp_engine *tcp)
{
	if (list_empty(&tcp->visitors))
		return false;
	turn_away(list_first(&tcp->visitors, struct visitor, entry));
	return true;
}

static void start_clock(struct visitor *visitor)
{
	struct tcp_engine *tcp = visitor->greeter.engine;

	visitor->deadline = tcp->host->ops->now(tcp->host) + VISIT_TIME;
	list_remove(&visitor->entry);
	list_append(&tcp->visitors, &visitor->entry);
	tcp->host->ops->tick_by(tcp->host, visitor->deadline);
}

/* Whether the answers to a visitor leave through the device that it called, or can be made to. */
static bool steer(struct visitor *visitor)
{
	const struct ip_device *device = visitor->rail->device;
	int way;

	/* The socket is bound already, as its listener is. */
	if (device->shadowed)
		return true;
	way = shunt_ip_way(&visitor->rail->engine->devices, device, &visitor->route);
	return way == IP_WAY_ROUTED ||
	       (way == IP_WAY_BOUND && !shunt_ip_bind(visitor->greeter.watch.fd, device));
}

/* It names this rank whoever was asked for, so a caller that wanted another sees its mistake. */
static int challenge(struct visitor *visitor)
{
	struct tcp_greeter *greeter = &visitor->greeter;
	const struct tcp_greeting *hello = &greeter->heard;

	if (hello->kind != TCP_HELLO || hello->reserved)
		return -EPROTO;
	if (!steer(visitor))
		return shunt_tcp_say(greeter, TCP_ASTRAY) ?: -EXDEV;
	greeter->said.caller = hello->caller;
	greeter->said.listener = greeter->engine->host->rank;
	greeter->said.epoch = hello->epoch;
	memcpy(greeter->said.caller_nonce, hello->caller_nonce, TCP_NONCE_LEN);
	start_clock(visitor);
	return shunt_tcp_say(greeter, TCP_CHALLENGE);
}

static void welcome(struct visitor *visitor)
{
	struct tcp_greeter greeter = visitor->greeter;
	struct shunt_host *host = greeter.engine->host;
	struct tcp_link *link = NULL;
	int error;

	if (shunt_tcp_proves(&greeter, TCP_CONFIRM) && greeter.said.caller < (uint32_t)host->size)
		link = shunt_tcp_new_link(visitor->rail, (int)greeter.said.caller,
					  greeter.said.epoch);
	if (link)
		shunt_tcp_adopt(link, &visitor->greeter, &visitor->route);
	/* Before the upcall, in which a connect might evict it. */
	dismiss(visitor);
	if (!link)
		return;
	if (!host->ops->offer(host, &link->path))
		shunt_tcp_close(&link->path);
	if (link->watch.fd < 0)
		return;
	error = shunt_tcp_say(&greeter, TCP_WELCOME);
	if (error)
		shunt_tcp_fail(link, -error);
	host->ops->ready(&link->path);
}

static void visitor_ready(struct shunt_watch *watch, uint32_t events)
{
	struct visitor *visitor = container_of(watch, struct visitor, greeter.watch);
	int error = shunt_tcp_hear(&visitor->greeter);

	if (error == -EAGAIN)
		return;
	/* Any greeting tells the caller which version this is. */
	if (error == -EPROTONOSUPPORT)
		turn_away(visitor);
	else if (!error && visitor->greeter.said.kind == TCP_CHALLENGE)
		welcome(visitor);
	else if (error || challenge(visitor))
		dismiss(visitor);
}

static int watch_listeners(struct tcp_engine *tcp, uint32_t events)
{
	int error = 0;

	for (size_t i = 0; !error && i < tcp->listener_count; i++)
		error = tcp->host->ops->watch(tcp->host, &tcp->listeners[i].watch, events);
	return error;
}

static void warn_once(struct tcp_engine *tcp, int error)
{
	if (!tcp->warned)
		shunt_warn("rank %d cannot accept a tcp connection: %s%s", tcp->host->rank,
			   strerror(error),
			   error == EMFILE ? "; raise the limit with ulimit -n" : "");
	tcp->warned = true;
}

/* Callers wait in the kernel's queue meanwhile; a watch on it would fire without end. */
static void pause_listeners(struct tcp_engine *tcp, int error)
{
	struct shunt_host *host = tcp->host;

	warn_once(tcp, error);
	watch_listeners(tcp, 0);
	tcp->resume_at = host->ops->now(host) + ACCEPT_PAUSE;
	host->ops->tick_by(host, tcp->resume_at);
}

static int admit_visitor(const struct tcp_listener *listener, int fd, const union ip_endpoint *from)
{
	struct tcp_engine *tcp = listener->rail->engine;
	struct visitor *visitor = calloc(1, sizeof(*visitor));
	int error;

	if (!visitor) {
		tcp->host->ops->close_fd(fd);
		return -ENOMEM;
	}
	if (tcp->visitor_count == VISITORS_MAX)
		shunt_tcp_evict(tcp);
	visitor->greeter.watch = (struct shunt_watch){ .fd = fd, .ready = visitor_ready };
	visitor->greeter.engine = tcp;
	visitor->rail = listener->rail;
	visitor->route = (struct ip_route){ listener->ip, shunt_ip_of(&from->any) };
	list_init(&visitor->entry);
	tcp->visitor_count++;
	start_clock(visitor);
	error = tcp->host->ops->watch(tcp->host, &visitor->greeter.watch, EPOLLIN);
	if (error)
		dismiss(visitor);
	return error;
}

static int take_call(struct tcp_engine *tcp, int listener, union ip_endpoint *from)
{
	socklen_t len = sizeof(*from);

	return tcp->host->ops->keep_fd(
		accept4(listener, &from->any, &len, SOCK_NONBLOCK | SOCK_CLOEXEC));
}

static void take_reserve(struct tcp_engine *tcp)
{
	tcp->reserve = tcp->host->ops->keep_fd(eventfd(0, EFD_CLOEXEC));
}

/* Left in the queue, the caller would take this rank for paused, and wait for ever. */
static bool refuse_call(struct tcp_engine *tcp, int listener)
{
	struct tcp_greeter greeter = { .engine = tcp };
	union ip_endpoint from;
	bool answered;

	warn_once(tcp, EMFILE);
	tcp->host->ops->close_fd(tcp->reserve);
	greeter.watch.fd = take_call(tcp, listener, &from);
	answered = greeter.watch.fd >= 0;
	if (answered)
		shunt_tcp_say(&greeter, TCP_FULL);
	shunt_tcp_hang_up(tcp, &greeter.watch);
	take_reserve(tcp);
	return answered;
}

/* One at a time, so that in a crowd the earlier visitors are heard before they are evicted. */
static void listener_ready(struct shunt_watch *watch, uint32_t events)
{
	struct tcp_listener *listener = container_of(watch, struct tcp_listener, watch);
	struct tcp_engine *tcp = listener->rail->engine;
	union ip_endpoint from = { 0 };
	int fd = take_call(tcp, watch->fd, &from);
	int error = fd < 0 ? errno : -admit_visitor(listener, fd, &from);

	if (!error || error == EAGAIN || error == ECONNABORTED)
		return;
	if (error != EMFILE || !(shunt_tcp_evict(tcp) || refuse_call(tcp, watch->fd)))
		pause_listeners(tcp, error);
}

uint64_t shunt_tcp_tick_visitors(struct tcp_engine *tcp, uint64_t now)
{
	uint64_t next;

	if (tcp->resume_at && now >= tcp->resume_at) {
		int error = watch_listeners(tcp, EPOLLIN);

		tcp->resume_at = 0;
		if (error)
			pause_listeners(tcp, -error);
	}
	next = tcp->resume_at ?: UINT64_MAX;
	list_for_each(visitor, &tcp->visitors, struct visitor, entry) {
		if (visitor->deadline > now)
			return MIN(next, visitor->deadline);
		turn_away(visitor);
	}
	return next;
}

void shunt_tcp_stop_listening(struct tcp_engine *tcp)
{
	for (size_t i = 0; i < tcp->listener_count; i++)
		shunt_tcp_hang_up(tcp, &tcp->listeners[i].watch);
	list_for_each(visitor, &tcp->visitors, struct visitor, entry)
		turn_away(visitor);
}

/* On the engine's port; if that is 0, the kernel's choice becomes the engine's. */
static int listen_at(struct tcp_engine *tcp, struct tcp_listener *listener)
{
	struct ip_device *device = listener->rail->device;
	int fd = shunt_tcp_socket(tcp, &listener->ip);
	union ip_endpoint endpoint;
	socklen_t len = shunt_ip_endpoint(&endpoint, &listener->ip, tcp->port);
	char text[INET6_ADDRSTRLEN];

	if (fd >= 0) {
		listener->watch.fd = fd;
		/* Where that is not allowed, callers are told that answers would go astray. */
		if (device->shadowed && shunt_ip_bind(fd, device))
			device->shadowed = device->card.may_refuse = false;
		/* The longest queue allowed: all peers may call while this rank is paused. */
		if (!bind(fd, &endpoint.any, len) && !listen(fd, INT_MAX) &&
		    !getsockname(fd, &endpoint.any, &len)) {
			tcp->port = device->card.port = ntohs(endpoint.ipv4.sin_port);
			return 0;
		}
	} else {
		errno = -fd;
	}
	return shunt_fail_errno("tcp: cannot listen on %s port %u",
				shunt_ip_text(&listener->ip, text), tcp->port);
}

static int listen_on_port(struct tcp_engine *tcp, uint16_t port)
{
	int error = 0;

	tcp->port = port;
	for (size_t i = 0; !error && i < tcp->listener_count; i++)
		error = listen_at(tcp, &tcp->listeners[i]);
	if (error)
		shunt_tcp_stop_listening(tcp);
	return error;
}

int shunt_tcp_listen(struct tcp_engine *tcp)
{
	const uint64_t *range = tcp->host->settings->port_range;
	uint64_t lowest = MAX(range[0], 1);
	uint64_t ports = range[1] ? range[1] - lowest + 1 : ANY_PORT_TRIES;
	int error = -EADDRINUSE;

	for (struct tcp_rail *rail = tcp->rails; rail < tcp->rails + tcp->devices.count; rail++)
		for (size_t i = 0; i < rail->device->card.count; i++)
			tcp->listeners[tcp->listener_count++] = (struct tcp_listener){
				.watch = { .fd = -1, .ready = listener_ready },
				.rail = rail,
				.ip = rail->device->card.ips[i],
			};
	take_reserve(tcp);
	/* Ranks of one host start at different ports. */
	for (uint64_t i = 0; error == -EADDRINUSE && i < ports; i++)
		error = listen_on_port(tcp, range[1] ? lowest + (tcp->host->rank + i) % ports : 0);
	if (error == -EADDRINUSE && range[1])
		return shunt_fail(
			error,
			"tcp: every port from %u to %u is in use; each rank on a host needs one, so widen the setting 'port_range'",
			(unsigned int)lowest, (unsigned int)range[1]);
	return error ?: watch_listeners(tcp, EPOLLIN);
}
