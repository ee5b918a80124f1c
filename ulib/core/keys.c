// SPDX-License-Identifier: MIT
/* Pins one buffer on several rails. Each pin counts against the limit, and takes time to make. */
#include "core/pin.h"
#include "core/transfer.h"

/* About how fast a kernel registers memory, in bytes a millisecond. */
#define PIN_RATE 10000000U

void shunt_keys_release(struct shunt *ctx, struct shunt_pins *pins)
{
	for (; pins->rails; pins->rails &= pins->rails - 1)
		shunt_pin_release(ctx, pins->pin[__builtin_ctz(pins->rails)]);
}

/* Returns whether a pin on one more rail is worth having. `rate` is that of one rail. */
static bool add(struct shunt *ctx, struct shunt_pins *pins, struct shunt_pin *pin, uint64_t rate)
{
	uint64_t count;

	if (!pin)
		return false;
	pins->pin[pin->rail->index - 1] = pin;
	pins->rails |= shunt_key_bit(pin->rail->index);
	count = (uint64_t)__builtin_popcount(pins->rails);
	/* Half of the limit is left to other buffers' first pins. */
	return (count + 1) * pin->len <= ctx->cache.limit / 2 &&
	       (pin->kind != SHUNT_PIN_ONCE || (count + 1) * count * rate < PIN_RATE);
}

bool shunt_keys_acquire(struct shunt_req *req, size_t offset, size_t len, unsigned int access,
			const struct shunt_keys *remote, bool once)
{
	struct shunt_peer *peer = req->peer;
	struct shunt_pins *pins = &req->pins;
	const char *buf = req->buf + offset;
	struct shunt *ctx = req->ctx;
	bool more = peer->keyed_rails;

	shunt_keys_release(ctx, pins);
	/* From home on, so that two ends that can afford only one rail pick the same. */
	for (unsigned int i = 0; more && i < peer->strand_count; i++) {
		const struct shunt_strand *strand =
			&peer->strands[((size_t)(peer->home - peer->strands) + i) %
				       peer->strand_count];
		struct shunt_rail *rail = strand->rail;

		if (!(peer->planned & shunt_strand_bit(strand)) ||
		    pins->rails & shunt_key_bit(rail->index) ||
		    (remote && !(remote->rails & shunt_key_bit(strand->remote_rail))))
			continue;
		more = add(ctx, pins,
			   once ? shunt_pin_once(ctx, rail, buf, len, access)
				: shunt_pin_acquire(ctx, rail, buf, len, access, false),
			   strand->rate);
	}
	return pins->rails;
}

void shunt_keys_acquire_all(struct shunt *ctx, struct shunt_pins *pins, const void *buf, size_t len)
{
	unsigned int access =
		SHUNT_ACCESS_LOCAL_WRITE | SHUNT_ACCESS_REMOTE_READ | SHUNT_ACCESS_REMOTE_WRITE;

	for (int i = 1; i < MIN(ctx->rail_count, SHUNT_KEYED_RAILS); i++) {
		struct shunt_pin *pin =
			shunt_pin_acquire(ctx, ctx->rails[i], buf, len, access, true);

		if (pin && !add(ctx, pins, pin, 0))
			return;
	}
}

bool shunt_keys_cover(const struct shunt_req *req, size_t offset, size_t len)
{
	for (unsigned int rails = req->pins.rails; rails; rails &= rails - 1)
		if (!shunt_pin_covers(req->pins.pin[__builtin_ctz(rails)],
				      (uintptr_t)req->buf + offset, len))
			return false;
	return req->pins.rails & req->peer->keyed_rails;
}

struct shunt_keys shunt_keys_of(const struct shunt_pins *pins)
{
	struct shunt_keys keys = { .rails = pins->rails };

	for (unsigned int rails = pins->rails; rails; rails &= rails - 1)
		keys.key[__builtin_ctz(rails)] = pins->pin[__builtin_ctz(rails)]->key.remote;
	return keys;
}

unsigned int shunt_keys_strands(const struct shunt_peer *peer, const struct shunt_pins *pins,
				const struct shunt_keys *remote)
{
	unsigned int strands = 0;

	for_each_strand_in(strand, peer, peer->planned)
		if (pins->rails & shunt_key_bit(strand->rail->index) &&
		    remote->rails & shunt_key_bit(strand->remote_rail))
			strands |= shunt_strand_bit(strand);
	return strands;
}
