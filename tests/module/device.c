// SPDX-License-Identifier: MIT
/* The contract of /dev/shunt and memory/: what is refused, who may call, and what is released. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "client.h"
#include "sysfs.h"

#define PAGES 16
#define NOBODY 65534
#define FAILSLAB "/sys/kernel/debug/failslab/"
#define FAIL_PAGE "/sys/kernel/debug/fail_page_alloc/"

static const char *const ceilings[] = { "memory/max_opens_per_user", "memory/max_regions_per_user",
					"memory/max_bytes_per_user" };
static char saved_ceilings[ARRAY_SIZE(ceilings)][32];
static struct client client;
static uint8_t *pages;

static int add(int first, int count)
{
	return client_add(&client, pages + first * PAGE, count * PAGE, SHUNT_ADD_WRITE, first);
}

static int add_raw(struct shunt_ioctl_add request)
{
	return client_ioctl(&client, SHUNT_IOCTL_ADD, &request);
}

static int map_error(size_t len, int protection, int flags, off_t offset)
{
	return mmap(NULL, len, protection, flags, client.fd, offset) == MAP_FAILED ? errno : 0;
}

static bool readable(void)
{
	return poll(&(struct pollfd){ client.fd, POLLIN, 0 }, 1, 0);
}

static pid_t start_child(int (*body)(void))
{
	pid_t child = fork();

	if (!child)
		_exit(body());
	assert_true(child > 0);
	return child;
}

static int status_of(pid_t child)
{
	int status;

	assert_int_equal(waitpid(child, &status, 0), child);
	return WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
}

static void counts_follow_regions(void **state)
{
	int first = add(0, 3);

	assert_int_equal(client_ioctl(&client, SHUNT_IOCTL_VERSION, NULL), SHUNT_UAPI_VERSION);
	assert_int_equal(add(1, 4), first + 1);
	assert_int_equal(sysfs_number("memory/opens"), 1);
	assert_int_equal(sysfs_number("memory/regions"), 2);
	assert_int_equal(sysfs_number("memory/bytes"), 7 * PAGE);
	assert_int_equal(client_remove(&client, first), 0);
	assert_int_equal(client_remove(&client, first), -ENOENT);
	assert_int_equal(sysfs_number("memory/bytes"), 4 * PAGE);
}

static void bad_additions_are_refused(void **state)
{
	uint64_t start = (uintptr_t)pages;

	assert_int_equal(add_raw((struct shunt_ioctl_add){ start, PAGE, 0, 0, 1 }), -EINVAL);
	assert_int_equal(add_raw((struct shunt_ioctl_add){ start, PAGE, 0, 4, 0 }), -EINVAL);
	assert_int_equal(add_raw((struct shunt_ioctl_add){ .start = start }), -EINVAL);
	assert_int_equal(client_add(&client, pages + 1, PAGE, 0, 0), -EINVAL);
	assert_int_equal(client_add(&client, pages, PAGE + 1, 0, 0), -EINVAL);
	assert_int_equal(client_add(&client, pages, -PAGE, 0, 0), -EFAULT);
	assert_int_equal(client_add(&client, NULL, PAGE, 0, 0), -EFAULT);
	assert_int_equal(add_raw((struct shunt_ioctl_add){ -16 * MIB, PAGE, 0, 0, 0 }), -EFAULT);
	assert_int_equal(mprotect(pages + PAGE, PAGE, PROT_READ), 0);
	assert_int_equal(add(0, 2), -EFAULT);
	assert_int_equal(sysfs_number("memory/bytes"), 0);
	assert_int_equal(client_add(&client, pages, 2 * PAGE, 0, 0), 0);
}

static void other_bad_requests_are_refused(void **state)
{
	uint64_t cookie;
	struct shunt_ioctl_collect collect = { (uintptr_t)&cookie, 1, 1 };
	struct shunt_ioctl_remove remove = { (uint32_t)add(0, 1), 1 };

	assert_int_equal(client_ioctl(&client, SHUNT_IOCTL_REMOVE, &remove), -EINVAL);
	assert_int_equal(client_ioctl(&client, SHUNT_IOCTL_COLLECT, &collect), -EINVAL);
	assert_int_equal(client_collect(&client, &cookie, 0), -EINVAL);
	assert_int_equal(client_ioctl(&client, SHUNT_IOCTL_ADD, NULL), -EFAULT);
	assert_int_equal(client_ioctl(&client, _IO(SHUNT_IOCTL_TYPE, 1), NULL), -ENOTTY);
	/* A report that cannot be stored is not lost. */
	assert_int_equal(madvise(pages, PAGE, MADV_DONTNEED), 0);
	assert_int_equal(client_collect(&client, NULL, 1), -EFAULT);
	assert_int_equal(client_collect(&client, &cookie, 1), 1);
}

