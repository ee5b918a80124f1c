# SPDX-License-Identifier: MIT
# Turns raw results into tables, and fails unless every target that they touch is met.
include "link";
include "targets";

# Formatting

def fixed($places): pow(10; $places) as $scale | (. * $scale | round) as $whole |
  "\($whole / $scale | floor).\($whole % $scale + $scale | tostring | .[1:])";
def microseconds: if . then . / 1000 | fixed(if . < 10 then 3 else 1 end) else "-" end;
def bytes: if . >= 1048576 and . % 1048576 == 0 then "\(. / 1048576) MiB"
  elif . >= 1024 and . % 1024 == 0 then "\(. / 1024) KiB" else "\(.) B" end;

# Columns that `numeric` lists are set to the right.
def table($heading; $numeric):
  select(length > 0) | [$heading] + . | (transpose | map(map(length) | max)) as $widths |
  "", (.[] | [to_entries[] | (" " * ($widths[.key] - (.value | length)) // "") as $fill |
    if IN(.key; $numeric[]) then $fill + .value else .value + $fill end] |
    join("  ") | sub(" +$"; ""));

def cell_heading: ["part", "ranks", "operation", "size", "memory", "cores", "time of"];
def cell_columns: [.part, "\(.ranks)", .operation,
  (.size | bytes) + (if .offset > 0 then "+\(.offset)" else "" end), .memory, .state, .measure];

# From runs to figures

# A cache line crosses in about 50 ns between cores that share a cache, and 200 between others.
def state: map(if . < 110 then "near" else "far" end) | unique | select(length == 1)[0];
def cell: [.part, .ranks, .operation, .size, .offset];
def geometric_mean: map(log) | add / length | exp;

def counted: map(select(IN(.part; $parts | splits(" "))) |
  select(.run == $run or ($pool and (.build == $build or (.contestant | startswith("shunt") | not)))));

# One figure for each contestant, cell, memory, state and measure: the median over the runs. After
# a run, earlier ones count only for the cells that it measured.
def figures:
  ($operations | split(" ")) as $wanted |
  [.[] | ., (select(.rates) | link) | {part, ranks, contestant, run, rates} + .cells[]? |
    select(IN(.operation; $wanted[])) | .state = if .rates then "any" else .crossing_ns | state end |
    ("call", "cycle") as $measure | select(.[$measure]) |
    {part, ranks, contestant, run, operation, size, offset, memory, state, $measure,
      ns: ([.[$measure].median_ns, 1] | max)}] |
  any(.run == $run) as $ran | group_by(cell) | map(select(any(.run == $run) or ($ran | not)) |
    group_by([.measure, .state, .memory, .contestant]) |
    map(sort_by(.ns)[(length - 1) / 2 | floor]));

# From figures to verdicts

# A peer's malloc memory competes with shunt_alloc memory too, but Shunt meets itself like for like.
def competes_with($own): .measure == $own.measure and
  (.memory == $own.memory or (.memory == "malloc" and .contestant != "shunt"));

# Whether a rival that was seen only in the other state might have been the fastest in this one.
def might_beat($best): .ns / (if .state == "far" then 5 else 1 end) < $best.ns;

def comparisons($target):
  .[] | select(.[0].part == $target.part) | . as $figures |
  map(select(.contestant | test($target.against))) as $rivals |
  $figures[] | select(.contestant == $target.subject and .measure == $target.measure) |
  select(. + $target.where == .) | . as $own |
  ($rivals | map(select(competes_with($own)))) as $rivals |
  ($rivals | map(select(.state == $own.state))) as $seen | ($seen | min_by(.ns)) as $best |
  if $best then . + {$best,
    ratio: (if $target.grace_ns then [$best.ns, ($best.ns + $target.grace_ns) * $target.need[0]] | max
      else $best.ns end / $own.ns),
    sure: ($rivals | all(IN(.contestant; $seen[].contestant) or (might_beat($best) | not)))}
  else . end;

# A loss stands whoever is missing, but a mean takes sure cells only, and at least half of all.
def verdict($target; $state; $need):
  (unique_by(cell + [.memory]) | length) as $total | map(select(.state == $state)) |
  map(select(.sure or (.best and $target.of == "cell" and .ratio < $need))) as $used |
  ($used | select(length > 0) |
    if $target.of == "cell" then map(.ratio) | min
    elif $target.of == "size" then group_by(.size) | map(map(.ratio) | geometric_mean) | min
    else map(.ratio) | geometric_mean end) // null |
  {target: $target, $state, $need, ratio: ., cells: "\($used | length)/\($total)", outcome: (
    if . == null then "not seen"
    elif . < $need and $target.of == "cell" then "MISSED"
    elif ($used | length) * 2 < $total then "too few"
    elif . < $need then "MISSED" else "met" end)};

def verdicts($target):
  if $target.need | type == "number" then [verdict($target; "any"; $target.need)]
  else [verdict($target; "near"; $target.need[0]), verdict($target; "far"; $target.need[1])] end;

def excuse_alternatives:
  [.[].verdicts[] | select(.target.either and .outcome == "met").target.part] as $met |
  (.[].verdicts[] | select(.target.either and .outcome != "met" and IN(.target.part; $met[]))).outcome =
    "not needed";

# An event's figure is its longest in any run, and one that never ended has none.
def delay_verdicts:
  (map(select(.delays)) | if any(.run == $run) then map(select(.run == $run)) else . end) |
  [.[] | {part} + .delays[]] | group_by([.part, .name])[] |
  .[0] + {ms: (if all(.seconds) then map(.seconds * 1000) | max else null end), runs: length} | . as $delay |
  .limit = first((delay_limits | to_entries[] | select(.key as $key | $delay.name | startswith($key)).value), null) |
  .outcome = if .ms and .ms < (.limit // infinite) then "met" else "MISSED" end;

def footprint_verdicts:
  map(select(.footprint)) | group_by(.footprint.transport)[] | last.footprint as $measured |
  footprint[] | . + {transport: $measured.transport, value: $measured[.field]} |
  .outcome = if .value < .limit then "met" else "MISSED" end;

# The tables

def contestants_table:
  map(select(.library or .absent)) | group_by(.contestant) |
  map([.[0].contestant, (map(.library // empty | gsub("\\s+"; " ")) | unique | join("; ") |
    if . == "" then "absent" else . end)]) | table(["contestant", "library"]; []);

def turns_table:
  map(select(.empty_call_ns)) | group_by([.part, .ranks]) |
  map([.[0].part, "\(.[0].ranks)", (map(.empty_call_ns) | sort[length / 2 | floor] | microseconds)]) |
  table(["part", "ranks", "us of every figure that even an empty call takes"]; [1]);

def figures_table:
  group_by(.[0].part)[] | add | (map(.contestant) | unique | sort_by(startswith("shunt") | not)) as $names |
  group_by([.state, .measure] + cell + [.memory]) |
  map((map({(.contestant): .ns}) | add) as $times | (.[0] | cell_columns) + [$times[$names[]] | microseconds]) |
  table(cell_heading + $names; [1, 3, range(7; 7 + ($names | length))]);

def worst_table:
  map(select(.best)) | unique_by(cell + [.memory, .state, .measure, .contestant, .best.contestant]) |
  sort_by(.ratio)[:$worst] | map(cell_columns + [.contestant, (.ns | microseconds), .best.contestant,
    (.best.ns | microseconds), (.best.ns / .ns | fixed(2)) + (if .sure then "x" else "?" end)]) |
  table(cell_heading + ["worst first", "us", "against", "us", "speed-up"]; [1, 3, 8, 10, 11]);

def verdicts_table:
  map([.target.part, .target.name, .state, .cells, (.ratio | if . then fixed(2) + "x" else "-" end),
    (.need | fixed(2) + "x"), .outcome]) |
  table(["part", "target", "cores", "cells", "speed-up", "needed", "outcome"]; [3, 4, 5]);

def footprint_table:
  map(["memory", "\(.name), \(.transport)", "\(.value | round)", "\(.limit)", .outcome]) |
  table(["part", "target", "bytes", "under", "outcome"]; [2, 3]);

def delays_table:
  map([.part, .name, "\(.runs)", (.ms | if . then "\(round)" else "never" end),
    "\(.limit // "-")", .outcome]) |
  table(["part", "target", "runs", "ms at worst", "under", "outcome"]; [2, 3, 4]);

counted | figures as $figures | [footprint_verdicts] as $footprint | [delay_verdicts] as $delays |
[{p2p: p2p, collectives: collectives, rails: rails}[$suite][] | . as $target |
  [$figures | comparisons($target)] | select(length > 0) |
  {comparisons: ., verdicts: verdicts($target)}] as $judged | ($judged | excuse_alternatives) as $judged |
contestants_table,
turns_table,
($figures | select($all) | figures_table),
([$judged[].comparisons[]] | worst_table),
([$judged[].verdicts[]] | verdicts_table),
($footprint | footprint_table),
($delays | delays_table),
([$judged[].verdicts, ($footprint[], $delays[] | [.]) | map(.outcome)] |
  if any(.[][]; . == "MISSED") then "\nA target was missed.\n"
  elif any(any(IN("met", "not needed")) | not) then "\nA target was not judged: add runs with --pool.\n"
  else empty end | halt_error(1))
