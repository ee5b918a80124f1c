# SPDX-License-Identifier: MIT
# Reads delays out of the moments, in seconds, at which the messages of bench/stream arrived.

def message_bits: 8 * 1048576;

# The longest time without an arrival, of those that overlap the event.
def stall($event):
  [[., .[1:] + [[last, $event.end] | max]] | transpose[] |
    select(.[1] > $event.start and .[0] < $event.end) | .[1] - .[0]] | max;

# The time until half a second begins in which 90% of the rails' sum arrives, as it does in the
# first fifth of it; null if none does.
def settling($event):
  (message_bits / ($event.mbits * 1e6)) as $each | (0.5 / $each | ceil) as $count |
  def keeps_up($first; $count): .[$first + $count] - .[$first] <= $count * $each / 0.9;
  map(select(. >= $event.start and . < $event.end)) |
  first((range(length - $count) as $first | select(keeps_up($first; $count) and keeps_up($first; $count / 5 | ceil)) |
    .[$first] - $event.start), null);

# Each event has a `name`, a `start`, and the `mbits` that it leaves; it lasts until the next.
def delays($events):
  . as $arrivals | [range($events | length - 1) as $index |
    $events[$index] + {end: $events[$index + 1].start} | . as $event |
    {name, seconds: ($arrivals | if $event.name | startswith("stall") then stall($event) else settling($event) end)}];
