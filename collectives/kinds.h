/* SPDX-License-Identifier: MIT */
/* Sets of kinds of collective, and the names of kinds, types and operators. */
#ifndef SHUNT_COLLECTIVES_KINDS_H
#define SHUNT_COLLECTIVES_KINDS_H

#include <shunt.h>

#include "base/util.h"

#define SHUNT_KIND(name) (1U << SHUNT_##name)
#define SHUNT_KIND_V(name) (SHUNT_KIND(name) | SHUNT_KIND(name##V))

#define SHUNT_GATHERS (SHUNT_KIND_V(GATHER) | SHUNT_KIND_V(ALLGATHER))
#define SHUNT_SCANS (SHUNT_KIND(SCAN) | SHUNT_KIND(EXSCAN))
/* One vector, whose elements do not depend on each other. */
#define SHUNT_VECTORS (SHUNT_KIND(BCAST) | SHUNT_KIND(REDUCE) | SHUNT_KIND(ALLREDUCE) | SHUNT_SCANS)
#define SHUNT_REDUCTIONS ((SHUNT_VECTORS & ~SHUNT_KIND(BCAST)) | SHUNT_KIND_V(REDUCE_SCATTER))
#define SHUNT_ROOTED \
	(SHUNT_KIND(BCAST) | SHUNT_KIND_V(GATHER) | SHUNT_KIND_V(SCATTER) | SHUNT_KIND(REDUCE))
#define SHUNT_FROM_ROOT (SHUNT_KIND(BCAST) | SHUNT_KIND_V(SCATTER))
/* All members pass the same array of lengths. */
#define SHUNT_SHARED_LENS (SHUNT_KIND(ALLGATHERV) | SHUNT_KIND(REDUCE_SCATTERV))
/* A length is known only to its sender and its receiver. */
#define SHUNT_PRIVATE_LENS (SHUNT_KIND(GATHERV) | SHUNT_KIND(SCATTERV) | SHUNT_KIND(ALLTOALLV))

static always_inline bool shunt_kind_in(enum shunt_kind kind, unsigned int set)
{
	return set >> kind & 1;
}

extern const char *const shunt_kind_names[SHUNT_EXSCAN + 1];
extern const char *const shunt_type_names[SHUNT_OPAQUE + 1];
extern const char *const shunt_op_names[SHUNT_LXOR + 1];

#endif
