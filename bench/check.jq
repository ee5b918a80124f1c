# SPDX-License-Identifier: MIT
# Refuses the output of a run that was not made as intended.

def payload: [.cells[] | .size * .window * (.call.samples + .cycle.samples)] | add;

# `bytes` crossed the network during the run. Launchers account for up to 200 KB a rank.
def checked($contestant; $wire; $bytes; $cpus):
  if .start != "clock" then
    error("the ranks could not share the benchmark's clock")
  elif ($contestant | startswith("shunt")) != (.library | test("shunt"; "i")) then
    error("\($contestant) ran on \(.library)")
  elif .cpus != [$cpus[range(.ranks) % 2]] then
    error("the ranks were bound to CPUs \(.cpus), not by turns to \($cpus)")
  elif $wire == "tcp" or $wire == "hosts" then
    if $bytes < payload then error("only \($bytes) of \(payload) bytes went over TCP") else . end
  elif $bytes > .ranks * 500000 then
    error("\($bytes) bytes went over TCP in place of shared memory")
  else . end;
