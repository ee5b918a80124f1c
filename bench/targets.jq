# SPDX-License-Identifier: MIT
# The speed targets. Each compares `subject` with the fastest contestant that matches `against`, in
# the cells of `part` that have the fields in `where`. `need` is the least speed-up, with near and
# with far cores, of the cells' geometric mean, of the worst cell, or of the worst size's mean.

def peers: "^(?!shunt|floor|link)";
def within($percent): [1, 1] | map(. / (1 + $percent / 100));

def target($part; $name; fields):
  {$part, $name, subject: "shunt", against: peers, measure: "call", where: {}, of: "mean"} + fields;

def none_behind($part; $name; fields):
  target($part; $name; {of: "cell", need: within(5)} + fields);

def p2p: {operation: "latency"} as $latency | {operation: "rate"} as $rate | [
  none_behind("shm"; "ping-pong, worst size"; {where: $latency}),
  target("shm"; "ping-pong on shunt_alloc memory";
    {where: ($latency + {memory: "alloc"}), need: [1.5, 1.2]}),
  target("shm"; "8 B against a bare cache line";
    {where: ($latency + {size: 8}), against: "floor", of: "cell", need: within(15)}),
  target("shm"; "message rate against UCX"; {where: $rate, against: "^ucx", need: [2, 2]}),
  target("flags"; "barrier and 16 B allreduce against bare flags";
    {against: "floor", of: "cell", need: within(20)}),
  target("tcp"; "ping-pong against bare sockets, worst size";
    {where: $latency, against: "floor", of: "cell", need: within(10)}),
  none_behind("tcp"; "ping-pong, worst size"; {where: $latency}),
  target("tcp"; "message rate against UCX"; {where: $rate, against: "^ucx", need: [10, 10]}),
  none_behind("tcp"; "a lone nonblocking message"; {where: {operation: "bandwidth"}})
];

def collectives: [
  target("pair"; "call on shunt_alloc memory"; {where: {memory: "alloc"}, need: [2.2, 1.7]}),
  target("pair"; "call on malloc memory"; {where: {memory: "malloc"}, need: [1.6, 1.3]}),
  target("pair"; "cycle"; {measure: "cycle", need: [1.5, 1.25]}),
  none_behind("pair"; "call, worst cell"; {}),
  none_behind("pair"; "cycle, worst cell"; {measure: "cycle"}),
  target("crowded"; "8 ranks on 2 cores"; {where: {ranks: 8}, need: [2, 2]}),
  target("crowded"; "16 ranks on 2 cores"; {where: {ranks: 16}, need: [2, 2]}),
  (("openmpi", "mpich") as $mpi |
    target("preload"; "libshunt-mpi-\($mpi) against native, allowing 20 ns, worst size";
      {subject: "shunt-\($mpi)", against: "^shunt$", of: "size", need: within(5), grace_ns: 20})),
  target("hosts"; "8 ranks on 4 hosts over tcp"; {need: [1.5, 1.5]})
];

# Where the rails set the pace, the cores' state is ignored and `need` is one number. Of two targets
# that are marked `either` in one part, one must be met.
def rails: def worst($part; $name; $need; fields): target($part; $name; {of: "cell", $need} + fields);
  {operation: "latency"} as $lone | {size: 16384} as $named | [
  (("equal", "unequal") as $part |
    (("bandwidth", "put", "get") as $operation |
      worst($part; "\($operation) against the rails' sum"; 0.95; {where: {$operation}, against: "link"})),
    worst($part; "a lone message against bare sockets"; 0.95; {where: $lone, against: "floor"})),
  worst("unequal"; "a lone message against Open MPI by default"; 1.85; {where: $lone, against: "^openmpi$"}),
  worst("alltoall2"; "16 KiB against the best peer"; 3; {where: $named}),
  worst("alltoall2"; "16 KiB against the best peer by default"; 3; {where: $named, against: "^openmpi(-ucx)?$"}),
  worst("alltoall2"; "against the link bound"; 0.9; {against: "link"}),
  (("alltoall4", "alltoall8") as $part |
    worst($part; "16 KiB, either against the best peer"; 2.19; {either: true, where: $named}),
    worst($part; "16 KiB, or against the link bound"; 0.9; {either: true, where: $named, against: "link"})),
  (("alltoall2", "alltoall4", "alltoall8") as $part | worst($part; "worst size against the best peer"; 0.95; {})),
  worst("gather8"; "against the root's link bound"; 0.9; {against: "link"}),
  none_behind("short"; "8 B on four rails against one"; {against: "shunt-one-rail"})
];

# Ceilings in milliseconds, by the start of an event's name.
def delay_limits: {"stall, reported": 200, "stall, silent": 2000, "following": 1000};

# These are ceilings, in bytes.
def footprint: [
  {name: "an idle rank", field: "idle", limit: (8 * 1024 * 1024)},
  {name: "an unused peer", field: "peer", limit: 100}
];
