// SPDX-License-Identifier: MIT
/* Compares and describes calls. Either history may have come from the wire. */
#include "collectives/history.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/text.h"

#define SUM_MASK ((UINT64_C(1) << SHUNT_SHAPE_SUM_BITS) - 1)

uint64_t shunt_lens_digest(const size_t *lens, int count)
{
	uint64_t sum = 0, mixed = 0;

	for (int i = 0; i < count; i++) {
		sum += lens[i];
		mixed = ((mixed ^ mixed >> 32) + lens[i] + 1) * 0x9e3779b97f4a7c15;
	}
	return (mixed & ~SUM_MASK) | (sum & SUM_MASK);
}

const struct shunt_shape *shunt_history_find(const struct shunt_history *history, uint64_t call)
{
	for (uint64_t age = 0; age < SHUNT_HISTORY_RUNS && age <= history->run_count; age++) {
		const struct shunt_run *run =
			&history->runs[(history->run_count - age) % SHUNT_HISTORY_RUNS];

		if (run->first <= call)
			return call <= history->calls ? &run->shape : NULL;
	}
	return NULL;
}

/* Two histories can first differ only where a run of one of them starts. */
uint64_t shunt_history_compare(const struct shunt_history *one, const struct shunt_history *other)
{
	uint64_t earliest = 0;

	for (size_t i = 0; i < 2 * (size_t)SHUNT_HISTORY_RUNS; i++) {
		uint64_t call = (i % 2 ? one : other)->runs[i / 2].first;
		const struct shunt_shape *ours = shunt_history_find(one, call);
		const struct shunt_shape *theirs = shunt_history_find(other, call);

		if (call && ours && theirs && !shunt_shapes_equal(*ours, *theirs))
			earliest = earliest ? MIN(earliest, call) : call;
	}
	return earliest;
}

static void describe_operator(const struct shunt_shape *shape, char *text)
{
	uint32_t type = shape->what >> 4 & 15, op = shape->what >> 8 & 15;

	shunt_append(text, SHUNT_CALL_TEXT_MAX, ", %s, ",
		     shunt_type_names[MIN(type, SHUNT_OPAQUE)]);
	if (op <= SHUNT_LXOR)
		shunt_append(text, SHUNT_CALL_TEXT_MAX, "%s", shunt_op_names[op]);
	else
		shunt_append(text, SHUNT_CALL_TEXT_MAX, "a user's operator on %u bytes",
			     shape->element);
}

const char *shunt_history_text(const struct shunt_history *history, uint64_t call,
			       char text[SHUNT_CALL_TEXT_MAX])
{
	const struct shunt_shape *shape = shunt_history_find(history, call);
	enum shunt_kind kind;
	bool reduces;

	if (!shape)
		return "a collective that it no longer remembers";
	kind = shape->what & 15;
	reduces = shunt_kind_in(kind, SHUNT_REDUCTIONS);
	snprintf(text, SHUNT_CALL_TEXT_MAX, "%s(", shunt_kind_names[kind]);
	if (shunt_kind_in(kind, SHUNT_SHARED_LENS))
		shunt_append(text, SHUNT_CALL_TEXT_MAX,
			     "%s with sum %" PRIu64 " and digest %06" PRIx64,
			     reduces ? "counts" : "lens", shape->count & SUM_MASK,
			     shape->count >> SHUNT_SHAPE_SUM_BITS);
	else if (!shunt_kind_in(kind, SHUNT_PRIVATE_LENS | SHUNT_KIND(BARRIER)))
		shunt_append(text, SHUNT_CALL_TEXT_MAX, "%s %" PRIu64, reduces ? "count" : "len",
			     shape->count);
	if (reduces)
		describe_operator(shape, text);
	if (shunt_kind_in(kind, SHUNT_ROOTED))
		shunt_append(text, SHUNT_CALL_TEXT_MAX, "%sroot %u",
			     shunt_kind_in(kind, SHUNT_PRIVATE_LENS) ? "" : ", ",
			     shape->what >> 12);
	shunt_append(text, SHUNT_CALL_TEXT_MAX, ")");
	return text;
}
