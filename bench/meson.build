# SPDX-License-Identifier: MIT
# The contestants other than Shunt.
contestants = {
  'floor-shm': [['floor-shm.c', 'pair.c'], []],
  'floor-tcp': [['floor-tcp.c', 'pair.c'], []],
  'floor-rails': ['floor-rails.c', []],
  'ucx': [['ucx.c', 'pair.c'], dependency('ucx', required: false, disabler: true)],
  'openmpi': ['mpi.c', dependency('ompi-c', required: false, disabler: true)],
  'mpich': ['mpi.c', dependency('mpich', required: false, disabler: true)],
}
foreach name, parts : contestants
  executable(name, parts[0], dependencies: [bench_dep, parts[1]])
endforeach

executable('footprint', 'footprint.c', dependencies: [bench_dep, shunt_dep])
executable('stream', 'stream.c', dependencies: [bench_dep, shunt_dep])
executable('cache', 'cache.c', dependencies: internals_dep)

# For p2p-verbs, which builds them. The tests run the same counts.
shared_module('verbs-marker', 'verbs-marker.c', dependencies: ibverbs,
  link_args: '-Wl,--no-as-needed', build_by_default: false)
verbs_counts = executable('verbs-counts', '../tests/verbs/counts.c',
  '../tests/conformance/harness.c', '../tests/conformance/job.c', '../tests/conformance/data.c',
  include_directories: internal_include, dependencies: shunt_dep, build_by_default: false)
