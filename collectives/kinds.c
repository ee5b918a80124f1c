// SPDX-License-Identifier: MIT
/* Names for messages. */
#include "collectives/kinds.h"

const char *const shunt_kind_names[] = {
	"barrier",	  "bcast",	     "gather",	 "gatherv",   "scatter", "scatterv",
	"allgather",	  "allgatherv",	     "alltoall", "alltoallv", "reduce",	 "allreduce",
	"reduce_scatter", "reduce_scatterv", "scan",	 "exscan",
};

const char *const shunt_type_names[] = {
	"i8", "u8", "i16", "u16", "i32", "u32", "i64", "u64", "f16", "bf16", "f32", "f64", "opaque",
};

const char *const shunt_op_names[] = {
	"sum", "prod", "min", "max", "band", "bor", "bxor", "land", "lor", "lxor",
};
