# SPDX-License-Identifier: MIT
# The least time that shaped rails allow.

# What the bucket of tests/net/hosts lets through at once after a pause, in bytes.
def burst: 20480;

# Turns a run into that of a contestant which loses no time. A sample starts with full buckets. So
# does each message of a ping-pong, whose directions rest by turns.
def link:
  (.rates | add / 8000) as $bytes_per_ns | (.rates | length * burst) as $free | (.ranks - 1) as $others |
  {part, ranks, run, rates, contestant: "link", cells: [.cells[] |
    (if .operation == "latency" then 1 else .window * .repeats end) as $calls |
    .call = {median_ns: ((.size * $others - $free / $calls) / $bytes_per_ns)} | .memory = "malloc"]};
