# SPDX-License-Identifier: MIT
ibverbs = dependency('libibverbs', version: '>= 1.12.35')
verbs_port_sources = files('../ip/address.c', 'address.c', 'neighbour.c', 'port.c')
verbs_sources = verbs_port_sources + files(
  'connection.c',
  'datagram.c',
  'event.c',
  'memory.c',
  'pair.c',
  'poll.c',
  'pool.c',
  'rail.c',
  'send.c',
)
plugins += {'verbs': {'sources': verbs_sources, 'dependencies': [ibverbs, threads]}}
