// SPDX-License-Identifier: MIT
/* Packets over an established tcp path, and its end. */
#include <linux/sockios.h>
#include <sys/ioctl.h>

#include "pair.h"

static char destination[TCP_PACKET_MAX];

static int set_up(void **state)
{
	int error = pair_set_up(state);

	pair_connect(1);
	return error;
}

static void fill_socket(struct side *side, size_t len, unsigned int flags)
{
	while (side_send(side, len, flags))
		;
}

static void drain(void)
{
	a->rail->ops->flush(a->rail);
	b->rail->ops->flush(b->rail);
	STEP_UNTIL(a->received == b->sent && b->received == a->sent, a, b);
}

static void random_traffic(void **state)
{
	static const int small = 96 * KIB;
	unsigned int seed = 1;
	unsigned int refused = 0;

	assert_false(setsockopt(socket_of(a), SOL_SOCKET, SO_SNDBUF, &small, sizeof(small)));
	for (int i = 0; i < 20000; i++) {
		struct side *side = rand_r(&seed) % 2 ? a : b;
		size_t most = rand_r(&seed) % 50 ? (size_t)1 << rand_r(&seed) % 16 : TCP_PACKET_MAX;
		size_t len = rand_r(&seed) % 8 ? rand_r(&seed) % (most + 1) : most;

		refused += !side_send(side, len, rand_r(&seed) % 4);
		if (rand_r(&seed) % 8 == 0) {
			b->place = rand_r(&seed) % 2 ? destination : NULL;
			side_step(side);
		}
	}
	b->place = destination;
	drain();
	assert_true(refused && b->placed && a->sent > 1000 && b->sent > 1000);
}

static void packets_arrive_byte_by_byte(void **state)
{
	for (uint32_t i = 0; i < 4; i++) {
		struct shunt_header header = { .sequence = i, .len = i * 5 };
		char bytes[sizeof(header) + 15];

		memcpy(bytes, &header, sizeof(header));
		memcpy(bytes + sizeof(header), side_payload(i), header.len);
		b->place = i % 2 ? destination : NULL;
		for (size_t at = 0; at < sizeof(header) + header.len; at++) {
			assert_int_equal(b->received, i);
			assert_int_equal(write(socket_of(a), bytes + at, 1), 1);
			pair_settle(b, NULL);
		}
		STEP_UNTIL(b->received == i + 1, b, NULL);
	}
	assert_int_equal(b->placed, 2);
}

static void place_may_come_late(void **state)
{
	struct shunt_header header = { .len = 100 };
	const char *payload = side_payload(0);

	assert_int_equal(write(socket_of(a), &header, sizeof(header)), sizeof(header));
	assert_int_equal(write(socket_of(a), payload, 40), 40);
	STEP_UNTIL(tcp_link_of(b->path)->input.payload_len == 40, b, NULL);
	b->place = destination;
	assert_int_equal(write(socket_of(a), payload + 40, 60), 60);
	STEP_UNTIL(b->received, b, NULL);
	assert_int_equal(b->placed, 1);
}

static void lone_packet_is_one_call(void **state)
{
	for (size_t len = 0; len <= 32 * KIB; len = 2 * len + 1) {
		assert_true(side_send(a, len, 0));
		assert_int_equal(a->stats.doorbells, a->sent);
		STEP_UNTIL(b->received == a->sent, b, NULL);
	}
}

static void burst_is_one_call(void **state)
{
	for (int i = 0; i < 500; i++)
		assert_true(side_send(a, 8, SHUNT_SEND_MORE));
	assert_int_equal(a->stats.doorbells, 0);
	drain();
	assert_int_equal(a->stats.doorbells, 1);
	assert_true(side_send(a, 32, SHUNT_SEND_MORE));
	assert_true(side_send(a, 40 * KIB, 0));
	STEP_UNTIL(b->received == a->sent, b, NULL);
	assert_int_equal(a->stats.doorbells, 2);
}

static void flush_releases_the_last_segment(void **state)
{
	int unsent;

	/* The window has to be open wide enough for the whole packet. */
	for (int i = 0; i < 20; i++) {
		assert_true(side_send(a, 33 * KIB, 0));
		drain();
		pair_exchange();
	}
	assert_true(side_send(a, 33 * KIB, SHUNT_SEND_MORE));
	assert_false(ioctl(socket_of(a), SIOCOUTQNSD, &unsent));
	assert_true(unsent > 0);
	a->rail->ops->flush(a->rail);
	assert_false(ioctl(socket_of(a), SIOCOUTQNSD, &unsent));
	assert_int_equal(unsent, 0);
	drain();
}

