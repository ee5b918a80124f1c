/* SPDX-License-Identifier: MIT */
/* What the files of the tcp transport share. Documentation/tcp.md has the wire format. */
#ifndef SHUNT_TRANSPORT_TCP_TCP_H
#define SHUNT_TRANSPORT_TCP_TCP_H

#include <netinet/tcp.h>

#include "transport/ip/ip.h"

#define TCP_PACKET_MAX MIB
/* What a read takes before it is known where the bytes belong: a copy beats a second read. */
#define TCP_READ_AHEAD (72 * KIB)

/* The handshake: greeting.c. */

#define TCP_MAGIC 0x544e4853U /* "SHNT" */
#define TCP_NONCE_LEN 16

enum tcp_greeting_kind {
	TCP_HELLO = 1,
	TCP_CHALLENGE,
	TCP_CONFIRM,
	TCP_WELCOME,
	/* The listener has no room or patience left for this connection. */
	TCP_AGAIN,
	/* It has no descriptor left. */
	TCP_FULL,
	/* Its answers would not leave through the device that was called. */
	TCP_ASTRAY,
};

struct tcp_greeting {
	uint32_t magic;
	uint16_t version;
	uint16_t kind;
	uint32_t caller;
	uint32_t listener;
	uint32_t epoch;
	uint32_t reserved;
	uint8_t caller_nonce[TCP_NONCE_LEN];
	uint8_t listener_nonce[TCP_NONCE_LEN];
	/* Of all that precedes it. */
	uint8_t proof[SHUNT_PROOF_LEN];
};

/* A socket whose handshake is under way. */
struct tcp_greeter {
	struct shunt_watch watch;
	struct tcp_engine *engine;
	/* What the two ends have agreed so far; its kind is that of the last greeting sent. */
	struct tcp_greeting said;
	struct tcp_greeting heard;
	size_t heard_len;
};

/* Bytes that the socket has yet to take: `buf` from `head` to `tail`, then the core's `rest`. */
struct tcp_output {
	char *buf;
	size_t room;
	size_t head;
	size_t tail;
	const char *rest;
	size_t rest_len;
	/* The socket was full. */
	bool blocked;
};

/* A packet that has arrived in part. */
struct tcp_input {
	struct shunt_header header;
	size_t header_len;
	/* Where its payload goes: to the core's place for it, or else to `spill`. */
	char *payload;
	size_t payload_len;
	char *spill;
};

struct tcp_link {
	struct shunt_path path;
	struct tcp_engine *engine;
	/* Its descriptor is negative until the handshake ends, and once closed. */
	struct shunt_watch watch;
	struct tcp_output output;
	struct tcp_input input;
	/* Why writing failed. It is reported when reading has reached the end. */
	int error;
	/* Polled directly, and then out of the epoll set, which would slow every arrival. */
	bool hot;
	/* While hot, polls since it last moved; otherwise, arrivals since it last cooled. */
	unsigned int streak;
	/* On one of the engine's three lists of links, or none. */
	struct list entry;
	struct tcp_dial *dial;
};

struct tcp_listener {
	struct shunt_watch watch;
	struct tcp_rail *rail;
	struct in6_addr ip;
};

struct tcp_rail {
	struct shunt_rail rail;
	struct tcp_engine *engine;
	struct ip_device *device;
};

#define TCP_HOT_MAX 2

/* What all the rails share. The first one polls, flushes and ticks for it, and owns it. */
struct tcp_engine {
	struct shunt_host *host;
	/* Links that have a socket. */
	unsigned int links;
	unsigned int hot_count;
	struct tcp_link *hot[TCP_HOT_MAX];
	/* Polls since epoll was asked; and how many in a row have found a hot link busy. */
	unsigned int polls;
	unsigned int busy_polls;
	/* For how many more times epoll is asked at every idle poll. */
	unsigned int vigil;
	/* Links with output held back; that epoll refused, for a tick to break; to be freed. */
	struct list held;
	struct list unwatched;
	struct list closed;
	/* An output buffer that no link needs now, so that a send allocates nothing. */
	char *spare;

