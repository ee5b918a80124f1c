// SPDX-License-Identifier: MIT
/* The wires and the NICs: all that goes on whether or not a rank polls. */
#include "wire.h"

struct rail rails[RANKS_MAX][RAILS_MAX];

static struct end *new_end(struct rail *rail, int rank, uint32_t epoch)
{
	struct end *end = zeroed(sizeof(*end));

	end->path = (struct shunt_path){ .rail = &rail->base, .rank = rank, .epoch = epoch };
	end->rail = rail;
	list_init(&end->out);
	list_init(&end->in);
	list_append(&rail->ends, &end->link);
	return end;
}

struct end *wire_connect(struct rail *from, struct rail *to, uint32_t epoch)
{
	struct end *end = new_end(from, to->rank, epoch);

	end->far = new_end(to, from->rank, epoch);
	end->far->far = end;
	wire_send(end, FRAME_DIAL, NULL, 0);
	return end;
}

struct frame *wire_send(struct end *end, enum frame_kind kind, const void *source, size_t len)
{
	struct frame *frame = malloc(sizeof(*frame) + len);
	struct rail *rail = end->rail;

	CHECK(frame);
	rail->free_at = MAX(rail->free_at, job.now) + len * MICROSECOND / rail->bytes_per_us;
	*frame = (struct frame){ .kind = kind,
				 .due = rail->free_at + rail->latency + random_below(rail->latency),
				 .source = source,
				 .len = len };
	list_append(&end->out, &frame->link);
	end->queued += len;
	return frame;
}

void frame_read(struct frame *frame)
{
	if (frame->source)
		memcpy(frame->data, frame->source, frame->len);
	frame->source = NULL;
}

void frame_free(struct frame *frame)
{
	list_remove(&frame->link);
	free(frame);
}

static void discard(struct list *frames)
{
	list_for_each(frame, frames, struct frame, link)
		frame_free(frame);
}

/* The tail is lost. What comes before it has left, and may arrive however late. */
static void hang_up(struct end *end)
{
	bool lost = false;

	list_for_each(frame, &end->out, struct frame, link) {
		lost |= frame->held || !random_below(4);
		if (lost)
			frame_free(frame);
		else
			frame_read(frame);
	}
	wire_send(end, FRAME_RESET, NULL, 0);
}

void wire_close(struct end *end)
{
	end->closed = true;
	hang_up(end);
}

static bool passes(const struct end *from)
{
	const struct rail *source = from->rail, *target = from->far->rail;
	const struct port *out = &job.ranks[source->rank].ports[source->number];
	const struct port *in = &job.ranks[target->rank].ports[target->number];

	/* A kernel answers for a process that has gone; a NIC does not. */
	return !out->cut_out && !out->unplugged && !in->cut_in && !in->unplugged &&
	       !(has_rdma(target) && is_gone(target));
}

static void execute(struct end *target, struct frame *frame)
{
	const struct shunt_transfer *order = &frame->order;
	void *memory = (void *)(uintptr_t)order->remote;
	struct frame *answer;

	check_key(target->rail, order->remote_key, memory, order->len,
		  order->put ? SHUNT_ACCESS_REMOTE_WRITE : SHUNT_ACCESS_REMOTE_READ);
	if (order->put)
		memcpy(memory, frame->data, order->len);
	answer = wire_send(target, FRAME_TRANSFERRED, order->put ? NULL : memory,
			   order->put ? 0 : order->len);
	answer->transfer = frame->transfer;
	frame_read(answer);
	frame_free(frame);
}

static void arrive(struct end *end, struct frame *frame)
{
	if (frame->kind == FRAME_DIAL && is_gone(end->rail)) {
		end->closed = true;
		wire_send(end, FRAME_REFUSED, NULL, 0);
	}
	if (end->closed) {
		frame_free(frame);
		return;
	}
	frame_read(frame);
	if (frame->kind == FRAME_TRANSFER) {
		execute(end, frame);
	} else {
		list_remove(&frame->link);
		list_append(&end->in, &frame->link);
	}
}

static bool step_end(struct end *end)
{
	if (passes(end) && passes(end->far)) {
		end->severed_at = end->unanswered_at = 0;
	} else {
		end->severed_at = end->severed_at ?: job.now;
		if (!list_empty(&end->out))
			end->unanswered_at = end->unanswered_at ?: job.now;
	}
	if (!passes(end) || list_empty(&end->out))
		return false;
	list_for_each(frame, &end->out, struct frame, link) {
		if (frame->held || frame->due > job.now)
			break;
		end->queued -= frame->len;
		arrive(end->far, frame);
	}
	return true;
}

static void free_end(struct end *end)
{
	discard(&end->out);
	discard(&end->in);
	list_remove(&end->link);
	free(end);
}

/* Nothing more can reach the core through it. A dial that was given up lingers for a while. */
static bool is_spent(const struct end *end)
{
	return end->closed ||
	       (!end->taken && list_empty(&end->in) &&
		(list_empty(&end->far->out) || has_lasted(end->severed_at, 3 * SECOND)));
}

bool wire_step(void)
{
	bool moving = false;

	for_each_rank(rank)
	{
		for (int number = 0; number < job.rdma_rails + job.stream_rails; number++) {
			list_for_each(end, &rails[rank][number].ends, struct end, link) {
				moving |= step_end(end);
				if (is_spent(end) && is_spent(end->far)) {
					free_end(end->far);
					free_end(end);
				}
			}
		}
	}
	return moving;
}

void wire_kill(int rank)
{
	job.ranks[rank].killed = true;
	for (int number = job.rdma_rails; number < RAILS_MAX; number++)
		list_for_each(end, &rails[rank][number].ends, struct end, link)
			if (end->taken || !list_empty(&end->in))
				hang_up(end);
}

void wire_clear(void)
{
	for (int rank = 0; rank < RANKS_MAX; rank++) {
		for (int number = 0; number < RAILS_MAX; number++) {
			struct rail *rail = &rails[rank][number];

			if (rail->ends.next)
				list_for_each(end, &rail->ends, struct end, link)
					free_end(end);
			*rail = (struct rail){ .rank = rank, .number = number };
			list_init(&rail->ends);
		}
	}
}
