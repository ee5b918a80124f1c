# SPDX-License-Identifier: MIT
math = cc.find_library('m')

test('reduction kernels',
  executable('kernels', 'kernels.c', 'reference.c', dependencies: [internals_dep, cmocka, math]),
  suite: 'unit')
test('schedules',
  executable('schedules', 'schedules.c', 'example.c', 'simulate.c',
    dependencies: [internals_dep, cmocka]),
  suite: 'unit', timeout: 120)

# These link the library's archive, so that they can force each algorithm.
collectives_common = [conformance_harness, 'example.c', 'perform.c', 'reference.c']
collectives = executable('collectives', collectives_common,
  'failures.c', 'forced.c', 'node.c', 'refusals.c', 'results.c', dependencies: [internals_dep, math])

# Transports, hosts, placement, ranks, suites and arguments.
most = ['--scale', sanitized ? '10' : '50', '--except', 'every_size']
foreach run : [
  ['shm', 1, 'block', 2, ['host', 'sanitize'], most],
  ['shm', 1, 'block', 5, ['host'], most],
  ['shm', 1, 'block', 17, ['host'], ['every_size_of_team']],
  ['shm', 1, 'block', 19, ['host', 'sanitize'], ['node_trees']],
  ['tcp', 1, 'block', 3, ['host'], most],
  ['tcp', 1, 'block', 17, ['host'], ['every_size']],
  ['shm,tcp', 2, 'block', 4, ['host'], most],
  ['shm,tcp', 3, 'round-robin', 5, ['host', 'sanitize'], most],
  ['shm,tcp', 5, 'round-robin', 17, ['host'], ['every_size']],
  ['shm', 1, 'block', 4, ['host'], ['killed_in_a_collective']],
  ['shm,tcp', 3, 'block', 6, ['host', 'sanitize'], ['killed_in_a_collective']],
]
  ranks = run[3]
  killing = run[5][0].startswith('killed')
  test('collectives @0@ x@1@@2@'.format(run[0], ranks, killing ? ', one killed' : ''), net_hosts,
    args: ['--hosts', run[1].to_string(), '--placement', run[2],
      killing ? [survivors, (ranks - 1).to_string()] : [],
      shunt_command, 'run', '-n', ranks.to_string(), killing ? '--keep-going' : [],
      net_enter.full_path(), collectives, run[5]],
    env: {'SHUNT_TRANSPORTS': run[0]}, suite: run[4], timeout: 180, is_parallel: false)
endforeach

# The verbs plug-in is found beside the shared library. The counts are for one rail: on
# several, each transfer is cut into parts.
collectives_rdma = executable('collectives-rdma', collectives_common, 'traffic.c',
  '../../collectives/kinds.c', include_directories: internal_include,
  dependencies: [shunt_dep, threads, math])
test('collectives shm,verbs', vm_run,
  args: ['--timeout', '300', 'SHUNT_TRANSPORTS=shm,verbs', 'SHUNT_MAX_RAILS=1',
    net_hosts.full_path(), '--hosts', '3', shunt_command, 'run', '-n', '6',
    net_enter.full_path(), collectives_rdma, '--timeout', '250', 'traffic_between_hosts'],
  suite: 'vm', timeout: 400, is_parallel: false)
