/* SPDX-License-Identifier: MIT */
/*
 * Checks a collective's arguments and brings them into one form: what a rank does
 * not use is NULL, and only a rank that has both buffers works in place. It is
 * inline so that each public call keeps just the tests for its own kind.
 */
#ifndef SHUNT_COLLECTIVES_CHECK_H
#define SHUNT_COLLECTIVES_CHECK_H

#include "collectives/runner.h"

/* No buffer is longer, so sums and products of lengths cannot overflow. */
#define SHUNT_BUFFER_MAX ((size_t)1 << 56)

#define cold_failure __attribute__((cold))

/* operator.c: for anything but a built-in operator on a type that it takes. */
int shunt_check_operator(struct shunt *ctx, enum shunt_type type, enum shunt_op op,
			 struct shunt_reducer *reducer);

/* check.c */
/* Takes the fields that the kind has, and sets the arrays and root that it lacks to zero. */
int shunt_read_collective(const struct shunt_collective *given, struct shunt_collective *args);
int shunt_check_listed(const struct shunt_team *team, struct shunt_collective *args,
		       size_t element);
cold_failure int shunt_refuse_root(const struct shunt_team *team, int root);
cold_failure int shunt_refuse_count(const struct shunt_collective *args);
/* If the buffers are unusual but right, returns 0. */
cold_failure int shunt_check_unusual(const struct shunt_team *team, struct shunt_collective *args,
				     size_t src_len, size_t dst_len);

static always_inline int shunt_check_reducer(const struct shunt_runner *runner,
					     const struct shunt_collective *args,
					     enum shunt_kind kind, struct shunt_reducer *reducer)
{
	if (!shunt_kind_in(kind, SHUNT_REDUCTIONS)) {
		reducer->size = 1;
		return 0;
	}
	if (likely((unsigned int)args->type < SHUNT_OPAQUE &&
		   (unsigned int)args->op <= SHUNT_LXOR)) {
		*reducer = runner->kernels->of[args->type][args->op];
		if (likely(reducer->fn))
			return 0;
	}
	return shunt_check_operator(runner->team->ctx, args->type, args->op, reducer);
}

/* Away from the root, a gather, scatter or reduce has one buffer. `own` is its block's offset. */
static always_inline void shunt_keep_one_buffer(struct shunt_collective *args, enum shunt_kind kind,
						size_t own)
{
	if (!args->src || args->src != args->dst)
		own = 0;
	if (shunt_kind_in(kind, SHUNT_FROM_ROOT)) {
		args->dst = (void *)((uintptr_t)args->dst + own);
		args->src = NULL;
	} else {
		args->src = (void *)((uintptr_t)args->src + own);
		args->dst = NULL;
	}
}

static always_inline int shunt_check_buffers(const struct shunt_team *team,
					     struct shunt_collective *args, size_t src_len,
					     size_t dst_len)
{
	uintptr_t src = (uintptr_t)args->src, dst = (uintptr_t)args->dst;

	if (unlikely((src_len && !src) || (dst_len && !dst) ||
		     (src != dst && src < dst + dst_len && dst < src + src_len)))
		return shunt_check_unusual(team, args, src_len, dst_len);
	return 0;
}

static always_inline int shunt_check_plain(const struct shunt_team *team,
					   struct shunt_collective *args, enum shunt_kind kind,
					   size_t element)
{
	bool blocks = !shunt_kind_in(kind, SHUNT_VECTORS);
	size_t len, all, src_len, dst_len;

	if (unlikely(__builtin_mul_overflow(args->count, element, &len) ||
		     __builtin_mul_overflow(len, blocks ? team->size : 1, &all) ||
		     all > SHUNT_BUFFER_MAX))
		return shunt_refuse_count(args);
	src_len = shunt_kind_in(kind, SHUNT_GATHERS) ? len : all;
	dst_len = shunt_kind_in(kind, SHUNT_GATHERS | SHUNT_KIND(ALLTOALL)) ? all : len;
	if (kind == SHUNT_BCAST) {
		args->src = NULL;
		src_len = 0;
	} else if (shunt_kind_in(kind, SHUNT_ROOTED) && team->rank != args->root) {
		shunt_keep_one_buffer(args, kind, blocks ? len * team->rank : 0);
		*(kind == SHUNT_SCATTER ? &src_len : &dst_len) = 0;
	}
	return shunt_check_buffers(team, args, src_len,
				   kind == SHUNT_EXSCAN && !team->rank ? 0 : dst_len);
}

/* The arguments that `kind` does not have are zero. */
static always_inline int shunt_check_call(const struct shunt_runner *runner,
					  const struct shunt_team *team, struct shunt_call *call,
					  enum shunt_kind kind)
{
	struct shunt_collective *args = &call->args;
	int ret = shunt_check_reducer(runner, args, kind, &call->reducer);

	if (ret || kind == SHUNT_BARRIER)
		return ret;
	if (shunt_kind_in(kind, SHUNT_ROOTED) &&
	    unlikely((unsigned int)args->root >= (unsigned int)team->size))
		return shunt_refuse_root(team, args->root);
	if (shunt_kind_in(kind, SHUNT_SHARED_LENS | SHUNT_PRIVATE_LENS))
		return shunt_check_listed(team, args, call->reducer.size);
	return shunt_check_plain(team, args, kind, call->reducer.size);
}

#endif
