// SPDX-License-Identifier: MIT
/* Users' operators. A call or plan copies its operator, which may then be freed. */
#include "collectives/check.h"

#define USER_OPS (SHUNT_OP_LAST_USER - SHUNT_OP_FIRST_USER + 1)
#define ELEMENT_MAX ((size_t)1 << 30)

/* The context's `collectives` is an array of USER_OPS reducers, once one has been made. */
static struct shunt_reducer *find(struct shunt *ctx, enum shunt_op op)
{
	struct shunt_reducer *table = ctx->collectives;
	unsigned int index = (unsigned int)op - SHUNT_OP_FIRST_USER;

	return table && index < USER_OPS && table[index].fn ? &table[index] : NULL;
}

int shunt_check_operator(struct shunt *ctx, enum shunt_type type, enum shunt_op op,
			 struct shunt_reducer *reducer)
{
	const struct shunt_reducer *user = find(ctx, op);

	if ((unsigned int)type > SHUNT_OPAQUE)
		return shunt_fail(-EINVAL, "%d is not a type", type);
	if ((unsigned int)op <= SHUNT_LXOR)
		return shunt_fail(-EINVAL, "the operator %s does not take the type %s; %s",
				  shunt_op_names[op], shunt_type_names[type],
				  type == SHUNT_OPAQUE ? "use one from shunt_op_create()"
						       : "it needs integers");
	if (!user)
		return shunt_fail(-EINVAL, "%d is not an operator, or it has been freed", op);
	if (type != SHUNT_OPAQUE && shunt_kernels_base.of[type][SHUNT_SUM].size != user->size)
		return shunt_fail(
			-EINVAL,
			"the operator takes elements of %zu bytes, which the type %s does not have; use SHUNT_OPAQUE",
			user->size, shunt_type_names[type]);
	*reducer = *user;
	return 0;
}

static int create(struct shunt *ctx, struct shunt_reducer reducer, enum shunt_op *op)
{
	struct shunt_reducer *table = ctx->collectives ?: calloc(USER_OPS, sizeof(*table));

	if (!table)
		return shunt_fail_memory();
	ctx->collectives = table;
	for (int index = 0; index < USER_OPS; index++) {
		if (!table[index].fn) {
			table[index] = reducer;
			*op = SHUNT_OP_FIRST_USER + index;
			return 0;
		}
	}
	return shunt_fail(-ENOSPC, "a context holds at most %d operators; free one", USER_OPS);
}

int shunt_op_create(struct shunt *ctx, shunt_op_fn *fn, size_t element_size, void *arg,
		    enum shunt_op *op)
{
	if (!ctx)
		return shunt_fail_null("the context");
	if (!fn || !op)
		return shunt_fail_null(fn ? "the place for the operator" : "the function");
	if (!element_size || element_size > ELEMENT_MAX)
		return shunt_fail(-EINVAL, "an element size of %zu is not from 1 byte to 1 GiB",
				  element_size);
	return shunt_enter(ctx)
		       ?: shunt_leave(
				  ctx,
				  create(ctx, (struct shunt_reducer){ fn, arg, element_size }, op));
}

int shunt_op_free(struct shunt *ctx, enum shunt_op op)
{
	int ret = ctx ? shunt_enter(ctx) : shunt_fail_null("the context");
	struct shunt_reducer *reducer;

	if (ret)
		return ret;
	reducer = find(ctx, op);
	if (reducer)
		reducer->fn = NULL;
	else
		ret = shunt_fail(-EINVAL, "%d is not a user's operator, or it has been freed", op);
	return shunt_leave(ctx, ret);
}
