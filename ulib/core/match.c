// SPDX-License-Identifier: MIT
/*
 * Matches messages with receives, oldest first. Both are hashed by envelope, and
 * a kept message also as if from SHUNT_ANY_PEER; so only masks ever search a list.
 */
#include "core/message.h"

#define FIRST_BUCKET_BITS 6

struct shunt_bucket {
	struct list posted;
	struct list kept;
	struct list kept_for_any;
};

static struct shunt_bucket *bucket_of(const struct shunt_matcher *matcher,
				      struct shunt_envelope envelope)
{
	uint64_t source = (uint64_t)envelope.channel << 32 | (uint32_t)envelope.rank;
	uint64_t hash = envelope.tag * 0x9e3779b97f4a7c15 + source * 0xd1b54a32d192ed03;

	return &matcher->buckets[hash >> (64 - matcher->bucket_bits)];
}

static struct shunt_envelope envelope_of(const struct shunt_req *req)
{
	return (struct shunt_envelope){ req->message.tag, req->message.channel, req->message.rank };
}

static struct shunt_envelope from_any(struct shunt_envelope envelope)
{
	envelope.rank = SHUNT_ANY_PEER;
	return envelope;
}

static bool matches(struct shunt_envelope wanted, uint64_t ignore, struct shunt_envelope found)
{
	return wanted.channel == found.channel && !((wanted.tag ^ found.tag) & ~ignore) &&
	       (wanted.rank == found.rank || wanted.rank == SHUNT_ANY_PEER);
}

/* Equal envelopes share a bucket before and after, so they keep their order. */
static noinline int rehash(struct shunt_matcher *matcher, unsigned int bits)
{
	struct shunt_bucket *old = matcher->buckets;
	struct shunt_bucket *buckets = reallocarray(NULL, (size_t)1 << bits, sizeof(*buckets));
	size_t old_count = old ? (size_t)1 << matcher->bucket_bits : 0;

	if (!buckets)
		return shunt_fail_memory();
	for (size_t i = 0; i < (size_t)1 << bits; i++) {
		list_init(&buckets[i].posted);
		list_init(&buckets[i].kept);
		list_init(&buckets[i].kept_for_any);
	}
	matcher->buckets = buckets;
	matcher->bucket_bits = bits;
	for (size_t i = 0; i < old_count; i++) {
		list_for_each(req, &old[i].posted, struct shunt_req, link)
			list_append(&bucket_of(matcher, envelope_of(req))->posted, &req->link);
		list_for_each(message, &old[i].kept, struct shunt_message, bucket_entry)
			list_append(&bucket_of(matcher, message->envelope)->kept,
				    &message->bucket_entry);
		list_for_each(message, &old[i].kept_for_any, struct shunt_message, any_peer_entry)
			list_append(&bucket_of(matcher, from_any(message->envelope))->kept_for_any,
				    &message->any_peer_entry);
	}
	free(old);
	return 0;
}

/* Without memory to grow, the table merely gets slower. */
static void make_room(struct shunt_matcher *matcher)
{
	if (unlikely((matcher->posted + matcher->unexpected) >> matcher->bucket_bits > 1))
		rehash(matcher, matcher->bucket_bits + 1);
}

int shunt_matcher_open(struct shunt *ctx)
{
	list_init(&ctx->matcher.wild);
	for (int i = 0; i < SHUNT_CLASSES; i++)
		list_init(&ctx->matcher.arrivals[i]);
	return rehash(&ctx->matcher, FIRST_BUCKET_BITS);
}

void shunt_matcher_close(struct shunt *ctx)
{
	for (int i = 0; i < SHUNT_CLASSES; i++)
		list_for_each(message, &ctx->matcher.arrivals[i], struct shunt_message, arrival)
			free(message);
	free(ctx->matcher.buckets);
}

void shunt_match_post(struct shunt_req *req)
{
	struct shunt_matcher *matcher = &req->ctx->matcher;
	bool wild = req->message.ignore;

	make_room(matcher);
	req->state = SHUNT_REQ_POSTED;
	req->message.order = matcher->next_order++;
	list_append(wild ? &matcher->wild : &bucket_of(matcher, envelope_of(req))->posted,
		    &req->link);
	matcher->posted++;
	matcher->posted_for_any += req->message.rank == SHUNT_ANY_PEER;
}

void shunt_match_unpost(struct shunt_req *req)
{
	list_remove(&req->link);
	req->state = SHUNT_REQ_STARTED;
	req->ctx->matcher.posted--;
	req->ctx->matcher.posted_for_any -= req->message.rank == SHUNT_ANY_PEER;
}

/* The oldest matching receive on a list, if it is older than `best`; else `best`. */
static always_inline struct shunt_req *
older_match(struct list *receives, struct shunt_envelope envelope, struct shunt_req *best)
{
	list_for_each(req, receives, struct shunt_req, link) {
		if (best && best->message.order < req->message.order)
			break;
		if (matches(envelope_of(req), req->message.ignore, envelope))
			return req;
	}
	return best;
}

