// SPDX-License-Identifier: MIT
/* Who may connect to a tcp rail, and what becomes of those who may not. */
#include <sys/resource.h>

#include "pair.h"

static socklen_t endpoint_of(const struct side *side, union ip_endpoint *endpoint)
{
	const struct ip_card *card = &tcp_rail_of(side->rail)->device->card;

	return shunt_ip_endpoint(endpoint, &card->ips[0], card->port);
}

/* A connection to rank 1 that the test speaks on by hand. */
static int visit(const void *words, size_t len)
{
	int fd = socket(AF_INET, SOCK_STREAM, 0);
	union ip_endpoint endpoint;

	assert_false(connect(fd, &endpoint.any, endpoint_of(b, &endpoint)));
	assert_int_equal(write(fd, words, len), len);
	pair_settle(b, NULL);
	return fd;
}

static bool is_readable(int fd)
{
	char byte;

	return recv(fd, &byte, 1, MSG_PEEK | MSG_DONTWAIT) >= 0 || errno != EAGAIN;
}

static struct tcp_greeting listen_to(int fd, struct side *side)
{
	struct tcp_greeting greeting;

	STEP_UNTIL(is_readable(fd), side, NULL);
	assert_int_equal(recv(fd, &greeting, sizeof(greeting), MSG_WAITALL), sizeof(greeting));
	return greeting;
}

static void assert_dropped(int fd)
{
	char byte;

	STEP_UNTIL(is_readable(fd), b, NULL);
	assert_true(read(fd, &byte, 1) <= 0);
	close(fd);
}

/* Rank 0 calls rank 1, whose port has passed to the returned listener. */
static int call_a_usurper(void)
{
	static const int on = 1;
	struct shunt_rail card = *b->rail;
	struct side gone = { .host = b->host, .rail = &card };
	int fd = socket(AF_INET, SOCK_STREAM, 0);
	union ip_endpoint endpoint;
	socklen_t len = endpoint_of(b, &endpoint);

	pair_kill(b);
	assert_false(setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)));
	assert_false(bind(fd, &endpoint.any, len) || listen(fd, 8));
	side_connect(a, &gone, 1);
	return fd;
}

static void expect_usurper(const void *words, size_t len, const char *why)
{
	int listener = call_a_usurper();
	int fd = accept(listener, NULL, NULL);

	assert_int_equal(listen_to(fd, a).kind, TCP_HELLO);
	assert_int_equal(write(fd, words, len), len);
	pair_expect(SHUNT_BREAK_DEAD, why, NULL);
	close(fd);
	close(listener);
}

static void ranks_connect(void **state)
{
	assert_string_equal(a->rail->device, "lo");
	assert_int_equal(a->rail->address_len, 16);
	assert_holds(a->notes, "lo used: 127.0.0.1");
	pair_connect(7);
	pair_exchange();
	assert_int_equal(b->offers, 1);
}

static void both_call_at_once(void **state)
{
	for (uint32_t lead = 0; lead < 6; lead++) {
		side_connect(b, a, 1 + lead);
		for (uint32_t i = 0; i < lead; i++)
			side_step(b);
		side_connect(a, b, 1 + lead);
		pair_await(1 + lead);
		pair_settle(a, b);
		pair_exchange();
		side_hang_up(a);
		side_hang_up(b);
	}
}

static void declined_caller_retries(void **state)
{
	struct shunt_path *kept;

	pair_connect(2);
	kept = a->path;
	side_connect(a, b, 1);
	pair_expect(SHUNT_BREAK_RETRY, "declined", b);
	a->path = kept;
	a->readies = 1;
	pair_exchange();
}

static void wrong_key(void **state)
{
	b->key++;
	side_connect(a, b, 1);
	pair_expect(SHUNT_BREAK_DEAD, "somebody else answers", b);
	assert_int_equal(b->offers, 0);
}

static void wrong_rank(void **state)
{
	side_connect(a, b, 1);
	b->host.rank = 2;
	pair_expect(SHUNT_BREAK_DEAD, "somebody else answers", b);
	assert_int_equal(b->offers, 0);
}

static void caller_outside_the_job(void **state)
{
	a->host.rank = b->host.size;
	side_connect(a, b, 1);
	pair_expect(SHUNT_BREAK_RETRY, "declined", b);
	assert_int_equal(b->offers, 0);
}

