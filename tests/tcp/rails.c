// SPDX-License-Identifier: MIT
/* Several tcp rails on one engine, and rails that fail; under `tests/net/hosts --rails 4`. */
#include <linux/sockios.h>
#include <net/ethernet.h>
#include <netinet/ip_icmp.h>
#include <sys/ioctl.h>

#include "wiring.h"

/* Frames for host 1 go to a hardware address that nobody has, and no ARP fails. */
#define BLACK_HOLE "ip -n host0 neighbour replace 10.0.2.2 lladdr 02:00:00:00:00:01 dev eth1"
#define NO_BLACK_HOLE "ip -n host0 neighbour delete 10.0.2.2 dev eth1"

static void act(const char *host, const char *action)
{
	shell("\"$LINK\" %s 1 %s", host, action);
}

static int set_up(void **state)
{
	pair_open_hosts(NULL, NULL);
	choose("eth1", "eth1");
	return 0;
}

static int tear_down(void **state)
{
	act("all", "restore");
	shell("ip -n host0 neighbour flush all; ip -n host1 neighbour flush all");
	return pair_tear_down(state);
}

static enum shunt_contact contact(const struct side *side)
{
	assert_non_null(side->path);
	return side->path->rail->ops->contact(side->path);
}

/* Leaves the ranks' path open, and lets them make another. */
static void set_aside(struct shunt_path *paths[2])
{
	paths[0] = a->path;
	paths[1] = b->path;
	a->path = b->path = NULL;
}

static void take_up(struct shunt_path *paths[2])
{
	a->path = paths[0];
	b->path = paths[1];
}

static void connect_all(struct shunt_path *paths[4][2])
{
	for (int i = 0; i < 4; i++) {
		a->rail = a->rails[1 + i];
		b->rail = b->rails[1 + i];
		pair_connect(1 + i);
		assert_ptr_equal(b->path->rail, b->rail);
		assert_devices_carry();
		set_aside(paths[i]);
	}
}

static void close_all(struct shunt_path *paths[4][2])
{
	for (int i = 0; i < 4; i++) {
		take_up(paths[i]);
		side_hang_up(a);
		side_hang_up(b);
	}
}

static void poll_b(int times)
{
	while (times--)
		b->rails[0]->ops->progress(b->rails[0]);
}

static void idle_rails_cost_little(void **state)
{
	struct shunt_path *paths[4][2];

	connect_all(paths);
	take_up(paths[0]);
	for (int i = 0; i < 40; i++) {
		pair_exchange();
		poll_b(500);
	}
	assert_int_equal(engine_of(b)->hot_count, 1);
	assert_true(tcp_link_of(b->path)->hot);
	b->watch_runs = 0;
	poll_b(1600);
	assert_int_equal(b->watch_runs, 100);

	/* Yet each is soon heard. */
	for (int i = 1; i < 4; i++) {
		take_up(paths[i]);
		assert_true(side_send(a, 8, 0));
		assert_true(would_wake(b, 10000));
		poll_b(i == 1 ? 16 : 1);
		assert_int_equal(b->received, a->sent);
	}
	close_all(paths);
}

static void busy_rail_hides_no_other(void **state)
{
	struct shunt_path *paths[4][2];
	struct shunt_header header = { .len = 100 };
	const struct tcp_link *other;

	connect_all(paths);
	take_up(paths[0]);
	while (!tcp_link_of(b->path)->hot)
		pair_exchange();
	poll_b(10000);
	other = tcp_link_of(paths[1][1]);
	assert_int_equal(write(tcp_link_of(paths[1][0])->watch.fd, &header, 1), 1);
	assert_true(would_wake(b, 10000));
	for (int i = 0; i < 4; i++) {
		int unread = 0;

		assert_true(side_send(a, 8, 0));
		STEP_UNTIL(!ioctl(socket_of(b), SIOCINQ, &unread) && unread, NULL, NULL);
		poll_b(1);
	}
	assert_int_equal(other->input.header_len, 1);
	close_all(paths);
}

static void links_are_reported(void **state)
{
	static const char *const cuts[] = { "down", "unplug" };

	for (size_t i = 0; i < ARRAY_SIZE(cuts); i++) {
		act("0", cuts[i]);
		STEP_UNTIL(a->rail->down, a, b);
		act("0", "restore");
		STEP_UNTIL(!a->rail->down, a, b);
	}
	assert_int_equal(a->link_changes, 4);
	assert_int_equal(b->link_changes, 0);
	pair_connect(1);
}

static void make_room_for_news(int bytes)
{
	assert_false(setsockopt(engine_of(a)->devices.links.fd, SOL_SOCKET, SO_RCVBUF, &bytes,
				sizeof(bytes)));
}

static void lost_news_is_made_good(void **state)
{
	pair_settle(a, b);
	make_room_for_news(1);
	shell("for i in $(seq 20); do echo link set eth0 alias $i; done | ip -n host0 -batch -");
	act("0", "down");
	make_room_for_news(100 * KIB);
	STEP_UNTIL(a->rail->down, a, NULL);
	assert_int_equal(a->link_changes, 1);
}