struct shunt_req *shunt_match_request(struct shunt *ctx, struct shunt_envelope envelope)
{
	struct shunt_matcher *matcher = &ctx->matcher;
	struct shunt_req *req = older_match(&bucket_of(matcher, envelope)->posted, envelope, NULL);

	if (matcher->posted_for_any)
		req = older_match(&bucket_of(matcher, from_any(envelope))->posted, envelope, req);
	return older_match(&matcher->wild, envelope, req);
}

static size_t data_size(const struct shunt_extent *extent, unsigned int flags)
{
	return flags & SHUNT_EXTENT_PUSHED ? extent->len
					   : shunt_extent_len(flags) - sizeof(*extent);
}

struct shunt_message *shunt_match_keep(struct shunt_peer *peer, struct shunt_envelope envelope,
				       const struct shunt_extent *extent, unsigned int flags)
{
	struct shunt *ctx = peer->ctx;
	size_t size = data_size(extent, flags);
	struct shunt_message *message = shunt_pool_get(&ctx->pool, sizeof(*message) + size);

	if (!message) {
		shunt_peer_starved(peer);
		return NULL;
	}
	make_room(&ctx->matcher);
	message->peer = peer;
	message->envelope = envelope;
	message->flags = flags;
	message->arrived = 0;
	message->extent = *extent;
	list_append(&bucket_of(&ctx->matcher, envelope)->kept, &message->bucket_entry);
	list_append(&bucket_of(&ctx->matcher, from_any(envelope))->kept_for_any,
		    &message->any_peer_entry);
	list_append(&ctx->matcher.arrivals[shunt_class(envelope.channel)], &message->arrival);
	ctx->matcher.unexpected++;
	ctx->stats.unexpected_bytes += size + SHUNT_MESSAGE_COST;
	ctx->stats.unexpected_peak = MAX(ctx->stats.unexpected_peak, ctx->stats.unexpected_bytes);
	if (!shunt_team_is_freed(ctx, envelope.channel >> SHUNT_LANE_BITS))
		return message;
	shunt_match_discard(message);
	return NULL;
}

struct shunt_message *shunt_match_message(struct shunt *ctx, struct shunt_envelope envelope,
					  uint64_t ignore)
{
	struct shunt_matcher *matcher = &ctx->matcher;

	if (ignore) {
		list_for_each(message, &matcher->arrivals[shunt_class(envelope.channel)],
			      struct shunt_message, arrival)
			if (matches(envelope, ignore, message->envelope))
				return message;
	} else if (envelope.rank == SHUNT_ANY_PEER) {
		list_for_each(message, &bucket_of(matcher, envelope)->kept_for_any,
			      struct shunt_message, any_peer_entry)
			if (matches(envelope, 0, message->envelope))
				return message;
	} else {
		list_for_each(message, &bucket_of(matcher, envelope)->kept, struct shunt_message,
			      bucket_entry)
			if (matches(envelope, 0, message->envelope))
				return message;
	}
	return NULL;
}

struct shunt_message *shunt_match_offer(struct shunt *ctx, struct shunt_envelope envelope,
					uint32_t request)
{
	list_for_each(message, &bucket_of(&ctx->matcher, envelope)->kept, struct shunt_message,
		      bucket_entry)
		if (matches(envelope, 0, message->envelope) &&
		    !(message->flags & SHUNT_EXTENT_PUSHED) && message->extent.request == request)
			return message;
	return NULL;
}

void shunt_match_drop(struct shunt_message *message)
{
	struct shunt_peer *peer = message->peer;
	struct shunt *ctx = peer->ctx;
	size_t size = data_size(&message->extent, message->flags);
	bool pushed = message->flags & SHUNT_EXTENT_PUSHED;
	unsigned int class = shunt_class(message->envelope.channel);

	if (peer->pushed_message == message)
		peer->pushed_message = NULL;
	list_remove(&message->bucket_entry);
	list_remove(&message->any_peer_entry);
	list_remove(&message->arrival);
	ctx->matcher.unexpected--;
	ctx->stats.unexpected_bytes -= size + SHUNT_MESSAGE_COST;
	shunt_pool_put(&ctx->pool, message, sizeof(*message) + size);
	if (pushed)
		shunt_credit_return(peer, class, size);
}

void shunt_match_purge(struct shunt_team *team)
{
	for (int i = 0; i < SHUNT_CLASSES; i++)
		list_for_each(message, &team->ctx->matcher.arrivals[i], struct shunt_message,
			      arrival)
			if (message->envelope.channel >> SHUNT_LANE_BITS == team->id)
				shunt_match_discard(message);
}