static void proofs_serve_once(void **state)
{
	const struct tcp_greeting hello = { TCP_MAGIC, SHUNT_WIRE_VERSION, TCP_HELLO,
					    .listener = 1 };
	int fd = visit(&hello, sizeof(hello));
	struct tcp_greeting confirm = listen_to(fd, b);

	/* The listener's own proof, under another name. */
	confirm.kind = TCP_CONFIRM;
	assert_int_equal(write(fd, &confirm, sizeof(confirm)), sizeof(confirm));
	assert_dropped(fd);

	fd = visit(&hello, sizeof(hello));
	confirm = listen_to(fd, b);
	confirm.kind = TCP_CONFIRM;
	a->host.ops->prove(&a->host, &confirm, offsetof(struct tcp_greeting, proof), confirm.proof);
	assert_int_equal(b->offers, 0);
	assert_int_equal(write(fd, &confirm, sizeof(confirm)), sizeof(confirm));
	assert_int_equal(listen_to(fd, b).kind, TCP_WELCOME);
	close(fd);

	fd = visit(&hello, sizeof(hello));
	listen_to(fd, b);
	assert_int_equal(write(fd, &confirm, sizeof(confirm)), sizeof(confirm));
	assert_dropped(fd);
	assert_int_equal(b->offers, 1);
}

static void other_version(void **state)
{
	const struct tcp_greeting greeting = { TCP_MAGIC, .version = SHUNT_WIRE_VERSION + 1 };
	size_t len = offsetof(struct tcp_greeting, kind);
	int fd = visit(&greeting, len);

	assert_int_equal(listen_to(fd, b).version, SHUNT_WIRE_VERSION);
	assert_dropped(fd);
	expect_usurper(&greeting, len, "another version");
}

static void other_program_answers(void **state)
{
	expect_usurper("SSH-2.0\r\n", 9, "somebody else answers");
}

static void other_program_hangs_up(void **state)
{
	int listener = call_a_usurper();
	int calls = 0;

	for (; a->verdict == NO_VERDICT; calls++) {
		close(accept(listener, NULL, NULL));
		assert_true(would_wake(a, 10000));
		pair_pass(100 * MILLISECOND, NULL);
	}
	assert_in_range(calls, 3, 20);
	pair_expect(SHUNT_BREAK_UNREACHABLE, "127.0.0.1", NULL);
	close(listener);
}

static void strays_are_bounded(void **state)
{
	const struct tcp_greeting forward = { TCP_MAGIC, SHUNT_WIRE_VERSION, .kind = TCP_WELCOME };
	int silent[300];

	assert_dropped(visit("GET / HTTP/1.0\r\n\r\n", 18));
	assert_dropped(visit(&forward, sizeof(forward)));
	for (size_t i = 0; i < ARRAY_SIZE(silent); i++)
		silent[i] = visit("SH", i % 3);
	assert_in_range(engine_of(b)->visitor_count, 1, 128);
	pair_connect(1);
	b->skew += 10 * SECOND;
	for (size_t i = 0; i < ARRAY_SIZE(silent); i++) {
		assert_int_equal(listen_to(silent[i], b).kind, TCP_AGAIN);
		assert_dropped(silent[i]);
	}
	pair_exchange();
}

/* One end stops for an hour after each step of the handshake in turn, while the other runs. */
static void paused_in_mid_handshake(void **state)
{
	for (uint32_t round = 0; round < 12; round++) {
		struct side *running = round % 2 ? a : b;

		side_connect(a, b, 1 + round);
		for (uint32_t i = 0; i < round / 2; i++)
			side_step(i % 2 ? b : a);
		for (int minute = 0; minute < 60; minute++) {
			pair_settle(running, NULL);
			a->skew += 60 * SECOND;
			b->skew += 60 * SECOND;
		}
		pair_pass(SECOND, b);
		if (a->verdict == SHUNT_BREAK_RETRY)
			side_connect(a, b, 1 + round);
		assert_int_equal(a->verdict, NO_VERDICT);
		pair_await(1 + round);
		side_hang_up(a);
		side_hang_up(b);
	}
}

static void turned_away_again_and_again(void **state)
{
	side_connect(a, b, 1);
	for (int i = 0; i < 30; i++) {
		assert_true(would_wake(b, 10000));
		b->host.ops->run_watches(&b->host);
		assert_true(shunt_tcp_evict(engine_of(b)));
		assert_true(would_wake(a, 10000));
		pair_pass(100 * MILLISECOND, NULL);
		assert_int_equal(a->verdict, NO_VERDICT);
	}
	pair_pass(SECOND, b);
	pair_await(1);
}