static void stable_payload_is_not_copied(void **state)
{
	const struct tcp_output *output = &tcp_link_of(a->path)->output;

	b->place = destination;
	fill_socket(a, TCP_PACKET_MAX, SHUNT_SEND_STABLE);
	assert_true(output->rest_len > 0);
	assert_int_equal(output->tail, sizeof(struct shunt_header));
	drain();
	assert_int_equal(b->placed, a->sent);
	assert_null(output->buf);
}

static void armed_rail_wakes(void **state)
{
	while (!tcp_link_of(a->path)->hot)
		pair_exchange();
	a->rail->ops->arm(a->rail);
	assert_false(would_wake(a, 0));
	assert_true(side_send(b, 8, 0));
	assert_true(would_wake(a, 10000));

	while (!tcp_link_of(a->path)->hot)
		pair_exchange();
	fill_socket(a, TCP_PACKET_MAX, 0);
	a->rail->ops->arm(a->rail);
	STEP_UNTIL(would_wake(a, 0), b, NULL);
	drain();
	a->rail->ops->arm(a->rail);
	assert_false(would_wake(a, 0));
}

static void paused_receiver_is_not_dead(void **state)
{
	fill_socket(a, TCP_PACKET_MAX, SHUNT_SEND_STABLE);
	hasten_keepalives(a);
	for (int i = 0; i < 25; i++) {
		usleep(100000);
		a->skew += 60 * SECOND;
		side_step(a);
		assert_int_equal(a->verdict, NO_VERDICT);
		assert_int_not_equal(a->rail->ops->contact(a->path), SHUNT_CONTACT_LOST);
		fill_socket(a, TCP_PACKET_MAX, SHUNT_SEND_STABLE);
	}
	drain();
}

static void overlong_packet_is_refused(void **state)
{
	struct shunt_header header = { .len = TCP_PACKET_MAX + 1 };

	assert_int_equal(write(socket_of(b), &header, sizeof(header)), sizeof(header));
	pair_expect(SHUNT_BREAK_UNREACHABLE, "Protocol error", NULL);
	assert_int_equal(a->received, 0);
}

/* Writing to the dead peer's socket would raise SIGPIPE, which ends this program. */
static void last_words_are_delivered(void **state)
{
	struct side gone = *b;
	struct shunt_rail card = *b->rail;

	for (int i = 0; i < 10; i++)
		assert_true(side_send(b, 3000, 0));
	pair_kill(b);
	fill_socket(a, 8, 0);
	pair_expect(SHUNT_BREAK_RETRY, "", NULL);
	assert_int_equal(a->received, 10);

	gone.rail = &card;
	side_connect(a, &gone, 2);
	pair_expect(SHUNT_BREAK_DEAD, "127.0.0.1: Connection refused", NULL);
}

static void closed_inside_an_upcall(void **state)
{
	for (enum upcall upcall = IN_OFFER; upcall <= IN_DELIVER; upcall++) {
		if (a->path)
			side_hang_up(a);
		b->closes = upcall;
		side_connect(a, b, 1 + upcall);
		STEP_UNTIL(a->readies || !a->path, a, b);
		if (upcall >= IN_PLACE) {
			side_send(a, upcall == IN_PLACE ? 2 * TCP_READ_AHEAD : 8, SHUNT_SEND_MORE);
			side_send(a, 8, 0);
		}
		pair_expect(SHUNT_BREAK_RETRY, "", b);
		assert_null(b->path);
		assert_int_equal(b->received, upcall == IN_DELIVER);
	}
}

static void closing_drops_what_is_held(void **state)
{
	assert_true(side_send(b, 8, SHUNT_SEND_MORE));
	side_hang_up(b);
	b->rail->ops->flush(b->rail);
	pair_expect(SHUNT_BREAK_RETRY, "", b);
	assert_int_equal(a->received, 0);
}

static void unwatchable_path_breaks(void **state)
{
	close(a->epoll);
	a->epoll = -1;
	fill_socket(a, TCP_PACKET_MAX, 0);
	pair_expect(SHUNT_BREAK_UNREACHABLE, "Bad file descriptor", NULL);
}

#define CASE(name) cmocka_unit_test_setup_teardown(name, set_up, pair_tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		CASE(random_traffic),
		CASE(packets_arrive_byte_by_byte),
		CASE(place_may_come_late),
		CASE(lone_packet_is_one_call),
		CASE(burst_is_one_call),
		CASE(flush_releases_the_last_segment),
		CASE(stable_payload_is_not_copied),
		CASE(armed_rail_wakes),
		CASE(paused_receiver_is_not_dead),
		CASE(overlong_packet_is_refused),
		CASE(last_words_are_delivered),
		CASE(closed_inside_an_upcall),
		CASE(closing_drops_what_is_held),
		CASE(unwatchable_path_breaks),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
