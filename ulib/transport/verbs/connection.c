// SPDX-License-Identifier: MIT
/*
 * The life of a path: its handshake, its probes, and the verdict when it ends.
 *
 * The connecting end repeats CONNECT until ACCEPT, and the other repeats ACCEPT
 * until CONFIRM or a first packet. Neither sends a packet before it knows that
 * both queue pairs are ready, so a peer paused in between costs no retries.
 *
 * To a NIC, a closed queue pair and a dead process are the same silence. So an
 * end that closes says CLOSED at once, which waits in the queue of a paused
 * peer; and an end whose retries run out sends ASK before it calls the peer dead.
 */
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "verbs.h"

#define FIRST_RETRY (20 * MILLISECOND)
/* Short, since a link that returns may be the only one left. */
#define LONGEST_RETRY (320 * MILLISECOND)
/* Tries that take about 10 s, and over 1 s. */
#define UNPROVEN_TRIES 35
#define UNRESOLVED_TRIES 9
/* Two of these, the NIC's retries and the questions add up to 2 s. */
#define PROBE_INTERVAL (120 * MILLISECOND)
#define ASK_INTERVAL (50 * MILLISECOND)
#define ASK_TRIES 3
/*
 * Destroying a queue pair early would lose the shared receive buffers that it
 * has taken, and free its number while completions still bear it. Not every
 * device reports the last of them, so it outlasts these notices: 300 ms.
 */
#define CLOSED_TRIES 4
/* Over the 3 s for which Linux keeps a packet while it looks for the next hop. */
#define LINGER_TRIES 15

enum kind {
	CONNECT = 1,
	ACCEPT,
	CONFIRM,
	/* No queue pair could be made. */
	REFUSE,
	/* Also the answer to a message about a path that the receiver does not have. */
	CLOSED,
	ASK,
	/* Answers ASK: this end did not close. */
	OPEN,
};

static uint64_t now_of(struct verbs_rail *rail)
{
	return rail->host->ops->now(rail->host);
}

static void schedule(struct verbs_path *path, uint64_t when)
{
	struct verbs_rail *rail = rail_of(path);

	path->due = when;
	rail->due = MIN(rail->due, when);
	rail->host->ops->tick_by(rail->host, when);
}

static void enter(struct verbs_path *path, enum verbs_state state)
{
	if (state > PATH_READY)
		shunt_verbs_stop_path(path);
	path->state = state;
	path->tries = 0;
}

void shunt_verbs_fail(struct verbs_path *path, enum shunt_break verdict, const char *format, ...)
{
	va_list args;

	if (path->state >= PATH_FAILED)
		return;
	va_start(args, format);
	vsnprintf(path->why, sizeof(path->why), format, args);
	va_end(args);
	path->verdict = verdict;
	enter(path, PATH_FAILED);
	schedule(path, now_of(rail_of(path)));
}

void shunt_verbs_fail_rail(struct verbs_rail *rail, const char *why)
{
	rail->failed = true;
	rail->due = 0;
	rail->host->ops->tick_by(rail->host, now_of(rail));
	list_for_each(path, &rail->paths, struct verbs_path, link)
		shunt_verbs_fail(path, SHUNT_BREAK_UNREACHABLE, "%s", why);
}

static int tell(struct verbs_path *path, enum kind kind)
{
	struct verbs_message message = {
		.kind = kind,
		.epoch = path->base.epoch,
		.to_rank = path->base.rank,
		.from = path->local,
		.to = path->remote,
		.witness = path->witness ? path->witness->qp_num : 0,
	};

	return shunt_verbs_send_datagram(rail_of(path), &path->address, &message);
}

static void answer(struct verbs_rail *rail, const struct verbs_message *heard, enum kind kind)
{
	struct verbs_message message = {
		.kind = kind,
		.epoch = heard->epoch,
		.to_rank = heard->from_rank,
		.from = heard->to,
		.to = heard->from,
	};

	shunt_verbs_send_datagram(rail, &heard->sender, &message);
}

static uint64_t backoff(unsigned int tries)
{
	return MIN(FIRST_RETRY << MIN(tries, 8), LONGEST_RETRY);
}

/*
 * Sends one more try and schedules the next. A full queue costs no try, and
 * nor does the first wait for a next hop; later ones count as lost datagrams.
 */
static int repeat(struct verbs_path *path, enum kind kind, uint64_t interval)
{
	int err = path->orphaned ? 0 : tell(path, kind);
	bool soon;

	path->unresolved = err == -EINPROGRESS ? path->unresolved + 1 : 0;
	soon = err == -EAGAIN || path->unresolved == 1;
	path->tries += !soon;
	schedule(path, now_of(rail_of(path)) + (soon ? MILLISECOND : interval));
	if (err == -EAGAIN || err == -EINPROGRESS)
		return 0;
	/* Looking for a route that is not there can take the kernel a second. */
	path->orphaned |= err != 0;
	return err;
}

