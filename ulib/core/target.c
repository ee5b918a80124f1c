// SPDX-License-Identifier: MIT
/* The target's side of one-sided operations: their packets, and waiting for notifications. */
#include "core/window.h"

static void answer(struct shunt_peer *peer, const struct shunt_header *question, uint16_t flags,
		   uint64_t value)
{
	shunt_post(peer,
		   (struct shunt_header){ .type = SHUNT_PACKET_REPLY,
					  .flags = flags,
					  .id = question->rank,
					  .tag = value },
		   NULL, 0);
}

/* Origins check bounds, so a packet that misses its window came after the window was freed. */
void shunt_on_put(struct shunt_peer *peer, const struct shunt_header *header, const void *payload)
{
	void *place = shunt_window_at(peer->ctx, header->id, header->tag, header->len);

	if (place && place != payload)
		shunt_copy(place, payload, header->len);
}

void shunt_on_notify(struct shunt_peer *peer, const struct shunt_header *header,
		     const void *payload)
{
	struct shunt_window *window = shunt_window_find(peer->ctx, header->id);

	if (window && header->rank < window->notification_count)
		atomic_store_explicit(&window->notifications[header->rank], header->tag,
				      memory_order_release);
}

void shunt_on_get(struct shunt_peer *peer, const struct shunt_header *header, const void *payload)
{
	struct shunt_req *req = NULL;
	uint64_t len;
	void *source;

	memcpy(&len, payload, sizeof(len));
	source = shunt_window_at(peer->ctx, header->id, header->tag, len);
	if (source)
		req = shunt_req_new(peer->ctx, SHUNT_REQ_SERVE, peer,
				    &shunt_window_find(peer->ctx, header->id)->serving);
	if (!req) {
		answer(peer, header, SHUNT_REPLY_REFUSED, 0);
		return;
	}
	req->buf = source;
	req->len = len;
	req->remote = header->rank;
	shunt_bulk_stream(req);
}

uint64_t shunt_atomic_apply(void *word, enum shunt_packet_type type, const uint64_t *operands)
{
	uint64_t old = operands[0];

	if (type == SHUNT_PACKET_FETCH_ADD)
		return atomic_fetch_add((_Atomic uint64_t *)word, operands[0]);
	atomic_compare_exchange_strong((_Atomic uint64_t *)word, &old, operands[1]);
	return old;
}

void shunt_on_atomic(struct shunt_peer *peer, const struct shunt_header *header,
		     const void *payload)
{
	void *word = shunt_window_at(peer->ctx, header->id, header->tag, sizeof(uint64_t));
	uint64_t operands[2] = { 0 };

	memcpy(operands, payload, header->len);
	if (word && (uintptr_t)word % sizeof(uint64_t) == 0)
		answer(peer, header, 0, shunt_atomic_apply(word, header->type, operands));
	else
		answer(peer, header, SHUNT_REPLY_REFUSED, 0);
}

void shunt_on_flush(struct shunt_peer *peer, const struct shunt_header *header, const void *payload)
{
	answer(peer, header, 0, header->tag);
}

static bool take_notification(struct shunt_window *window, unsigned int first, unsigned int count,
			      unsigned int *slot, uint64_t *value)
{
	for (unsigned int i = first; i < first + count; i++) {
		uint64_t taken;

		if (!atomic_load_explicit(&window->notifications[i], memory_order_relaxed))
			continue;
		/* Pairs with the release in put_mapped() or shunt_on_notify(). */
		taken = atomic_exchange_explicit(&window->notifications[i], 0,
						 memory_order_acquire);
		if (slot)
			*slot = i;
		if (value)
			*value = taken;
		return true;
	}
	return false;
}

static int await_notification(struct shunt_window *window, unsigned int first, unsigned int count,
			      unsigned int *slot, uint64_t *value, int timeout_ms)
{
	struct shunt_waiter waiter = { .timeout_ms = timeout_ms };
	struct shunt_team *team = window->team;

	while (!take_notification(window, first, count, slot, value)) {
		if (team->dead)
			return shunt_peer_error(team->dead);
		if (!shunt_wait_step(team->ctx, &waiter))
			return shunt_time_out(timeout_ms, NULL, "to set a notification");
	}
	return 0;
}

int shunt_notify_wait(struct shunt_window *window, unsigned int first, unsigned int count,
		      unsigned int *slot, uint64_t *value, int timeout_ms)
{
	int ret = window ? shunt_check_timeout(timeout_ms) : shunt_fail_null("the window");

	if (!ret && (!count || first >= window->notification_count ||
		     count > window->notification_count - first))
		ret = shunt_fail(count ? -ERANGE : -EINVAL,
				 "%u slots from %u are not among this rank's %u notifications",
				 count, first, window->notification_count);
	ret = ret ?: shunt_enter(window->team->ctx);
	if (ret)
		return ret;
	shunt_pause(window->team->ctx);
	window->users++;
	ret = await_notification(window, first, count, slot, value, timeout_ms);
	window->users--;
	return shunt_leave(window->team->ctx, ret);
}