static void the_page_cannot_be_written(void **state)
{
	int memory = open("/proc/self/mem", O_RDWR);
	void *page = (void *)client.page;

	assert_int_equal(map_error(PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, 0), EPERM);
	assert_int_equal(map_error(PAGE, PROT_READ, MAP_PRIVATE, 0), EINVAL);
	assert_int_equal(map_error(2 * PAGE, PROT_READ, MAP_SHARED, 0), EINVAL);
	assert_int_equal(map_error(PAGE, PROT_READ, MAP_SHARED, PAGE), EINVAL);
	assert_int_equal(mprotect(page, PAGE, PROT_READ | PROT_WRITE), -1);
	assert_ptr_equal(mremap(page, PAGE, 2 * PAGE, MREMAP_MAYMOVE), MAP_FAILED);
	assert_int_equal(pwrite(memory, "x", 1, (off_t)(uintptr_t)page), -1);
	close(memory);
}

static void news_shows_in_the_page_and_to_poll(void **state)
{
	uint64_t cookie;

	assert_int_equal(add(0, 1), 0);
	assert_false(readable());
	assert_int_equal(madvise((void *)client.page, PAGE, MADV_DONTNEED), 0);
	assert_int_equal(madvise(pages, PAGE, MADV_DONTNEED), 0);
	assert_int_equal(client.page->generation, 1);
	assert_true(readable());
	assert_int_equal(client_collect(&client, &cookie, 1), 1);
	assert_false(readable());

	assert_int_equal(sysfs_write("tuning/spin_time", "\n"), 0);
	assert_int_equal(client.page->tuning, 1);
	assert_true(readable());
	assert_int_equal(client_collect(&client, &cookie, 1), 0);
	assert_false(readable());
}

static int use_the_inherited_file(void)
{
	uint64_t cookie;

	return add(0, 1) != -EPERM || client_remove(&client, 0) != -EPERM ||
	       client_collect(&client, &cookie, 1) != -EPERM ||
	       map_error(PAGE, PROT_READ, MAP_SHARED, 0) != EPERM ||
	       !msync((void *)client.page, PAGE, MS_ASYNC);
}

static void another_process_is_refused(void **state)
{
	assert_int_equal(add(0, 1), 0);
	assert_int_equal(status_of(start_child(use_the_inherited_file)), 0);
	assert_int_equal(sysfs_number("memory/regions"), 1);
}

/* Opens a file of its own as descriptor 100, and stops. */
static int hold_regions(void)
{
	if (client_open(&client) || add(0, 2) || add(4, 2) < 0 || dup2(client.fd, 100) < 0)
		return 1;
	return raise(SIGSTOP);
}

static int hold_regions_and_exec(void)
{
	return hold_regions() || execl("/run/busybox", "busybox", "sleep", "1000", NULL);
}

static pid_t start_holder(int (*body)(void))
{
	pid_t child = start_child(body);

	assert_int_equal(waitpid(child, NULL, WUNTRACED), child);
	assert_int_equal(sysfs_number("memory/regions"), 2);
	return child;
}

static void death_releases_regions_while_the_file_lives(void **state)
{
	pid_t child = start_holder(hold_regions);
	int process = (int)syscall(SYS_pidfd_open, child, 0);
	struct client taken = { .fd = (int)syscall(SYS_pidfd_getfd, process, 100, 0) };

	assert_int_equal(client_remove(&taken, 0), -EPERM);
	kill(child, SIGKILL);
	assert_int_equal(status_of(child), -SIGKILL);
	assert_true(sysfs_reaches("memory/regions", 0));
	assert_int_equal(sysfs_number("memory/opens"), 2);
	close(taken.fd);
	close(process);
}

static void exec_releases_regions_while_the_file_lives(void **state)
{
	pid_t child = start_holder(hold_regions_and_exec);

	kill(child, SIGCONT);
	assert_true(sysfs_reaches("memory/regions", 0));
	assert_int_equal(sysfs_number("memory/opens"), 2);
	kill(child, SIGKILL);
	assert_int_equal(status_of(child), -SIGKILL);
}

static void ceilings_span_the_files_of_a_user(void **state)
{
	int64_t refusals = sysfs_number("memory/refusals");
	struct client second;
	struct client third;

	assert_int_equal(sysfs_write("memory/max_opens_per_user", "2"), 0);
	assert_int_equal(sysfs_write("memory/max_regions_per_user", " 2\r\n"), 0);
	assert_int_equal(sysfs_write("memory/max_bytes_per_user", "16 KiB\n"), 0);
	assert_int_equal(client_open(&second), 0);
	assert_int_equal(client_open(&third), -EDQUOT);
	assert_int_equal(client_add(&second, pages, 2 * PAGE, 0, 0), 0);
	assert_int_equal(add(2, 3), -EDQUOT);
	assert_int_equal(add(2, 1), 0);
	assert_int_equal(add(3, 1), -EDQUOT);
	assert_int_equal(sysfs_number("memory/refusals"), refusals + 3);
	client_close(&second);
	assert_int_equal(add(3, 3), 1);
}