static void fail_route(struct verbs_path *path, int err)
{
	shunt_verbs_fail(path, SHUNT_BREAK_UNREACHABLE, "no route to its port: %s", strerror(-err));
}

static void shake_hands(struct verbs_path *path)
{
	bool connecting = path->state == PATH_CONNECTING;
	int err;

	if (connecting && !path->base.rail->proven && path->tries >= UNPROVEN_TRIES) {
		shunt_verbs_fail(path, SHUNT_BREAK_UNREACHABLE,
				 "no answer in 10 s, and no peer has ever answered on this port");
		return;
	}
	err = repeat(path, connecting ? CONNECT : ACCEPT, backoff(path->tries));
	if (err)
		fail_route(path, err);
}

int shunt_verbs_connect(struct shunt_rail *base, int rank, uint32_t epoch, const void *address,
			size_t len, struct shunt_path **result)
{
	struct verbs_address remote = { 0 };
	struct verbs_path *path;
	int err;

	memcpy(&remote, address, MIN(len, sizeof(remote)));
	err = shunt_verbs_create_path(verbs_rail(base), &remote, &path);
	if (err)
		return err;
	path->base.rank = rank;
	path->base.epoch = epoch;
	shake_hands(path);
	*result = &path->base;
	return 0;
}

void shunt_verbs_close(struct shunt_path *base)
{
	struct verbs_path *path = verbs_path(base);

	enter(path, PATH_CLOSED);
	repeat(path, CLOSED, backoff(0));
}

/* A path that the NIC has is never called lost: closing it would forestall the NIC's verdict. */
enum shunt_contact shunt_verbs_contact(struct shunt_path *base)
{
	struct verbs_path *path = verbs_path(base);

	if (path->state == PATH_READY && shunt_verbs_answered(path))
		return SHUNT_CONTACT_MADE;
	if (path->state < PATH_READY && path->unresolved >= UNRESOLVED_TRIES)
		return SHUNT_CONTACT_LOST;
	return SHUNT_CONTACT_UNKNOWN;
}

/* All paths probe at the same instants, so that an idle rank wakes once for them. */
static void schedule_probe(struct verbs_path *path, uint64_t now)
{
	path->probed = path->completed;
	schedule(path, now - now % PROBE_INTERVAL + PROBE_INTERVAL);
}

void shunt_verbs_announce(struct verbs_path *path)
{
	enter(path, PATH_READY);
	shunt_verbs_allow_sends(path);
	path->announced = true;
	schedule_probe(path, now_of(rail_of(path)));
	rail_of(path)->host->ops->ready(&path->base);
}

static int meet(struct verbs_path *path, const struct verbs_message *message)
{
	path->remote = message->from;
	path->remote_witness = message->witness;
	return shunt_verbs_start_path(path);
}

static void hear_connect(struct verbs_rail *rail, const struct verbs_message *message)
{
	struct verbs_path *path;

	if (shunt_verbs_create_path(rail, &message->sender, &path)) {
		answer(rail, message, REFUSE);
		return;
	}
	path->base.rank = (int)message->from_rank;
	path->base.epoch = message->epoch;
	path->state = PATH_ACCEPTING;
	if (meet(path, message)) {
		shunt_verbs_destroy_path(path);
		answer(rail, message, REFUSE);
	} else if (!rail->host->ops->offer(rail->host, &path->base)) {
		shunt_verbs_close(&path->base);
	} else if (path->state == PATH_ACCEPTING) {
		shake_hands(path);
	}
}

static void hear_accept(struct verbs_path *path, const struct verbs_message *message)
{
	int err = path->state == PATH_CONNECTING ? meet(path, message) : 0;

	if (err) {
		fail_route(path, err);
		return;
	}
	tell(path, CONFIRM);
	if (path->state == PATH_CONNECTING)
		shunt_verbs_announce(path);
}

/* The peer lives and did not close, so the fabric lost every try. */
static void acquit(struct verbs_path *path)
{
	if (path->completed)
		shunt_verbs_fail(path, SHUNT_BREAK_RETRY, "the NIC ran out of retries");
	else
		shunt_verbs_fail(path, SHUNT_BREAK_UNREACHABLE,
				 "datagrams pass but RC packets do not; check the switches' MTU");
}

