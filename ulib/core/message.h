/* SPDX-License-Identifier: MIT */
/* Tagged messages, on any lane. */
#ifndef SHUNT_CORE_MESSAGE_H
#define SHUNT_CORE_MESSAGE_H

#include "core/team.h"
#include "core/transfer.h"

/* What a message is matched by. */
struct shunt_envelope {
	uint64_t tag;
	uint32_t channel;
	int rank;
};

/* Among a kept message's flags, and never on the wire: it came with its data, not as an offer. */
#define SHUNT_EXTENT_PUSHED (1U << 16)

/* A message that has come before its receive. */
struct shunt_message {
	struct list bucket_entry;
	struct list any_peer_entry;
	struct list arrival;
	struct shunt_peer *peer;
	struct shunt_envelope envelope;
	/* SHUNT_EXTENT_ flags. `data` holds the bytes that have arrived if PUSHED, else any keys.
	 */
	unsigned int flags;
	uint32_t arrived;
	struct shunt_extent extent;
	char data[];
};

struct shunt_manner {
	/* The caller stays in the library until the send is done. */
	bool waiting;
	/* It is one of so many like sends that start together, and they take the rails by `turn`.
	 */
	uint16_t fan;
	uint32_t turn;
};

/*
 * Both start an operation with checked arguments, and set `*result` to NULL if it
 * has finished already. They fail only with nothing started.
 */
int shunt_start_send(struct shunt_team *team, enum shunt_lane lane, const void *buf, size_t len,
		     int rank, uint64_t tag, struct shunt_manner manner, struct shunt_req **result);
int shunt_start_recv(struct shunt_team *team, enum shunt_lane lane, void *buf, size_t len, int rank,
		     uint64_t tag, uint64_t ignore, struct shunt_status *status,
		     struct shunt_req **result);
/*
 * Makes a send or receive finish even if its partner never comes: with
 * -ECANCELED unless it has been matched. Its buffer is in use until then.
 */
void shunt_withdraw(struct shunt_req *req);

int shunt_matcher_open(struct shunt *ctx);
void shunt_matcher_close(struct shunt *ctx);
/* A request leaves the matcher through shunt_match_unpost() alone. */
void shunt_match_post(struct shunt_req *req);
void shunt_match_unpost(struct shunt_req *req);
/* The oldest receive that matches, or NULL. */
struct shunt_req *shunt_match_request(struct shunt *ctx, struct shunt_envelope envelope);
/* Keeps a message, with room for pushed data or keys. NULL without memory, or if its team is freed.
 */
struct shunt_message *shunt_match_keep(struct shunt_peer *peer, struct shunt_envelope envelope,
				       const struct shunt_extent *extent, unsigned int flags);
/* The oldest kept message that matches, or NULL; the rank may be SHUNT_ANY_PEER. */
struct shunt_message *shunt_match_message(struct shunt *ctx, struct shunt_envelope envelope,
					  uint64_t ignore);
/* The kept offer that a peer's request made, or NULL. */
struct shunt_message *shunt_match_offer(struct shunt *ctx, struct shunt_envelope envelope,
					uint32_t request);
/* Frees a kept message and returns its credit. */
void shunt_match_drop(struct shunt_message *message);
/* The same for one that will never be received: a sender that waits is told. */
void shunt_match_discard(struct shunt_message *message);
/* Discards every kept message of a team. */
void shunt_match_purge(struct shunt_team *team);

void shunt_credit_send(struct shunt_peer *peer, unsigned int class);

static always_inline bool shunt_credit_due(const struct shunt_peer *peer, unsigned int class)
{
	return unlikely(peer->owed[class] > peer->ctx->credit / 4);
}

static always_inline void shunt_credit_settle(struct shunt_peer *peer, unsigned int class)
{
	if (shunt_credit_due(peer, class))
		shunt_credit_send(peer, class);
}

/* A message that was sent ahead of its receive takes no room any more. */
static always_inline void shunt_credit_return(struct shunt_peer *peer, unsigned int class,
					      size_t len)
{
	peer->owed[class] += (uint32_t)len + SHUNT_MESSAGE_COST;
	shunt_credit_settle(peer, class);
}

/* Data too long for one packet. A put or get uses these too. */

/* Sends a copy of a whole message, of which `header` is the SEND, ahead of its receive. */
void shunt_push(struct shunt_peer *peer, struct shunt_header header, const char *buf, size_t len,
		unsigned int flags, struct shunt_manner manner);
/* Sends `buf` from `moved` up to `len` as packets, after the peer's earlier streams. */
void shunt_bulk_stream(struct shunt_req *req);
/* Sends the next packet of the peer's first stream. False if the path takes none now. */
bool shunt_bulk_pump(struct shunt_peer *peer);
/* So many more bytes of a receive or a get have arrived. */
void shunt_bulk_filled(struct shunt_req *req, size_t len);
/* The value for a peer's `short_max`. */
size_t shunt_short_limit(const struct shunt_peer *peer);
/* The length of the packets into which `len` bytes are cut; for 0, the most left whole. */
size_t shunt_fragment_size(const struct shunt_peer *peer, size_t len);
/* Where a DATA or PUSH packet's payload belongs, or NULL. */
void *shunt_data_place(struct shunt_peer *peer, const struct shunt_header *header);
void *shunt_push_place(struct shunt_peer *peer, const struct shunt_header *header);

/* Between two heaps, from here up two cores that copy half each beat one. */
#define SHUNT_SHARE_MIN (32 * KIB)

static inline void shunt_reply(struct shunt_peer *peer, uint32_t request, uint16_t flags)
{
	shunt_post(
		peer,
		(struct shunt_header){ .type = SHUNT_PACKET_REPLY, .flags = flags, .id = request },
		NULL, 0);
}

static inline void shunt_describe(struct shunt_status *status, struct shunt_envelope envelope,
				  size_t len)
{
	if (status)
		*status = (struct shunt_status){ envelope.tag, len, envelope.rank };
}

/* The length of an OFFER or a PIECE with these flags. */
static inline uint32_t shunt_extent_len(unsigned int flags)
{
	return flags & SHUNT_EXTENT_KEYED ? sizeof(struct shunt_keyed_extent)
					  : sizeof(struct shunt_extent);
}

/* Asks the sender for a matched message's data from `offset` on. */
void shunt_recv_ask(struct shunt_req *req, size_t offset);
/* The same from `moved` on, in pieces that both ends can pin if that pays. */
void shunt_piece_want(struct shunt_req *req);
/* The send that an ACCEPT or a WANT names, and the part; NULL if the peer has misbehaved. */
struct shunt_req *shunt_send_asked(struct shunt_peer *peer, const struct shunt_header *header,
				   const void *payload, struct shunt_extent *extent);
/* A matched receive has all its data. */
void shunt_recv_finish(struct shunt_req *req);

typedef void shunt_handler(struct shunt_peer *peer, const struct shunt_header *header,
			   const void *payload);
shunt_handler shunt_on_send, shunt_on_offer, shunt_on_retract, shunt_on_push, shunt_on_accept,
	shunt_on_data, shunt_on_written, shunt_on_want, shunt_on_piece, shunt_on_reply,
	shunt_on_credit;

#endif