static void cut_is_no_death(void **state)
{
	pair_connect(1);
	pair_exchange();
	STEP_UNTIL(contact(a) == SHUNT_CONTACT_MADE && contact(b) == SHUNT_CONTACT_MADE, a, b);
	act("1", "drop");
	assert_true(side_send(a, 8, 0));
	assert_int_not_equal(contact(a), SHUNT_CONTACT_MADE);
	hasten_keepalives(b);
	while (contact(a) != SHUNT_CONTACT_LOST)
		assert_false(would_wake(a, 50));
	assert_true(would_wake(b, 30000));
	STEP_UNTIL(b->verdict != NO_VERDICT, b, NULL);
	assert_int_equal(b->verdict, SHUNT_BREAK_UNREACHABLE);
}

static void closed_path_sends_no_more(void **state)
{
	pair_connect(1);
	act("1", "drop");
	assert_true(side_send(a, 1000, 0));
	side_hang_up(a);
	shell("test -z \"$(ip netns exec host0 ss -Htn)\"");
	act("1", "restore");
	assert_true(side_send(b, 8, 0));
	STEP_UNTIL(b->verdict != NO_VERDICT, b, NULL);
	assert_int_equal(b->verdict, SHUNT_BREAK_RETRY);
	assert_int_equal(b->received, 0);
}

/* Rank 0's clock runs ahead of the kernel's, whose own repeats would take far longer. */
static void unanswered_call_is_made_anew(void **state)
{
	shell(BLACK_HOLE);
	side_connect(a, b, 1);
	pair_pass(SECOND, b);
	assert_int_equal(contact(a), SHUNT_CONTACT_UNKNOWN);
	pair_pass(300 * MILLISECOND, b);
	assert_int_equal(contact(a), SHUNT_CONTACT_LOST);
	pair_pass(5 * SECOND, b);
	pair_expect(SHUNT_BREAK_UNREACHABLE, "10.0.2.2: no answer", b);

	side_connect(a, b, 2);
	pair_pass(4 * SECOND, b);
	shell(NO_BLACK_HOLE);
	pair_pass(SECOND, b);
	pair_await(2);
}

static void paused_listener_is_in_contact(void **state)
{
	side_connect(a, b, 1);
	STEP_UNTIL(contact(a) == SHUNT_CONTACT_MADE, a, NULL);
	pair_pass(10 * SECOND, NULL);
	STEP_UNTIL(contact(a) == SHUNT_CONTACT_MADE, a, NULL);
	act("1", "drop");
	while (contact(a) != SHUNT_CONTACT_LOST)
		assert_false(would_wake(a, 50));
}

static void refusal_is_death(void **state)
{
	struct shunt_rail card = *b->rail;

	pair_connect(1);
	pair_kill(b);
	pair_expect(SHUNT_BREAK_RETRY, "", NULL);
	side_connect(a, &(struct side){ .host.rank = 1, .rail = &card }, 2);
	pair_expect(SHUNT_BREAK_DEAD, "10.0.2.2: Connection refused", NULL);
}

/* Plays a firewall on host 1, which answers rank 0's call with "port unreachable". */
static void reject_call(int sniffer)
{
	struct {
		struct icmphdr header;
		struct iphdr quoted;
		struct tcphdr call;
	} message = { .header = { .type = ICMP_DEST_UNREACH, .code = ICMP_PORT_UNREACH } };
	struct sockaddr_in caller = { .sin_family = AF_INET };
	uint16_t words[sizeof(message) / 2];
	uint32_t sum = 0;
	int fd;

	while (message.quoted.protocol != IPPROTO_TCP || !message.call.syn)
		assert_true(recv(sniffer, (char *)&message + sizeof(message.header),
				 sizeof(message) - sizeof(message.header), 0) > 0);
	memcpy(words, &message, sizeof(words));
	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		sum += words[i];
	message.header.checksum = ~(sum % 0xffff);
	caller.sin_addr.s_addr = message.quoted.saddr;
	side_enter(b);
	fd = socket(AF_INET, SOCK_RAW, IPPROTO_ICMP);
	assert_true(sendto(fd, &message, sizeof(message), 0, (void *)&caller, sizeof(caller)) > 0);
	close(fd);
}

static void firewall_is_no_death(void **state)
{
	int sniffer;

	shell(BLACK_HOLE);
	side_enter(b);
	sniffer = socket(AF_PACKET, SOCK_DGRAM, htons(ETH_P_IP));
	side_connect(a, b, 1);
	reject_call(sniffer);
	close(sniffer);
	pair_expect(SHUNT_BREAK_UNREACHABLE, "a firewall", b);
	shell(NO_BLACK_HOLE);
}

#define CASE(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		CASE(idle_rails_cost_little),
		CASE(busy_rail_hides_no_other),
		CASE(links_are_reported),
		CASE(lost_news_is_made_good),
		CASE(cut_is_no_death),
		CASE(closed_path_sends_no_more),
		CASE(unanswered_call_is_made_anew),
		CASE(paused_listener_is_in_contact),
		CASE(refusal_is_death),
		CASE(firewall_is_no_death),
	};

	return !hold_switches() || cmocka_run_group_tests(tests, NULL, NULL);
}