/* Allows no descriptor beyond those now open, or lifts that limit. */
static void ration_descriptors(bool on)
{
	struct rlimit limit;
	int lowest_free = on ? dup(0) : -1;

	close(lowest_free);
	assert_false(getrlimit(RLIMIT_NOFILE, &limit));
	limit.rlim_cur = on ? (rlim_t)lowest_free : limit.rlim_max;
	assert_false(setrlimit(RLIMIT_NOFILE, &limit));
}

static void caller_without_descriptors(void **state)
{
	ration_descriptors(true);
	side_connect(a, b, 1);
	ration_descriptors(false);
	pair_expect(SHUNT_BREAK_UNREACHABLE, "ulimit -n", NULL);
}

static void listener_without_descriptors(void **state)
{
	side_connect(a, b, 1);
	while (a->verdict == NO_VERDICT) {
		assert_true(would_wake(b, 10000));
		ration_descriptors(true);
		pair_settle(b, NULL);
		ration_descriptors(false);
		assert_true(would_wake(a, 10000));
		pair_pass(100 * MILLISECOND, NULL);
	}
	pair_expect(SHUNT_BREAK_UNREACHABLE, "there with ulimit -n", NULL);
}

/* As when another thread has taken the descriptor that the reserve left free. */
static void listener_without_its_reserve(void **state)
{
	b->host.ops->close_fd(engine_of(b)->reserve);
	engine_of(b)->reserve = -1;
	side_connect(a, b, 1);
	assert_true(would_wake(b, 10000));
	ration_descriptors(true);
	pair_settle(a, b);
	ration_descriptors(false);
	assert_true(engine_of(b)->warned);
	assert_false(would_wake(b, 0));
	b->skew += SECOND;
	pair_await(1);
}

static void stray_yields_its_descriptor(void **state)
{
	int stray = visit("", 0);

	side_connect(a, b, 1);
	ration_descriptors(true);
	pair_await(1);
	ration_descriptors(false);
	assert_int_equal(listen_to(stray, b).kind, TCP_AGAIN);
	close(stray);
}

static void port_range(void **state)
{
	static const char range[] = "port_range = 20000-20001";
	struct side third;

	/* The second round meets the first one's lingering connection. */
	for (int round = 0; round < 2; round++) {
		pair_kill(b);
		pair_kill(a);
		assert_int_equal(side_open(a, 0, "lo", range), 0);
		assert_int_equal(side_open(b, 1, "lo", range), 0);
		assert_int_equal(engine_of(a)->port, 20000);
		assert_int_equal(engine_of(b)->port, 20001);
		pair_connect(1);
	}
	assert_fails(side_open(&third, 2, "lo", range), -EADDRINUSE, "20000 to 20001");
	side_close(&third);
}

static void malformed_address(void **state)
{
	uint8_t address[SHUNT_ADDRESS_MAX + 1] = { 0 };
	struct shunt_path *path;

	memcpy(address, b->rail->address, b->rail->address_len);
	for (size_t len = 0; len < b->rail->address_len + 5; len++)
		assert_int_equal(a->rail->ops->reaches(a->rail, address, len),
				 len == b->rail->address_len ? SHUNT_REACH_LOCAL
							     : SHUNT_REACH_NONE);
	assert_fails(a->rail->ops->connect(a->rail, 1, 1, address, 13, &path), -EPROTO, "rank 1");
}

#define CASE(name) cmocka_unit_test_setup_teardown(name, pair_set_up, pair_tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		CASE(ranks_connect),
		CASE(both_call_at_once),
		CASE(declined_caller_retries),
		CASE(wrong_key),
		CASE(wrong_rank),
		CASE(caller_outside_the_job),
		CASE(proofs_serve_once),
		CASE(other_version),
		CASE(other_program_answers),
		CASE(other_program_hangs_up),
		CASE(strays_are_bounded),
		CASE(paused_in_mid_handshake),
		CASE(turned_away_again_and_again),
		CASE(caller_without_descriptors),
		CASE(listener_without_descriptors),
		CASE(listener_without_its_reserve),
		CASE(stray_yields_its_descriptor),
		CASE(port_range),
		CASE(malformed_address),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
