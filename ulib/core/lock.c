// SPDX-License-Identifier: MIT
/* Grants and revokes the bias of a context's lock. */
#include "core/lock.h"

#include <linux/membarrier.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Acquisitions in a row that earn a thread the bias; revoking it costs as much as these. */
#define STREAK 256

void shunt_lock_init(struct shunt_lock *lock)
{
	pthread_mutex_init(&lock->mutex, NULL);
	lock->can_bias = !syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED, 0, 0);
	lock->last_thread = __builtin_thread_pointer();
	lock->streak = STREAK;
}

void shunt_lock_borrow(struct shunt_lock *lock)
{
	size_t bias;

	atomic_fetch_add_explicit(&lock->waiting, 1, memory_order_relaxed);
	pthread_mutex_lock(&lock->mutex);
	bias = atomic_load_explicit(&lock->bias, memory_order_relaxed);
	if (bias) {
		atomic_store_explicit(&lock->bias, 0, memory_order_relaxed);
		/* Now either the favoured thread sees the change, or we see its `busy`. */
		syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0, 0);
		while (atomic_load_explicit(&lock->seats[bias].busy, memory_order_acquire))
			sched_yield();
		lock->held = NULL;
	}
	atomic_fetch_sub_explicit(&lock->waiting, 1, memory_order_relaxed);
}

static void favour(struct shunt_lock *lock, void *thread)
{
	for (size_t i = 1; i < SHUNT_LOCK_SEATS; i++) {
		struct shunt_seat *seat = &lock->seats[i];
		void *sitter = atomic_load_explicit(&seat->thread, memory_order_relaxed);

		if (sitter && sitter != thread)
			continue;
		atomic_store_explicit(&seat->thread, thread, memory_order_relaxed);
		atomic_store_explicit(&seat->busy, true, memory_order_relaxed);
		atomic_store_explicit(&lock->bias, i, memory_order_relaxed);
		lock->held = seat;
		pthread_mutex_unlock(&lock->mutex);
		return;
	}
}

void shunt_lock_slow(struct shunt_lock *lock)
{
	void *thread = __builtin_thread_pointer();

	shunt_lock_borrow(lock);
	if (lock->last_thread != thread) {
		lock->last_thread = thread;
		lock->streak = 0;
	}
	if (lock->streak < STREAK)
		lock->streak++;
	else if (lock->can_bias && !shunt_lock_wanted(lock))
		favour(lock, thread);
}