static void hear_about(struct verbs_path *path, const struct verbs_message *message)
{
	switch (message->kind) {
	case ACCEPT:
		hear_accept(path, message);
		break;
	case CONFIRM:
		if (path->state == PATH_ACCEPTING)
			shunt_verbs_announce(path);
		break;
	case REFUSE:
		shunt_verbs_fail(path, SHUNT_BREAK_UNREACHABLE,
				 "it cannot set up a queue pair; check its ulimit -l and routes");
		break;
	case CLOSED:
		path->orphaned = true;
		shunt_verbs_fail(path, SHUNT_BREAK_RETRY, "it closed the connection");
		break;
	case ASK:
		tell(path, OPEN);
		/* fall through */
	case OPEN:
		if (path->state == PATH_SUSPECT)
			acquit(path);
		break;
	default:
		break;
	}
}

static bool same_end(struct verbs_end one, struct verbs_end other)
{
	return one.qpn == other.qpn && one.psn == other.psn;
}

/* One end must be known to both sides, and the other must not contradict. */
static bool concerns(const struct verbs_message *message, const struct verbs_path *path)
{
	bool ours = same_end(message->to, path->local);
	bool theirs = path->remote.qpn && same_end(message->from, path->remote);

	return message->from_rank == (uint32_t)path->base.rank &&
	       message->epoch == path->base.epoch &&
	       (ours ? theirs || !path->remote.qpn : theirs && !message->to.qpn);
}

void shunt_verbs_hear(struct verbs_rail *rail, const struct verbs_message *message)
{
	struct verbs_path *found = NULL;

	/* These start a queue pair, and will come again. */
	if ((message->kind == CONNECT || message->kind == ACCEPT) &&
	    shunt_verbs_must_resolve(&rail->port, &message->sender))
		return;
	list_for_each(path, &rail->paths, struct verbs_path, link)
		if (concerns(message, path))
			found = path;
	if (found && found->state < PATH_FAILED)
		hear_about(found, message);
	else if (!found && message->kind == CONNECT)
		hear_connect(rail, message);
	else if (message->kind == ACCEPT || message->kind == ASK)
		answer(rail, message, CLOSED);
}

static void interrogate(struct verbs_path *path)
{
	if (path->tries < ASK_TRIES && !repeat(path, ASK, ASK_INTERVAL))
		return;
	path->orphaned = true;
	/* Silence says nothing about the peer while this end is cut off. */
	if (!shunt_verbs_is_active(rail_of(path)))
		shunt_verbs_fail(path, SHUNT_BREAK_UNREACHABLE, "the local port is down");
	else
		shunt_verbs_fail(path, SHUNT_BREAK_DEAD, "its queue pair no longer answers");
}

void shunt_verbs_suspect(struct verbs_path *path)
{
	enter(path, PATH_SUSPECT);
	interrogate(path);
}

/* Soft-RoCE blocks the end of a queue pair while one of its packets waits for a next hop. */
static bool lingers(struct verbs_path *path)
{
	const struct verbs_port *port = &rail_of(path)->port;

	return path->tries < CLOSED_TRIES || (path->tries < LINGER_TRIES && path->announced &&
					      port->address.needs & NEEDS_WITNESS &&
					      shunt_verbs_must_resolve(port, &path->address));
}

static void expire(struct verbs_path *path, uint64_t now)
{
	path->due = UINT64_MAX;
	switch (path->state) {
	case PATH_CONNECTING:
	case PATH_ACCEPTING:
		shake_hands(path);
		break;
	case PATH_READY:
		shunt_verbs_probe(path);
		if (path->state == PATH_READY)
			schedule_probe(path, now);
		break;
	case PATH_SUSPECT:
		interrogate(path);
		break;
	case PATH_FAILED:
		path->state = PATH_REPORTED;
		rail_of(path)->host->ops->broken(&path->base, path->verdict, path->why);
		break;
	case PATH_REPORTED:
		break;
	case PATH_CLOSED:
		if (lingers(path))
			repeat(path, CLOSED, backoff(path->tries));
		else
			shunt_verbs_destroy_path(path);
		break;
	}
}

uint64_t shunt_verbs_tick(struct shunt_rail *base, uint64_t now)
{
	struct verbs_rail *rail = verbs_rail(base);

	if (now < rail->due)
		return rail->due;
	/* This process may have been paused itself: no timer acts on an unread answer. */
	shunt_verbs_drain(rail);
	rail->due = UINT64_MAX;
	list_for_each(path, &rail->paths, struct verbs_path, link) {
		if (path->due <= now)
			expire(path, now);
		else
			rail->due = MIN(rail->due, path->due);
	}
	shunt_verbs_report_link(rail);
	return rail->due;
}