	struct list dials;
	/* Accepted connections that have yet to prove themselves, oldest first. */
	struct list visitors;
	unsigned int visitor_count;
	/* When the listeners try again after a failed accept, or 0. */
	uint64_t resume_at;
	bool warned;
	/* A descriptor kept in hand, with which to tell a caller that there is no other. */
	int reserve;

	struct ip_devices devices;
	struct tcp_rail rails[SHUNT_PORTS_MAX];
	/* One for each address of each rail, all on one port. */
	struct tcp_listener listeners[SHUNT_PORTS_MAX * IP_CARD_IPS_MAX];
	size_t listener_count;
	uint16_t port;

	/* Copies are slower between different places in a cache line. */
	_Alignas(CACHE_LINE) char arrivals[TCP_READ_AHEAD];
};

static inline struct tcp_rail *tcp_rail_of(struct shunt_rail *rail)
{
	return container_of(rail, struct tcp_rail, rail);
}

static inline struct tcp_link *tcp_link_of(struct shunt_path *path)
{
	return container_of(path, struct tcp_link, path);
}

/* contact.c */
/* All zero without a socket. */
struct tcp_info shunt_tcp_info(int fd);
enum shunt_contact shunt_tcp_judge_contact(const struct tcp_info *info);

/* greeting.c. Sockets are nonblocking and kept; failures are negative errnos. */
/* With the options that a handshake needs, which accepted sockets inherit. */
int shunt_tcp_socket(struct tcp_engine *tcp, const struct in6_addr *ip);
/* Gives it those that a link needs. */
void shunt_tcp_settle_socket(int fd, const struct ip_route *route);
void shunt_tcp_hang_up(struct tcp_engine *tcp, struct shunt_watch *watch);
int shunt_tcp_say(struct tcp_greeter *greeter, enum tcp_greeting_kind kind);
/* 0 once `heard` is whole; else -EAGAIN, -EPROTO, -EPROTONOSUPPORT or the socket's error. */
int shunt_tcp_hear(struct tcp_greeter *greeter);
/* Whether `heard` is the greeting of that kind which a rank of this job would send now. */
bool shunt_tcp_proves(struct tcp_greeter *greeter, enum tcp_greeting_kind kind);

/* listen.c */
int shunt_tcp_listen(struct tcp_engine *tcp);
void shunt_tcp_stop_listening(struct tcp_engine *tcp);
uint64_t shunt_tcp_tick_visitors(struct tcp_engine *tcp, uint64_t now);
/* Frees a descriptor by dropping the oldest visitor, if there is one. */
bool shunt_tcp_evict(struct tcp_engine *tcp);

/* dial.c */
int shunt_tcp_connect(struct shunt_rail *rail, int rank, uint32_t epoch, const void *address,
		      size_t len, struct shunt_path **path);
void shunt_tcp_end_dial(struct tcp_link *link);
enum shunt_contact shunt_tcp_dial_contact(const struct tcp_dial *dial);
uint64_t shunt_tcp_tick_dials(struct tcp_engine *tcp, uint64_t now);

/* link.c */
struct tcp_link *shunt_tcp_new_link(struct tcp_rail *rail, int rank, uint32_t epoch);
/* Moves the greeter's socket to the link. */
void shunt_tcp_adopt(struct tcp_link *link, struct tcp_greeter *greeter,
		     const struct ip_route *route);
/* Asks for the events that the link's state calls for. */
void shunt_tcp_watch(struct tcp_link *link);
/* Makes the link's next read end in a report of `error`. */
void shunt_tcp_fail(struct tcp_link *link, int error);
void shunt_tcp_close(struct shunt_path *path);
void shunt_tcp_tick_links(struct tcp_engine *tcp);
int shunt_tcp_progress(struct shunt_rail *rail);
void shunt_tcp_arm(struct shunt_rail *rail);

/* send.c */
int shunt_tcp_send(struct shunt_path *path, const struct shunt_header *header, const void *payload,
		   unsigned int flags);
void shunt_tcp_flush(struct shunt_rail *rail);
/* Writes what the socket will take, and returns whether it took any. `more` is MSG_MORE. */
bool shunt_tcp_write(struct tcp_link *link, bool more);

/* receive.c: reads once and delivers. Returns whether bytes came, or a negative errno. */
int shunt_tcp_read(struct tcp_link *link);

#endif
