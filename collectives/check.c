// SPDX-License-Identifier: MIT
/* The checks of structures and v-forms, and the reasons for refusing a call. */
#include "collectives/check.h"

#define SRC_LISTED (SHUNT_KIND(SCATTERV) | SHUNT_KIND(ALLTOALLV))
#define DST_LISTED (SHUNT_KIND(GATHERV) | SHUNT_KIND(ALLGATHERV) | SHUNT_KIND(ALLTOALLV))

int shunt_read_collective(const struct shunt_collective *given, struct shunt_collective *args)
{
	enum shunt_kind kind;

	if (!given)
		return shunt_fail_null("the collective");
	if (given->size != sizeof(*given))
		return shunt_fail(
			-EINVAL,
			"the collective's size is %zu; set it to sizeof(struct shunt_collective), %zu",
			given->size, sizeof(*given));
	kind = given->kind;
	if ((unsigned int)kind > SHUNT_EXSCAN)
		return shunt_fail(-EINVAL, "%d is not a kind of collective", kind);
	*args = *given;
	if (!shunt_kind_in(kind, SHUNT_ROOTED))
		args->root = 0;
	if (kind == SHUNT_BARRIER)
		*args = (struct shunt_collective){ .size = sizeof(*args) };
	if (!shunt_kind_in(kind, SRC_LISTED))
		args->src_lens = args->src_offsets = NULL;
	if (!shunt_kind_in(kind, DST_LISTED))
		args->dst_offsets = NULL;
	if (!shunt_kind_in(kind, DST_LISTED | SHUNT_KIND(REDUCE_SCATTERV)))
		args->dst_lens = NULL;
	return 0;
}

int shunt_refuse_root(const struct shunt_team *team, int root)
{
	return shunt_fail(-EINVAL, "the root, %d, is not a rank of this team of %d", root,
			  team->size);
}

int shunt_refuse_count(const struct shunt_collective *args)
{
	return shunt_fail(-EINVAL, "%s: a %s of %zu is more than any buffer holds; is it negative?",
			  shunt_kind_names[args->kind],
			  shunt_kind_in(args->kind, SHUNT_REDUCTIONS) ? "count" : "length",
			  args->count);
}

int shunt_check_unusual(const struct shunt_team *team, struct shunt_collective *args,
			size_t src_len, size_t dst_len)
{
	const char *name = shunt_kind_names[args->kind];
	uintptr_t src = (uintptr_t)args->src, dst = (uintptr_t)args->dst;

	if (src_len && !src)
		return shunt_fail(-EINVAL, "%s: the buffer src is NULL", name);
	if (dst_len && !dst)
		return shunt_fail(-EINVAL, "%s: the buffer%s is NULL", name,
				  args->kind == SHUNT_BCAST ? "" : " dst");
	/* A pointer to the rank's own block is as good a way to say "in place". */
	if (shunt_kind_in(args->kind, SHUNT_KIND(GATHER) | SHUNT_KIND(ALLGATHER)) &&
	    src == dst + src_len * team->rank)
		args->src = args->dst;
	else if (args->kind == SHUNT_SCATTER && dst == src + dst_len * team->rank)
		args->dst = (void *)args->src;
	else if (src_len && dst_len &&
		 !shunt_kind_in(args->kind, SHUNT_PRIVATE_LENS | SHUNT_KIND(ALLGATHERV)))
		return shunt_fail(
			-EINVAL,
			"%s: src and dst overlap; to work in place, pass one pointer for both",
			name);
	return 0;
}

/* Stores the sum of the lengths. Counts of elements have no offsets. */
static always_inline int check_blocks(const struct shunt_team *team,
				      const struct shunt_collective *args, const size_t *lens,
				      const size_t *offsets, size_t element, size_t *total)
{
	const char *name = shunt_kind_names[args->kind];
	bool counts = args->kind == SHUNT_REDUCE_SCATTERV;
	size_t most = counts ? SHUNT_BUFFER_MAX / element : SHUNT_BUFFER_MAX;

	if (!lens || (!offsets && !counts))
		return shunt_fail(-EINVAL, "%s: an array of %s is NULL", name,
				  lens	   ? "offsets"
				  : counts ? "counts"
					   : "lengths");
	*total = 0;
	for (int rank = 0; rank < team->size; rank++) {
		if (lens[rank] > most - *total || (!counts && offsets[rank] > most))
			return shunt_fail(
				-EINVAL,
				"%s: the length or offset for rank %d is more than any buffer holds; is it negative?",
				name, rank);
		*total += lens[rank];
	}
	*total *= element;
	return 0;
}

