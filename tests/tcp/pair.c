// SPDX-License-Identifier: MIT
/* What the tests of the tcp rail share. */
#include "pair.h"

#include <fcntl.h>
#include <poll.h>

#define DESCRIPTORS 1024

const struct shunt_transport *const side_transport = &shunt_transport_tcp;

static struct side sides[2];
struct side *const a = &sides[0];
struct side *const b = &sides[1];

static bool was_open[DESCRIPTORS];

static void note_descriptors(void)
{
	for (int fd = 0; fd < DESCRIPTORS; fd++)
		was_open[fd] = fcntl(fd, F_GETFD) >= 0;
}

int pair_set_up(void **state)
{
	int error;

	note_descriptors();
	error = side_open(a, 0, "lo", NULL) ?: side_open(b, 1, "lo", NULL);
	a->frozen = b->frozen = true;
	if (!error)
		pair_settle(a, b);
	return error;
}

void pair_open_hosts(const char *settings_a, const char *settings_b)
{
	note_descriptors();
	assert_int_equal(side_open_in(a, "host0", 0, settings_a), 0);
	assert_int_equal(side_open_in(b, "host1", 1, settings_b), 0);
	a->frozen = b->frozen = true;
}

void pair_kill(struct side *side)
{
	if (side->path)
		side_hang_up(side);
	side_close(side);
}

int pair_tear_down(void **state)
{
	for (int fd = 0; fd < DESCRIPTORS; fd++)
		assert_true(was_open[fd] || fcntl(fd, F_GETFD) != 0);
	pair_kill(a);
	pair_kill(b);
	for (int fd = 0; fd < DESCRIPTORS; fd++)
		assert_true(was_open[fd] || fcntl(fd, F_GETFD) < 0);
	return 0;
}

static bool is_ready(const struct side *side, uint32_t epoch)
{
	return side->path && side->readies && side->path->epoch == epoch;
}

void pair_await(uint32_t epoch)
{
	STEP_UNTIL(is_ready(a, epoch) && is_ready(b, epoch), a, b);
	assert_int_equal(a->path->rank, 1);
	assert_int_equal(b->path->rank, 0);
}

void pair_connect(uint32_t epoch)
{
	side_connect(a, b, epoch);
	pair_await(epoch);
}

void pair_exchange(void)
{
	assert_true(side_send(a, 100, 0));
	assert_true(side_send(b, 100, 0));
	STEP_UNTIL(a->received == b->sent && b->received == a->sent, a, b);
}

void pair_settle(struct side *one, struct side *other)
{
	for (int i = 0; i < 20; i++) {
		side_step(one);
		side_step(other);
	}
}

void pair_pass(uint64_t time, struct side *other)
{
	for (uint64_t end = a->skew + time; a->skew < end; a->skew += 20 * MILLISECOND)
		pair_settle(a, other);
}

void pair_expect(enum shunt_break verdict, const char *why, struct side *other)
{
	STEP_UNTIL(a->verdict != NO_VERDICT, a, other);
	assert_holds(a->why, why);
	assert_int_equal(a->verdict, verdict);
}

struct tcp_engine *engine_of(const struct side *side)
{
	return tcp_rail_of(side->rail)->engine;
}

int socket_of(const struct side *side)
{
	return tcp_link_of(side->path)->watch.fd;
}

void hasten_keepalives(const struct side *side)
{
	static const int options[] = { TCP_KEEPCNT, TCP_KEEPINTVL, TCP_KEEPIDLE };
	static const int one = 1;

	for (size_t i = 0; i < ARRAY_SIZE(options); i++)
		assert_false(
			setsockopt(socket_of(side), IPPROTO_TCP, options[i], &one, sizeof(one)));
}

bool would_wake(const struct side *side, int timeout_ms)
{
	struct pollfd entry = { .fd = side->epoll, .events = POLLIN };

	return poll(&entry, 1, timeout_ms) == 1;
}
