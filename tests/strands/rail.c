// SPDX-License-Identifier: MIT
/*
 * Mock rails, which the linker takes in place of tcp and of the verbs plug-in. They
 * give the verdicts that those give, and take every liberty that rail.h allows.
 */
#include <stdio.h>

#include "base/plugin.h"
#include "wire.h"

#define QUEUE_MAX (192 * KIB)
#define PINS_MAX 4096

/* A key is an index here. */
static struct pin {
	const struct rail *rail;
	const char *buf;
	size_t len;
	unsigned int access;
} pins[PINS_MAX];

static struct end *end_of(struct shunt_path *path)
{
	struct end *end = container_of(path, struct end, path);

	CHECK(!end->closed);
	return end;
}

static struct rail *rail_of(struct shunt_rail *base)
{
	return container_of(base, struct rail, base);
}

static int reaches(struct shunt_rail *base, const void *address, size_t len)
{
	return job.one_subnet || base->address[0] == *(const uint8_t *)address ? SHUNT_REACH_DIRECT
									       : SHUNT_REACH_NONE;
}

static int connect_path(struct shunt_rail *base, int rank, uint32_t epoch, const void *address,
			size_t len, struct shunt_path **path)
{
	struct end *end =
		wire_connect(rail_of(base), &rails[rank][*(const uint8_t *)address], epoch);

	end->taken = true;
	*path = &end->path;
	return 0;
}

static void close_path(struct shunt_path *path)
{
	wire_close(end_of(path));
}

static void release(struct end *end)
{
	list_for_each(frame, &end->out, struct frame, link)
		frame->held = false;
}

static int send_packet(struct shunt_path *path, const struct shunt_header *header,
		       const void *payload, unsigned int flags)
{
	struct end *end = end_of(path);
	struct frame *frame;

	CHECK(end->ready && header->len <= path->rail->packet_max);
	if (end->queued > QUEUE_MAX || !random_below(16))
		return -EAGAIN;
	frame = wire_send(end, FRAME_PACKET, payload, header->len);
	frame->header = *header;
	frame->held = true;
	if (!(flags & SHUNT_SEND_STABLE))
		frame_read(frame);
	if (!(flags & SHUNT_SEND_MORE))
		release(end);
	return 0;
}

static void flush(struct shunt_rail *base)
{
	list_for_each(end, &rail_of(base)->ends, struct end, link)
		release(end);
}

/* As on InfiniBand, an RDMA dial over a cut never gets a verdict. */
static enum shunt_contact contact(struct shunt_path *path)
{
	struct end *end = end_of(path);

	if (!has_rdma(end->rail) && has_lasted(end->unanswered_at, SECOND))
		return SHUNT_CONTACT_LOST;
	return !end->unanswered_at && list_empty(&end->out) && (end->ready || !has_rdma(end->rail))
		       ? SHUNT_CONTACT_MADE
		       : SHUNT_CONTACT_UNKNOWN;
}

void check_key(const struct rail *rail, uint32_t key, const void *buf, size_t len,
	       unsigned int access)
{
	const struct pin *pin = &pins[key % PINS_MAX];

	CHECK(pin->rail == rail && !(access & ~pin->access));
	CHECK((const char *)buf >= pin->buf && (const char *)buf + len <= pin->buf + pin->len);
}

static int pin(struct shunt_rail *base, void *buf, size_t len, unsigned int access,
	       struct shunt_key *key)
{
	static uint32_t next;

	if (!random_below(16))
		return -ENOMEM;
	while (pins[++next % PINS_MAX].rail)
		;
	pins[next % PINS_MAX] = (struct pin){ rail_of(base), buf, len, access };
	key->local = key->remote = next;
	return 0;
}

static void unpin(struct shunt_rail *base, struct shunt_key *key)
{
	CHECK(pins[key->local % PINS_MAX].rail == rail_of(base));
	pins[key->local % PINS_MAX].rail = NULL;
}

static void start_transfer(struct shunt_path *path, struct shunt_transfer *transfer)
{
	struct end *end = end_of(path);
	struct frame *frame = wire_send(end, FRAME_TRANSFER, transfer->put ? transfer->local : NULL,
					transfer->put ? transfer->len : 0);

	CHECK(end->ready && transfer->len);
	frame->transfer = transfer;
	frame->order = *transfer;
	release(end);
}

static void finish_transfer(struct end *end, const struct frame *frame)
{
	struct shunt_transfer *transfer = frame->transfer;

	check_key(end->rail, transfer->local_key, transfer->local, transfer->len,
		  transfer->put ? 0 : SHUNT_ACCESS_LOCAL_WRITE);
	memcpy(transfer->local, frame->data, frame->len);
	end->rail->host->ops->transferred(&end->path, transfer);
}

/* A stream may put half of a packet in place, and the rest later. Returns whether it is done. */
static bool take_packet(struct end *end, const struct frame *frame)
{
	const struct shunt_host_ops *ops = end->rail->host->ops;
	size_t half = frame->len / 2;
	char *place = end->place;

	if (place && end->severed_at)
		return false;
	if (!place && !has_rdma(end->rail) && half > KIB && random_below(2)) {
		end->place = ops->place(&end->path, &frame->header);
		if (end->place) {
			memcpy(end->place, frame->data, half);
			return false;
		}
	}
	if (place)
		memcpy(place + half, frame->data + half, frame->len - half);
	end->place = NULL;
	ops->deliver(&end->path, &frame->header, place ?: frame->data);
	return true;
}

