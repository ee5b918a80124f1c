// SPDX-License-Identifier: MIT
/* The PMI-1 client, in a child process, against a server that follows a script to the letter. */
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/socket.h>

#include "boot/boot.h"
#include "boot/pmi_line.h"
#include "unit.h"

/* The second thread of a client waits on this pipe for the script. */
static int cue[2];
static int server;
static pid_t client;

static void start(void (*body)(void))
{
	char number[16];
	int ends[2];

	assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
	fflush(NULL);
	client = start_child();
	server = ends[0];
	close(ends[!!client]);
	if (client)
		return;
	snprintf(number, sizeof(number), "%d", ends[1]);
	fcntl(ends[1], F_SETFL, O_NONBLOCK);
	clearenv();
	setenv("CMOCKA_TEST_ABORT", "1", 1);
	setenv("PMI_FD", number, 1);
	setenv("PMI_RANK", "5", 1);
	setenv("PMI_SIZE", "1000000", 1);
	body();
	exit(0);
}

/* Like Slurm, takes whatever one read gives as one command. */
static void expect(const char *request, const char *reply)
{
	char text[SHUNT_PMI_LINE_MAX] = "";

	assert_true(read(server, text, sizeof(text) - 1) >= 0);
	assert_string_equal(text, request);
	for (; *reply; reply++)
		assert_int_equal(send(server, reply, 1, MSG_NOSIGNAL), 1);
}

static void finish(bool signs_off)
{
	if (signs_off)
		expect("cmd=finalize\n", "cmd=finalize_ack\n");
	expect("", "");
	close(server);
	assert_child_passes(client);
}

#define INIT "cmd=init pmi_version=1 pmi_subversion=1\n"
#define PUT_DONE "cmd=put_result rc=0 msg=success\n"

/* The server takes values of five letters. */
static void greet(void)
{
	expect(INIT, "cmd=response_to_init rc=0 pmi_version=1 pmi_subversion=1\n");
	expect("cmd=get_maxes\n", "cmd=maxes kvsname_max=256  keylen_max=64 vallen_max=6\n");
	expect("cmd=get_my_kvsname\n", "cmd=my_kvsname rc=0 kvsname=7.0\n");
}

static void greet_and_meet(void)
{
	greet();
	expect("cmd=put kvsname=7.0 key=shunt-1-5-0 value=aGVsb\n", PUT_DONE);
	expect("cmd=put kvsname=7.0 key=shunt-1-5-1 value=G8.\n", PUT_DONE);
	expect("cmd=barrier_in\n", "cmd=barrier_out\n");
}

static struct shunt_boot *join(const char *card)
{
	struct shunt_boot *boot;

	assert_int_equal(shunt_boot_open(NULL, &boot), 0);
	assert_true(boot->rank == 5 && boot->size == 1000000);
	assert_int_equal(boot->ops->publish(boot, card, strlen(card)), 0);
	return boot;
}

static void assert_card(struct shunt_boot *boot, int rank, const char *expected)
{
	char card[SHUNT_CARD_MAX];

	assert_int_equal(boot->ops->fetch(boot, rank, card), strlen(expected));
	assert_memory_equal(card, expected, strlen(expected));
}

static void one_after_another(void)
{
	struct shunt_boot *boot = join("hello");

	assert_card(boot, 999999, "world");
	boot->ops->close(boot);
	boot = join("");
	assert_card(boot, 0, "");
	boot->ops->close(boot);
}

static void work_does_not_grow_with_the_job(void **state)
{
	start(one_after_another);
	greet_and_meet();
	expect("cmd=get kvsname=7.0 key=shunt-1-999999-0\n", "cmd=get_result rc=0 value=d29yb\n");
	expect("cmd=get kvsname=7.0 key=shunt-1-999999-1\n", "cmd=get_result value=GQ. found=1\n");
	expect("cmd=put kvsname=7.0 key=shunt-2-5-0 value=.\n", PUT_DONE);
	expect("cmd=barrier_in\n", "cmd=barrier_out rc=0\n");
	expect("cmd=get kvsname=7.0 key=shunt-2-0-0\n", "cmd=get_result rc=0 value=.\n");
	finish(true);
}

static void *fetch_on_cue(void *boot)
{
	char byte;

	assert_int_equal(read(cue[0], &byte, 1), 1);
	assert_card(boot, 1, "a");
	assert_card(boot, 2, "b");
	return NULL;
}

static void two_at_once(void)
{
	struct shunt_boot *first = join("hello");
	struct shunt_boot *second;
	pthread_t thread;

	assert_int_equal(pthread_create(&thread, NULL, fetch_on_cue, first), 0);
	second = join("");
	pthread_join(thread, NULL);
	first->ops->close(first);
	second->ops->close(second);
}