/* Turns a pointer to the rank's own block into the pointer to the whole. */
static void spot_in_place(const struct shunt_team *team, struct shunt_collective *args)
{
	uintptr_t src = (uintptr_t)args->src, dst = (uintptr_t)args->dst;

	if (args->kind == SHUNT_SCATTERV && src && dst == src + args->src_offsets[team->rank])
		args->dst = (void *)args->src;
	if (args->kind != SHUNT_SCATTERV && dst && src == dst + args->dst_offsets[team->rank])
		args->src = args->dst;
}

static int check_away_from_root(const struct shunt_team *team, struct shunt_collective *args)
{
	bool scatters = args->kind == SHUNT_SCATTERV;
	const size_t *offsets = scatters ? args->src_offsets : args->dst_offsets;

	if (args->count > SHUNT_BUFFER_MAX)
		return shunt_refuse_count(args);
	if (shunt_in_place(args) && !offsets)
		return shunt_fail(
			-EINVAL,
			"%s: in place, every rank needs the offsets, to find its own block",
			shunt_kind_names[args->kind]);
	shunt_keep_one_buffer(args, args->kind, shunt_in_place(args) ? offsets[team->rank] : 0);
	args->src_lens = args->src_offsets = args->dst_lens = args->dst_offsets = NULL;
	return shunt_check_buffers(team, args, scatters ? 0 : args->count,
				   scatters ? args->count : 0);
}

/* Gatherv and scatterv at the root, and allgatherv. */
static int check_whole_and_own(const struct shunt_team *team, struct shunt_collective *args)
{
	bool scatters = args->kind == SHUNT_SCATTERV;
	const size_t *lens = scatters ? args->src_lens : args->dst_lens;
	size_t total, own;
	int ret = check_blocks(team, args, lens, scatters ? args->src_offsets : args->dst_offsets,
			       1, &total);

	if (ret)
		return ret;
	own = lens[team->rank];
	spot_in_place(team, args);
	if (args->kind != SHUNT_ALLGATHERV && !shunt_in_place(args) && args->count != own)
		return shunt_fail(-EINVAL,
				  "%s: the root's len is %zu, but its own entry in lens is %zu",
				  shunt_kind_names[args->kind], args->count, own);
	args->count = own;
	return shunt_check_buffers(team, args, scatters ? total : own, scatters ? own : total);
}

static int check_alltoallv(const struct shunt_team *team, struct shunt_collective *args)
{
	size_t src_len, dst_len;
	int ret;

	if (shunt_in_place(args)) {
		args->src_lens = args->dst_lens;
		args->src_offsets = args->dst_offsets;
	}
	ret = check_blocks(team, args, args->src_lens, args->src_offsets, 1, &src_len)
		      ?: check_blocks(team, args, args->dst_lens, args->dst_offsets, 1, &dst_len);
	if (ret)
		return ret;
	if (args->src_lens[team->rank] != args->dst_lens[team->rank])
		return shunt_fail(
			-EINVAL, "alltoallv: rank %d sends itself %zu bytes but expects %zu",
			team->rank, args->src_lens[team->rank], args->dst_lens[team->rank]);
	return shunt_check_buffers(team, args, src_len, dst_len);
}

int shunt_check_listed(const struct shunt_team *team, struct shunt_collective *args, size_t element)
{
	size_t total;

	if (args->kind == SHUNT_ALLTOALLV)
		return check_alltoallv(team, args);
	if (args->kind == SHUNT_REDUCE_SCATTERV)
		return check_blocks(team, args, args->dst_lens, NULL, element, &total)
			       ?: shunt_check_buffers(team, args, total,
						      args->dst_lens[team->rank] * element);
	if (args->kind != SHUNT_ALLGATHERV && team->rank != args->root)
		return check_away_from_root(team, args);
	return check_whole_and_own(team, args);
}
