// SPDX-License-Identifier: MIT
/* Makes sockets, and carries the greetings by which two ranks prove who they are. */
#include <sodium.h>
#include <string.h>
#include <sys/random.h>

#include "transport/tcp/tcp.h"

struct socket_option {
	int level;
	int name;
	int value;
};

/* There is no TCP_USER_TIMEOUT, which would also end a connection whose receiver is only paused. */
static const struct socket_option handshake_options[] = {
	{ IPPROTO_TCP, TCP_NODELAY, 1 },
	/* Only keepalives tell an end that awaits a greeting whether the other is slow or cut off.
	 */
	{ SOL_SOCKET, SO_KEEPALIVE, 1 },
	{ IPPROTO_TCP, TCP_KEEPIDLE, 1 },
	{ IPPROTO_TCP, TCP_KEEPINTVL, 1 },
	{ IPPROTO_TCP, TCP_KEEPCNT, 6 },
	/* The last job's connections do not block the port range. */
	{ SOL_SOCKET, SO_REUSEADDR, 1 },
	/* A fresh IPv6 address is listed before it can otherwise be bound. */
	{ IPPROTO_IP, IP_FREEBIND, 1 },
};

/* An idle connection to a vanished host fails after a minute. */
static const struct socket_option link_options[] = {
	{ IPPROTO_TCP, TCP_KEEPIDLE, 30 },
	{ IPPROTO_TCP, TCP_KEEPINTVL, 5 },
};

static int set_options(int fd, const struct socket_option *options, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (setsockopt(fd, options[i].level, options[i].name, &options[i].value,
			       sizeof(int)))
			return -errno;
	return 0;
}

int shunt_tcp_socket(struct tcp_engine *tcp, const struct in6_addr *ip)
{
	int error, fd;

	do {
		fd = tcp->host->ops->keep_fd(socket(IN6_IS_ADDR_V4MAPPED(ip) ? AF_INET : AF_INET6,
						    SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
		error = fd < 0 ? -errno
			       : set_options(fd, handshake_options, ARRAY_SIZE(handshake_options));
	} while (error == -EMFILE && shunt_tcp_evict(tcp));
	if (error)
		tcp->host->ops->close_fd(fd);
	return error ?: fd;
}

void shunt_tcp_settle_socket(int fd, const struct ip_route *route)
{
	set_options(fd, link_options, ARRAY_SIZE(link_options));
	/* Inside a host there is no network to spare, and pacing such as BBR's costs a third. */
	if (IN6_ARE_ADDR_EQUAL(&route->source, &route->target))
		setsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, "reno", strlen("reno"));
}

void shunt_tcp_hang_up(struct tcp_engine *tcp, struct shunt_watch *watch)
{
	if (watch->fd < 0)
		return;
	if (watch->events)
		tcp->host->ops->watch(tcp->host, watch, 0);
	tcp->host->ops->close_fd(watch->fd);
	watch->fd = -1;
}

/* Until both nonces are in it, a proof would show nothing. */
static void complete(struct shunt_host *host, struct tcp_greeting *greeting,
		     enum tcp_greeting_kind kind)
{
	greeting->magic = TCP_MAGIC;
	greeting->version = SHUNT_WIRE_VERSION;
	greeting->kind = kind;
	if (kind == TCP_HELLO || kind > TCP_WELCOME)
		memset(greeting->proof, 0, sizeof(greeting->proof));
	else
		host->ops->prove(host, greeting, offsetof(struct tcp_greeting, proof),
				 greeting->proof);
}

int shunt_tcp_say(struct tcp_greeter *greeter, enum tcp_greeting_kind kind)
{
	struct tcp_greeting *said = &greeter->said;
	ssize_t sent;

	if (kind == TCP_HELLO || kind == TCP_CHALLENGE) {
		uint8_t *nonce = kind == TCP_HELLO ? said->caller_nonce : said->listener_nonce;

		if (getrandom(nonce, TCP_NONCE_LEN, 0) < 0)
			return -errno;
	}
	complete(greeter->engine->host, said, kind);
	/* A new socket has room for all the greetings of a handshake. */
	sent = send(greeter->watch.fd, said, sizeof(*said), MSG_NOSIGNAL);
	if (sent < 0)
		return -errno;
	return sent == sizeof(*said) ? 0 : -ENOBUFS;
}

int shunt_tcp_hear(struct tcp_greeter *greeter)
{
	static const uint32_t magic = TCP_MAGIC;
	struct tcp_greeting *heard = &greeter->heard;
	/* No further: packets follow the last greeting. */
	ssize_t got = recv(greeter->watch.fd, (char *)heard + greeter->heard_len,
			   sizeof(*heard) - greeter->heard_len, 0);

	if (got <= 0)
		return got ? -errno : -ECONNRESET;
	greeter->heard_len += got;
	if (memcmp(heard, &magic, MIN(greeter->heard_len, sizeof(magic))) != 0)
		return -EPROTO;
	if (greeter->heard_len >= offsetof(struct tcp_greeting, kind) &&
	    heard->version != SHUNT_WIRE_VERSION)
		return -EPROTONOSUPPORT;
	if (greeter->heard_len < sizeof(*heard))
		return -EAGAIN;
	greeter->heard_len = 0;
	return 0;
}

bool shunt_tcp_proves(struct tcp_greeter *greeter, enum tcp_greeting_kind kind)
{
	struct tcp_greeting expected = greeter->said;

	complete(greeter->engine->host, &expected, kind);
	return !sodium_memcmp(&expected, &greeter->heard, sizeof(expected));
}
