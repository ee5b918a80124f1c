# SPDX-License-Identifier: MIT
ibverbs = dependency('libibverbs', version: '>= 1.12.35')
verbs_port_source = files('port.c')
verbs_sources = verbs_port_source + files(
  'connection.c',
  'datagram.c',
  'memory.c',
  'pair.c',
  'poll.c',
  'rail.c',
  'send.c',
)
plugins += {'verbs': {'sources': verbs_sources, 'dependencies': [ibverbs, threads]}}
