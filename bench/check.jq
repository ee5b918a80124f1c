# SPDX-License-Identifier: MIT
# Refuses the output of a run that was not made as intended.
include "link";

def payload: [.cells[] | .size * .window * (.repeats // 1) * (.call.samples + .cycle.samples)] | add;

def shaped($rates): if $rates == "" then . else .rates = ($rates | split(" ") | map(tonumber)) end;

def beats_link: .rates and ([.cells, link.cells] | transpose | any(.[0].call.median_ns < .[1].call.median_ns));

# `bytes` crossed the network during the run. Launchers account for up to 200 KB a rank.
def checked($contestant; $wire; $bytes; $cpus):
  if .start != "clock" then
    error("the ranks could not share the benchmark's clock")
  elif ($contestant | startswith("shunt")) != (.library | test("shunt"; "i")) then
    error("\($contestant) ran on \(.library)")
  elif .cpus != [$cpus[range(.ranks) % 2]] then
    error("the ranks were bound to CPUs \(.cpus), not by turns to \($cpus)")
  elif beats_link then
    error("a call took less time than the rails need")
  elif IN($wire; "tcp", "hosts", "rails") then
    if $bytes < payload then error("only \($bytes) of \(payload) bytes went over TCP") else . end
  elif $bytes > .ranks * 500000 then
    error("\($bytes) bytes went over TCP in place of shared memory")
  else . end;
