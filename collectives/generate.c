// SPDX-License-Identifier: MIT
/* From a call's arguments to its schedule: blocks, levels and segments. */
#include "collectives/generate.h"

#include "base/error.h"
#include "collectives/algorithms/levels.h"

typedef void levels_fn(struct shunt_builder *builder, const struct shunt_part *part);

static struct shunt_blocks listed(const size_t *lens, const size_t *offsets, int count)
{
	struct shunt_blocks blocks = { .lens = lens, .offsets = offsets };

	for (int i = 0; i < count; i++)
		blocks.total += lens[i];
	return blocks;
}

static struct shunt_blocks counted(struct shunt_builder *builder, const size_t *counts, int count)
{
	size_t *lens = shunt_keep(builder, 2 * sizeof(*lens) * count), total = 0;

	if (!lens)
		return (struct shunt_blocks){ 0 };
	for (int i = 0; i < count; i++) {
		lens[i] = counts[i] * builder->setting.element;
		lens[count + i] = total;
		total += lens[i];
	}
	return (struct shunt_blocks){ .total = total, .lens = lens, .offsets = lens + count };
}

static void set_blocks(struct shunt_builder *builder, const struct shunt_collective *args,
		       struct shunt_part *part)
{
	int size = builder->setting.layout->size;
	bool root = builder->setting.rank == args->root;

	if (args->kind == SHUNT_REDUCE_SCATTERV)
		part->blocks = counted(builder, args->dst_lens, size);
	else if (args->kind == SHUNT_SCATTERV && root)
		part->blocks = listed(args->src_lens, args->src_offsets, size);
	else if (args->kind == SHUNT_ALLGATHERV || args->kind == SHUNT_ALLTOALLV ||
		 (args->kind == SHUNT_GATHERV && root))
		part->blocks = listed(args->dst_lens, args->dst_offsets, size);
	else if (args->kind != SHUNT_BARRIER)
		part->blocks = shunt_equal_blocks(args->count * builder->setting.element, size);
	part->src_blocks = args->kind == SHUNT_ALLTOALLV
				   ? listed(args->src_lens, args->src_offsets, size)
				   : part->blocks;
}

static struct shunt_part whole_call(struct shunt_builder *builder,
				    const struct shunt_collective *args)
{
	enum shunt_kind kind = args->kind;
	bool in_place = shunt_in_place(args);
	struct shunt_part part = { kind, shunt_kind_in(kind, SHUNT_ROOTED) ? args->root : -1,
				   in_place ? SHUNT_AT(DST) : SHUNT_AT(SRC), .dst = SHUNT_AT(DST) };

	if (shunt_kind_in(kind, SHUNT_VECTORS))
		part.len = args->count * builder->setting.element;
	else
		set_blocks(builder, args, &part);
	if (in_place && shunt_kind_in(kind, SHUNT_GATHERS))
		part.src += shunt_block_at(&part.blocks, builder->setting.rank);
	if (in_place && shunt_kind_in(kind, SHUNT_KIND_V(SCATTER)))
		part.dst += shunt_block_at(&part.blocks, builder->setting.rank);
	/* With lengths that all know, a v-form has the algorithms of the plain one before it. */
	part.kind -= shunt_kind_in(kind, SHUNT_SHARED_LENS);
	return part;
}

/* Runs dry as the busiest member, so that every member works out the same. */
static double rehearse(struct shunt_builder *builder, const struct shunt_part *part,
		       levels_fn *levels, FILE *text)
{
	const struct shunt_layout *layout = builder->setting.layout;
	struct shunt_schedule schedule = { 0 };
	struct shunt_builder dry = { builder->setting, &schedule, .dry = true, .text = text };

	dry.setting.rank = part->root < 0 ? layout->leaders[layout->fullest] : part->root;
	levels(&dry, part);
	builder->failed |= dry.failed;
	shunt_schedule_free(&schedule);
	return dry.cost;
}

static levels_fn *choose_levels(struct shunt_builder *builder, const struct shunt_part *part)
{
	const struct shunt_layout *layout = builder->setting.layout;
	enum shunt_levels forced = builder->setting.model->forced.levels;

	if (layout->hosts == 1 || layout->hosts == layout->size ||
	    shunt_kind_in(part->kind, SHUNT_SCANS | SHUNT_PRIVATE_LENS))
		return shunt_one_level;
	/* Levels are part of the order of operands, which costs must not sway. */
	if (shunt_kind_in(part->kind, SHUNT_REDUCTIONS) || forced == SHUNT_LEVELS_TWO)
		return shunt_two_levels;
	if (forced == SHUNT_LEVELS_ONE || rehearse(builder, part, shunt_one_level, NULL) <=
						  rehearse(builder, part, shunt_two_levels, NULL))
		return shunt_one_level;
	return shunt_two_levels;
}

/*
 * A long vector passes through all phases a segment at a time. That bounds the
 * scratch memory, keeps it in the cache, and lets the phases overlap. Segments
 * grow with the number of hosts, among which a phase may divide them.
 */
static size_t segment_len(const struct shunt_builder *builder, size_t len)
{
	const struct shunt_setting *setting = &builder->setting;
	size_t least = setting->model->segment * howmany(setting->layout->hosts, 4);

	return shunt_divide(builder, len, (int)MIN(MAX(len / least, 1), SHUNT_SEGMENTS_MAX)).each;
}

int shunt_generate(const struct shunt_setting *setting, const struct shunt_collective *args,
		   struct shunt_schedule *schedule)
{
	struct shunt_builder builder = { *setting, .schedule = schedule };
	struct shunt_part part = whole_call(&builder, args);
	size_t left = part.len;
	levels_fn *levels;

	part.len = segment_len(&builder, left);
	levels = choose_levels(&builder, &part);
	do {
		builder.scratch_top = 0;
		levels(&builder, &part);
		part.src += part.len;
		part.dst += part.len;
		left -= part.len;
		part.len = MIN(part.len, left);
	} while (left);
	shunt_step_wait(&builder);
	if (!builder.failed)
		return 0;
	shunt_schedule_free(schedule);
	return shunt_fail_memory();
}

int shunt_generate_text(const struct shunt_setting *setting, const struct shunt_collective *args,
			FILE *text)
{
	struct shunt_schedule schedule = { 0 };
	struct shunt_builder builder = { *setting, .schedule = &schedule };
	struct shunt_part part = whole_call(&builder, args);
	size_t len = part.len;

	part.len = segment_len(&builder, len);
	rehearse(&builder, &part, choose_levels(&builder, &part), text);
	if (part.len < len)
		fprintf(text, "; in %zu segments", howmany(len, part.len));
	shunt_schedule_free(&schedule);
	return builder.failed ? shunt_fail_memory() : 0;
}
