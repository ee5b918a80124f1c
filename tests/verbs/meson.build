# SPDX-License-Identifier: MIT
verbs_test_dependencies = [internals_dep, cmocka, ibverbs]

test('verbs-port',
  executable('verbs-port', 'port.c', '../rail/side.c', verbs_port_sources,
    dependencies: verbs_test_dependencies),
  suite: 'unit')

verbs_ends = static_library('verbs-ends', 'ends.c', '../rail/side.c', 'quirks.c', verbs_sources,
  dependencies: verbs_test_dependencies)
verbs_rail_test = executable('verbs-rail', 'rail.c', link_whole: verbs_ends,
  dependencies: verbs_test_dependencies)
test('verbs-rail', vm_run, args: [verbs_rail_test], suite: 'vm', timeout: 300, is_parallel: false)

# Soft-RoCE treats a link that goes down differently in each.
verbs_links_test = executable('verbs-links', 'links.c', link_whole: verbs_ends,
  dependencies: verbs_test_dependencies)
foreach kernel : ['6.1', '6.12']
  test('verbs-links-' + kernel, vm_run, args: ['--kernel', kernel, '--rxe', '3', verbs_links_test],
    suite: 'vm', timeout: 300, is_parallel: false)
endforeach

verbs_quirks = shared_module('verbs-quirks', 'quirks.c',
  include_directories: internal_include, dependencies: [ibverbs, threads],
  link_args: '-Wl,--no-as-needed')
test('verbs-jobs', vm_run,
  args: ['--timeout', '600', files('jobs'), shunt_command, conformance, verbs_counts,
    example_solver, verbs_quirks],
  suite: 'vm', timeout: 660, is_parallel: false)

# It links the library's archive, to force algorithms, and so looks for a plug-in beside itself.
verbs_striping = executable('verbs-striping', conformance_harness, 'collectives.c', 'striping.c',
  'tally.c', '../collectives/example.c', '../collectives/perform.c', '../collectives/reference.c',
  dependencies: [internals_dep, cc.find_library('m')])
shared_module('shunt-plugin-verbs', verbs_sources, include_directories: internal_include,
  dependencies: [ibverbs, threads], gnu_symbol_visibility: 'hidden')
test('verbs-striping', vm_run,
  args: ['--rxe', '8', '--timeout', '600', files('stripes'), shunt_command, verbs_striping],
  suite: 'vm', timeout: 660, is_parallel: false)