static void older_context_fetches_during_a_barrier(void **state)
{
	char byte;

	assert_int_equal(pipe(cue), 0);
	start(two_at_once);
	greet_and_meet();
	expect("cmd=put kvsname=7.0 key=shunt-2-5-0 value=.\n", PUT_DONE);
	/* Leaves barrier_in unread for a while, which tempts the client to add its get. */
	assert_int_equal(recv(server, &byte, 1, MSG_PEEK), 1);
	assert_int_equal(write(cue[1], "", 1), 1);
	usleep(50000);
	expect("cmd=barrier_in\n", "");
	expect("cmd=get kvsname=7.0 key=shunt-1-1-0\n", "cmd=get_result rc=0 value=YQ.\n");
	expect("cmd=get kvsname=7.0 key=shunt-1-2-0\n",
	       "cmd=barrier_out\ncmd=get_result rc=0 value=Yg.\n");
	finish(true);
}

static void fail_to_meet(void)
{
	struct shunt_boot *boot;

	assert_int_equal(shunt_boot_open(NULL, &boot), 0);
	assert_fails(boot->ops->publish(boot, "", 0), -ECONNABORTED, "rank 2 is gone");
	boot->ops->close(boot);
}

static void failed_start_aborts_the_job(void **state)
{
	start(fail_to_meet);
	greet();
	expect("cmd=put kvsname=7.0 key=shunt-1-5-0 value=.\n", PUT_DONE);
	expect("cmd=barrier_in\n", "cmd=barrier_out rc=-1 msg=rank_2_is_gone\n");
	expect("cmd=abort exitcode=1\n", "");
	finish(false);
}

static void fork_and_leave_open(void)
{
	static struct shunt_boot *volatile left_open;
	struct shunt_boot *boot = join("hello");
	pid_t child;

	boot->ops->close(boot);
	child = start_child();
	if (!child) {
		assert_fails(shunt_boot_open(NULL, &boot), -EPERM, "forked child");
		return;
	}
	assert_child_passes(child);
	assert_int_equal(shunt_boot_open(NULL, &boot), 0);
	left_open = boot;
	assert_non_null(left_open);
}

static void neither_a_child_nor_an_open_context_signs_off(void **state)
{
	start(fork_and_leave_open);
	greet_and_meet();
	finish(false);
}

static void fetch_from_a_bad_server(void)
{
	struct shunt_boot *boot = join("hello");
	char card[SHUNT_CARD_MAX];

	assert_fails(boot->ops->fetch(boot, 1, card), -ECONNABORTED, "cannot look up rank 1");
	assert_fails(boot->ops->fetch(boot, 1, card), -EPROTO, "garbled rank 1");
	assert_fails(boot->ops->fetch(boot, 1, card), -EPROTO, "in place of cmd=get_result");
	assert_fails(boot->ops->fetch(boot, 1, card), -EPROTO, "a line of over");
	assert_fails(boot->ops->fetch(boot, 1, card), -ECONNRESET, "closed its connection");
	boot->ops->close(boot);
}

static void bad_replies(void **state)
{
	static const char get[] = "cmd=get kvsname=7.0 key=shunt-1-1-0\n";
	static char endless[SHUNT_PMI_LINE_MAX];

	start(fetch_from_a_bad_server);
	greet_and_meet();
	expect(get, "cmd=get_result rc=1\n");
	expect(get, "cmd=get_result rc=0 value=Y!Q.\n");
	expect(get, "\n");
	expect(get, memset(endless, 'x', sizeof(endless) - 1));
	expect(get, "");
	close(server);
	assert_child_passes(client);
}

static void be_refused(void)
{
	struct shunt_boot *boot;

	assert_fails(shunt_boot_open(NULL, &boot), -EPROTO, "no room");
	assert_fails(shunt_boot_open(NULL, &boot), -ENOTCONN, "already failed");
}

static void keys_too_short(void **state)
{
	start(be_refused);
	expect(INIT, "cmd=response_to_init rc=0\n");
	expect("cmd=get_maxes\n", "cmd=maxes keylen_max=8 vallen_max=1024\n");
	finish(false);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(work_does_not_grow_with_the_job),
		cmocka_unit_test(older_context_fetches_during_a_barrier),
		cmocka_unit_test(failed_start_aborts_the_job),
		cmocka_unit_test(neither_a_child_nor_an_open_context_signs_off),
		cmocka_unit_test(bad_replies),
		cmocka_unit_test(keys_too_short),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
