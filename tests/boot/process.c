// SPDX-License-Identifier: MIT
/* What the library does to its process: descriptors across fork, plug-ins, and finding its place.
 */
#include <fcntl.h>
#include <link.h>
#include <pthread.h>
#include <sched.h>

#include "base/descriptor.h"
#include "base/plugin.h"
#include "boot/topology.h"
#include "unit.h"

static bool is_open(int fd)
{
	return fcntl(fd, F_GETFD) >= 0;
}

static int new_descriptor(int lowest)
{
	int fd = fcntl(STDERR_FILENO, F_DUPFD, lowest);

	assert_true(fd >= 0);
	return fd;
}

static void child_loses_only_kept_descriptors(void **state)
{
	int low = shunt_fd_keep(new_descriptor(0));
	int high = shunt_fd_keep(new_descriptor(700));
	int forgotten = shunt_fd_keep(new_descriptor(0));
	int reused = shunt_fd_keep(new_descriptor(0));
	pid_t child;

	shunt_fd_forget(forgotten);
	shunt_fd_close(reused);
	assert_int_equal(new_descriptor(reused), reused);
	errno = EMFILE;
	shunt_fd_close(shunt_fd_keep(-1));
	assert_int_equal(errno, EMFILE);
	child = start_child();
	if (!child) {
		assert_false(is_open(low) || is_open(high));
		assert_true(is_open(forgotten) && is_open(reused));
		/* The marks went with the descriptors. */
		assert_int_equal(new_descriptor(low), low);
		child = start_child();
		if (child)
			assert_child_passes(child);
		_exit(!is_open(low));
	}
	assert_child_passes(child);
	assert_true(is_open(low) && is_open(high));
}

static void *churn(void *stop)
{
	while (!atomic_load((atomic_bool *)stop))
		shunt_fd_close(shunt_fd_keep(dup(STDERR_FILENO)));
	return NULL;
}

static void fork_never_finds_the_lock_held(void **state)
{
	static atomic_bool stop;
	pthread_t thread;

	assert_int_equal(pthread_create(&thread, NULL, churn, &stop), 0);
	for (int round = 0; round < 30; round++) {
		pid_t child = start_child();

		if (!child)
			_exit(shunt_fd_keep(new_descriptor(0)) < 0);
		assert_child_passes(child);
	}
	atomic_store(&stop, true);
	pthread_join(thread, NULL);
}

static void missing_plugin_is_named(void **state)
{
	assert_null(shunt_plugin_load("absent", "table"));
	assert_holds(shunt_last_error(), "/tests/boot/libshunt-plugin-absent.so");
}

static int count_loads(struct dl_phdr_info *info, size_t size, void *arg)
{
	return (int)info->dlpi_adds;
}

static void locating_changes_nothing(void **state)
{
	pid_t child = start_child();
	struct shunt_place place;
	cpu_set_t before;
	cpu_set_t after;
	int loads;

	if (child) {
		assert_child_passes(child);
		return;
	}
	unsetenv("HWLOC_PLUGINS_PATH");
	loads = dl_iterate_phdr(count_loads, NULL);
	assert_int_equal(sched_getaffinity(0, sizeof(before), &before), 0);
	assert_int_equal(shunt_topology_locate(&place), 0);
	assert_int_equal(sched_getaffinity(0, sizeof(after), &after), 0);
	assert_true(CPU_EQUAL(&before, &after));
	assert_int_equal(place.cpus, CPU_COUNT(&before));
	assert_int_equal(dl_iterate_phdr(count_loads, NULL), loads);
	assert_null(getenv("HWLOC_PLUGINS_PATH"));
	_exit(0);
}

static void place_follows_the_binding(void **state)
{
	pid_t child = start_child();
	struct shunt_place wide;
	struct shunt_place place;
	cpu_set_t one;
	int cpu;

	if (child) {
		assert_child_passes(child);
		return;
	}
	setenv("HWLOC_SYNTHETIC", "pack:1 l3:2(size=8MiB) l2:512 core:1 pu:1", 1);
	assert_int_equal(shunt_topology_locate(&wide), 0);
	assert_int_equal(wide.core, wide.cpus > 1 ? SHUNT_PLACE_SPREAD : wide.first_cpu);
	cpu = sched_getcpu();
	CPU_ZERO(&one);
	CPU_SET(cpu, &one);
	assert_int_equal(sched_setaffinity(0, sizeof(one), &one), 0);
	assert_int_equal(shunt_topology_locate(&place), 0);
	assert_true(place.cpus == 1 && place.first_cpu == cpu && place.core == cpu);
	assert_true(place.package == 0 && place.cache == cpu / 512);
	assert_int_equal(place.cache_kib, 8192);
	assert_true(place.machine == wide.machine && place.host == wide.host);
	_exit(0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(child_loses_only_kept_descriptors),
		cmocka_unit_test(missing_plugin_is_named),
		cmocka_unit_test(locating_changes_nothing),
		cmocka_unit_test(place_follows_the_binding),
		cmocka_unit_test(fork_never_finds_the_lock_held),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