static bool take_frame(struct end *end, const struct frame *frame)
{
	struct shunt_host *host = end->rail->host;

	if (frame->kind == FRAME_PACKET)
		return take_packet(end, frame);
	if (frame->kind == FRAME_TRANSFERRED) {
		finish_transfer(end, frame);
	} else if (frame->kind == FRAME_DIAL) {
		end->taken = host->ops->offer(host, &end->path);
		if (end->taken)
			wire_send(end, FRAME_READY, NULL, 0);
		else
			wire_close(end);
	} else if (!end->taken) {
		end->closed = true;
	} else if (frame->kind == FRAME_RESET) {
		host->ops->broken(&end->path, SHUNT_BREAK_RETRY, "it closed the connection");
	} else if (frame->kind == FRAME_REFUSED) {
		host->ops->broken(&end->path, SHUNT_BREAK_DEAD, "it refused the call");
	} else if (!end->ready) {
		end->ready = true;
		wire_send(end, FRAME_READY, NULL, 0);
		host->ops->ready(&end->path);
	}
	return true;
}

/* A NIC's probes run out of retries, or a kernel's keepalives. */
static void time_out(struct end *end)
{
	const struct shunt_host_ops *ops = end->rail->host->ops;

	if (job.ranks[end->rail->rank].killed)
		ops->broken(&end->path, SHUNT_BREAK_DEAD, "this rank has been killed");
	else if (!has_rdma(end->rail) && has_lasted(end->severed_at, 6 * SECOND))
		ops->broken(&end->path, SHUNT_BREAK_UNREACHABLE, "no answer");
	else if (has_rdma(end->rail) && end->ready &&
		 has_lasted(end->severed_at, 1200 * MILLISECOND))
		ops->broken(&end->path, SHUNT_BREAK_DEAD, "its queue pair no longer answers");
}

static int progress(struct shunt_rail *base)
{
	struct rail *rail = rail_of(base);
	bool unplugged = job.ranks[rail->rank].ports[rail->number].unplugged;
	int count = 0;

	if (base->down != unplugged)
		rail->host->ops->link_changed(rail->host, base, !unplugged);
	list_for_each(end, &rail->ends, struct end, link) {
		list_for_each(frame, &end->in, struct frame, link) {
			if (end->closed || !take_frame(end, frame))
				break;
			frame_free(frame);
			count++;
		}
		if (end->taken && !end->closed)
			time_out(end);
	}
	return count;
}

static void destroy(struct shunt_rail *base)
{
	struct rail *rail = rail_of(base);

	for (int i = 0; i < PINS_MAX; i++)
		CHECK(pins[i].rail != rail);
	list_for_each(end, &rail->ends, struct end, link) {
		CHECK(end->closed || !end->taken);
		if (!end->closed && !list_empty(&end->in))
			wire_close(end);
	}
	rail->host = NULL;
}

static int open_rails(struct shunt_host *host, int first, int count)
{
#define COMMON_OPS                                                                             \
	.reaches = reaches, .connect = connect_path, .close = close_path, .send = send_packet, \
	.contact = contact, .flush = flush, .progress = progress, .destroy = destroy
	static const struct shunt_rail_ops stream_ops = { COMMON_OPS };
	static const struct shunt_rail_ops rdma_ops = { COMMON_OPS, .pin = pin, .unpin = unpin,
							.transfer = start_transfer };

	for (int number = first; number < first + count; number++) {
		struct rail *rail = &rails[host->rank][number];
		bool rdma = has_rdma(rail);

		rail->host = host;
		rail->latency = (10 * MICROSECOND) << random_below(7);
		rail->bytes_per_us = 50U << random_below(5);
		rail->base = (struct shunt_rail){ .ops = rdma ? &rdma_ops : &stream_ops,
						  .address = { (uint8_t)number },
						  .address_len = 1,
						  .packet_max = rdma ? 8 * KIB : 32 * KIB,
						  .eager_max = rdma ? 16 * KIB : 128 * KIB,
						  .pin_min = 4 * KIB,
						  .latency_ns = 10000,
						  .bytes_per_us = 400 };
		snprintf(rail->base.device, sizeof(rail->base.device), "rail%d", number);
		OK(host->ops->add_rail(host, &rail->base));
	}
	return 0;
}

static int open_rdma(struct shunt_host *host)
{
	return open_rails(host, 0, job.rdma_rails);
}

static int open_streams(struct shunt_host *host)
{
	return open_rails(host, job.rdma_rails, job.stream_rails);
}

const struct shunt_transport shunt_transport_tcp = { SHUNT_WIRE_VERSION, open_streams };

const void *shunt_plugin_load(const char *name, const char *symbol)
{
	static const struct shunt_transport verbs = { SHUNT_WIRE_VERSION, open_rdma };

	return &verbs;
}
