/* SPDX-License-Identifier: MIT */
/*
 * A context's lock, biased to the thread that uses it most. That thread takes
 * it with plain loads and stores. Any other takes the mutex and revokes the
 * bias, with membarrier(2) supplying the fence that the fast side leaves out.
 */
#ifndef SHUNT_CORE_LOCK_H
#define SHUNT_CORE_LOCK_H

#include <pthread.h>

#include "base/util.h"

#define SHUNT_LOCK_SEATS 16

/* A thread keeps its seat, so one that has lost the bias unawares harms no other's `busy`. */
struct shunt_seat {
	void *_Atomic thread;
	atomic_bool busy;
};

struct shunt_lock {
	/* The favoured seat. Seat 0 is nobody's, so zeroed memory favours nobody. */
	_Atomic size_t bias;
	/* The seat through which the lock is held, or NULL for the mutex. */
	struct shunt_seat *held;
	/* Threads that wait for the lock. */
	atomic_uint waiting;
	unsigned int streak;
	struct shunt_seat seats[SHUNT_LOCK_SEATS];
	void *last_thread;
	bool can_bias;
	pthread_mutex_t mutex;
};

void shunt_lock_init(struct shunt_lock *lock);
/* Takes the lock without earning the bias. */
void shunt_lock_borrow(struct shunt_lock *lock);
void shunt_lock_slow(struct shunt_lock *lock);

/* Takes the lock if it is biased to this thread. */
static always_inline bool shunt_lock_fast(struct shunt_lock *lock)
{
	size_t bias = atomic_load_explicit(&lock->bias, memory_order_relaxed);
	struct shunt_seat *seat = &lock->seats[bias];

	if (unlikely(atomic_load_explicit(&seat->thread, memory_order_relaxed) !=
		     __builtin_thread_pointer()))
		return false;
	atomic_store_explicit(&seat->busy, true, memory_order_relaxed);
	atomic_signal_fence(memory_order_seq_cst);
	if (likely(atomic_load_explicit(&lock->bias, memory_order_relaxed) == bias))
		return true;
	atomic_store_explicit(&seat->busy, false, memory_order_release);
	return false;
}

static always_inline void shunt_lock(struct shunt_lock *lock)
{
	if (!shunt_lock_fast(lock))
		shunt_lock_slow(lock);
}

/* After shunt_lock_fast() alone. Pairs with the acquire in shunt_lock_borrow(). */
static always_inline void shunt_unlock_fast(struct shunt_lock *lock)
{
	atomic_store_explicit(&lock->held->busy, false, memory_order_release);
}

static always_inline void shunt_unlock(struct shunt_lock *lock)
{
	if (likely(lock->held))
		shunt_unlock_fast(lock);
	else
		pthread_mutex_unlock(&lock->mutex);
}

static inline bool shunt_lock_wanted(struct shunt_lock *lock)
{
	return atomic_load_explicit(&lock->waiting, memory_order_relaxed);
}

/* A hint, for threads that do not hold the lock: whether the favoured thread does. */
static inline bool shunt_lock_in_use(struct shunt_lock *lock)
{
	size_t bias = atomic_load_explicit(&lock->bias, memory_order_relaxed);

	return atomic_load_explicit(&lock->seats[bias].busy, memory_order_relaxed);
}

#endif
