/* SPDX-License-Identifier: MIT */
/* What the files of the tcp transport share. Documentation/tcp.md has the wire format. */
#ifndef SHUNT_TRANSPORT_TCP_TCP_H
#define SHUNT_TRANSPORT_TCP_TCP_H

#include <net/if.h>
#include <netinet/in.h>

#include "transport/rail.h"

#define TCP_PACKET_MAX MIB
/* What a read takes before it is known where the bytes belong: a copy beats a second read. */
#define TCP_READ_AHEAD (72 * KIB)

/* Addresses: address.c. IPv4 ones are held in their IPv6-mapped form. */

/* Opens a rail's address. `ipv4` addresses of 4 bytes follow, then `ipv6` of 16. */
struct tcp_card_head {
	uint64_t host;
	uint16_t port;
	uint8_t ipv4;
	uint8_t ipv6;
} __attribute__((packed));

#define TCP_IPS_MAX ((SHUNT_ADDRESS_MAX - sizeof(struct tcp_card_head)) / sizeof(struct in_addr))

/* A rail's address, unpacked. */
struct tcp_card {
	uint64_t host;
	uint16_t port;
	size_t count;
	struct in6_addr ips[TCP_IPS_MAX];
};

/* An address of an admitted device of this host. */
struct tcp_local {
	struct in6_addr ip;
	struct in6_addr mask;
	uint32_t megabits;
	char device[IFNAMSIZ];
};

/* One way to a peer. An unspecified source leaves the choice to the routing table. */
struct tcp_route {
	struct in6_addr source;
	struct in6_addr target;
};

union tcp_endpoint {
	struct sockaddr any;
	struct sockaddr_in ipv4;
	struct sockaddr_in6 ipv6;
};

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
	struct tcp_rail *rail;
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
	/* On one of the rail's three lists of links, or none. */
	struct list entry;
	struct tcp_dial *dial;
};

struct tcp_listener {
	struct shunt_watch watch;
	struct tcp_rail *rail;
};

#define TCP_HOT_MAX 2

struct tcp_rail {
	struct shunt_rail rail;
	struct shunt_host *host;
	/* Links that have a socket. */
	unsigned int links;
	unsigned int hot_count;
	struct tcp_link *hot[TCP_HOT_MAX];
	unsigned int polls;
	/* Links with output held back; that epoll refused, which a tick breaks; that a tick frees.
	 */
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
	/* For each rank, where it last proved itself, or the unspecified address. */
	struct in6_addr *known;

	/* Best first. */
	struct tcp_local *locals;
	size_t local_count;
	/* What is advertised, with one listener for each address. */
	struct tcp_card card;
	struct tcp_listener listeners[TCP_IPS_MAX];

	char arrivals[TCP_READ_AHEAD];
};

static inline struct tcp_rail *tcp_rail_of(struct shunt_rail *rail)
{
	return container_of(rail, struct tcp_rail, rail);
}

static inline struct tcp_link *tcp_link_of(struct shunt_path *path)
{
	return container_of(path, struct tcp_link, path);
}

/* address.c */
socklen_t shunt_tcp_endpoint(union tcp_endpoint *endpoint, const struct in6_addr *ip,
			     uint16_t port);
struct in6_addr shunt_tcp_ip(const struct sockaddr *address);
const char *shunt_tcp_ip_text(const struct in6_addr *ip, char text[INET6_ADDRSTRLEN]);
bool shunt_tcp_is_loopback(const struct in6_addr *ip);
bool shunt_tcp_card_has(const struct tcp_card *card, const struct in6_addr *ip);
/* Adds `ip` unless the card has it; false if there is no room. */
bool shunt_tcp_card_add(struct tcp_card *card, const struct in6_addr *ip);
size_t shunt_tcp_card_pack(const struct tcp_card *card, uint8_t address[SHUNT_ADDRESS_MAX]);
bool shunt_tcp_card_unpack(struct tcp_card *card, const void *address, size_t len);
int shunt_tcp_reaches(struct shunt_rail *rail, const void *address, size_t len);
/* Lists the ways to the owner of `card`, best first, and returns how many. */
size_t shunt_tcp_routes(const struct tcp_rail *tcp, const struct tcp_card *card,
			struct tcp_route routes[TCP_IPS_MAX]);
bool shunt_tcp_is_local(const struct tcp_rail *tcp, const struct in6_addr *ip);

/* devices.c: fills in `locals` and the card's addresses, and notes every device. */
int shunt_tcp_find_devices(struct tcp_rail *tcp);

/* greeting.c. Sockets are nonblocking and kept; failures are negative errnos. */
int shunt_tcp_socket(struct tcp_rail *tcp, const struct in6_addr *ip, int type);
/* With the options that a link needs, which accepted sockets inherit. */
int shunt_tcp_stream_socket(struct tcp_rail *tcp, const struct in6_addr *ip);
void shunt_tcp_hang_up(struct tcp_rail *tcp, struct shunt_watch *watch);
int shunt_tcp_say(struct tcp_greeter *greeter, enum tcp_greeting_kind kind);
/* 0 once `heard` is whole; else -EAGAIN, -EPROTO, -EPROTONOSUPPORT or the socket's error. */
int shunt_tcp_hear(struct tcp_greeter *greeter);
/* Whether `heard` is the greeting of that kind which a rank of this job would send now. */
bool shunt_tcp_proves(struct tcp_greeter *greeter, enum tcp_greeting_kind kind);

/* listen.c */
int shunt_tcp_listen(struct tcp_rail *tcp);
void shunt_tcp_stop_listening(struct tcp_rail *tcp);
uint64_t shunt_tcp_tick_visitors(struct tcp_rail *tcp, uint64_t now);
/* Frees a descriptor by dropping the oldest visitor, if there is one. */
bool shunt_tcp_evict(struct tcp_rail *tcp);

/* dial.c */
int shunt_tcp_connect(struct shunt_rail *rail, int rank, uint32_t epoch, const void *address,
		      size_t len, struct shunt_path **path);
void shunt_tcp_end_dial(struct tcp_link *link);
uint64_t shunt_tcp_tick_dials(struct tcp_rail *tcp, uint64_t now);

/* link.c */
struct tcp_link *shunt_tcp_new_link(struct tcp_rail *tcp, int rank, uint32_t epoch);
/* Moves the greeter's socket to the link. `ip` is where the peer has just proved itself. */
void shunt_tcp_adopt(struct tcp_link *link, struct tcp_greeter *greeter, const struct in6_addr *ip);
/* Asks for the events that the link's state calls for. */
void shunt_tcp_watch(struct tcp_link *link);
/* Makes the link's next read end in a report of `error`. */
void shunt_tcp_fail(struct tcp_link *link, int error);
void shunt_tcp_close(struct shunt_path *path);
void shunt_tcp_tick_links(struct tcp_rail *tcp);
int shunt_tcp_progress(struct shunt_rail *rail);
void shunt_tcp_arm(struct shunt_rail *rail);

/* send.c */
int shunt_tcp_send(struct shunt_path *path, const struct shunt_header *header, const void *payload,
		   unsigned int flags);
void shunt_tcp_flush(struct shunt_rail *rail);
/* Writes what the socket will take, and returns whether it took any. With `more` it may hold some.
 */
bool shunt_tcp_write(struct tcp_link *link, bool more);

/* receive.c: reads once and delivers. Returns whether bytes came, or a negative errno. */
int shunt_tcp_read(struct tcp_link *link);

#endif