static int open_as_nobody(void)
{
	return setuid(NOBODY) || sysfs_write("memory/max_opens_per_user", "9") != -EACCES ||
	       sysfs_write("tuning/strict", "on") != -EACCES || client_open(&client) || add(0, 1);
}

static int open_as_nobody_in_a_namespace(void)
{
	return unshare(CLONE_NEWUSER) || raise(SIGSTOP) || setuid(1) ||
	       client_open(&client) != -EDQUOT;
}

static void another_user_has_other_ceilings_but_a_namespace_has_not(void **state)
{
	char path[64];
	pid_t child;

	assert_int_equal(sysfs_write("memory/max_opens_per_user", "1"), 0);
	assert_int_equal(status_of(start_child(open_as_nobody)), 0);

	child = start_child(open_as_nobody_in_a_namespace);
	assert_int_equal(waitpid(child, NULL, WUNTRACED), child);
	snprintf(path, sizeof(path), "/proc/%d/uid_map", child);
	assert_int_equal(sysfs_write(path, "0 0 1\n1 65534 1\n"), 0);
	kill(child, SIGCONT);
	assert_int_equal(status_of(child), 0);
}

static void bad_ceilings_are_refused(void **state)
{
	int64_t before = sysfs_number("memory/max_bytes_per_user");

	assert_int_equal(sysfs_write("memory/max_bytes_per_user", "lots"), -EINVAL);
	assert_int_equal(sysfs_write("memory/max_bytes_per_user", "-1"), -EINVAL);
	assert_int_equal(sysfs_write("memory/max_bytes_per_user", "\n"), -EINVAL);
	assert_int_equal(sysfs_write("memory/max_bytes_per_user", "99999999 TiB"), -ERANGE);
	assert_int_equal(sysfs_write("memory/regions", "1"), -EACCES);
	assert_int_equal(sysfs_number("memory/max_bytes_per_user"), before);
}

/* Returns how an open and two additions end when the kernel fails the `nth` allocation. */
static int with_failed_allocation(int control, int nth)
{
	struct client own = { 0 };
	int result;

	dprintf(control, "%d", nth);
	own.fd = open("/dev/shunt", O_RDONLY);
	result = own.fd < 0 ? -errno : client_add(&own, pages, PAGE, SHUNT_ADD_WRITE, 0);
	if (result >= 0)
		result = client_add(&own, pages, PAGE, SHUNT_ADD_WRITE, 0);
	assert_int_equal(write(control, "0", 1), 1);
	close(own.fd);
	return result;
}

static void each_allocation_may_fail(void **state)
{
	int failures = 0;
	int control;

	if (sysfs_write(FAILSLAB "ignore-gfp-wait", "0"))
		skip();
	assert_int_equal(sysfs_write(FAILSLAB "verbose", "0"), 0);
	assert_int_equal(sysfs_write(FAIL_PAGE "verbose", "0"), 0);
	assert_int_equal(sysfs_write(FAIL_PAGE "ignore-gfp-wait", "0"), 0);
	assert_int_equal(sysfs_write(FAIL_PAGE "min-order", "0"), 0);
	control = open("/proc/thread-self/fail-nth", O_WRONLY);
	pages[0] = 1;
	for (int nth = 1; nth < 30; nth++) {
		int result = with_failed_allocation(control, nth);

		assert_true(result == 1 || result == -ENOMEM);
		failures += result < 0;
		assert_int_equal(sysfs_number("memory/opens"), 1);
		assert_int_equal(sysfs_number("memory/bytes"), 0);
	}
	close(control);
	/* The account, the client, its page and two regions, at least. */
	assert_in_range(failures, 5, 25);
}

static int set_up(void **state)
{
	for (size_t i = 0; i < ARRAY_SIZE(ceilings); i++)
		sysfs_read(ceilings[i], saved_ceilings[i], sizeof(saved_ceilings[i]));
	pages = mmap(NULL, PAGES * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1,
		     0);
	return client_open(&client);
}

/* Closing the file releases everything. */
static int tear_down(void **state)
{
	client_close(&client);
	munmap(pages, PAGES * PAGE);
	for (size_t i = 0; i < ARRAY_SIZE(ceilings); i++)
		sysfs_write(ceilings[i], saved_ceilings[i]);
	return !sysfs_reaches("memory/opens", 0) || sysfs_number("memory/regions") ||
	       sysfs_number("memory/bytes");
}

#define CASE(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		CASE(counts_follow_regions),
		CASE(bad_additions_are_refused),
		CASE(other_bad_requests_are_refused),
		CASE(the_page_cannot_be_written),
		CASE(news_shows_in_the_page_and_to_poll),
		CASE(another_process_is_refused),
		CASE(death_releases_regions_while_the_file_lives),
		CASE(exec_releases_regions_while_the_file_lives),
		CASE(ceilings_span_the_files_of_a_user),
		CASE(another_user_has_other_ceilings_but_a_namespace_has_not),
		CASE(bad_ceilings_are_refused),
		CASE(each_allocation_may_fail),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
