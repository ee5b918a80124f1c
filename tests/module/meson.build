# SPDX-License-Identifier: MIT
module_helpers = static_library('module-helpers', 'changes.c', 'client.c', 'sysfs.c',
  include_directories: internal_include)
with_helpers = {'link_with': module_helpers, 'dependencies': [cmocka, internals_dep]}

test('cache', executable('cache', 'cache.c', kwargs: with_helpers), suite: ['unit', 'sanitize'])

# These run in a guest; `run` builds the module and boots one.
foreach name : ['device', 'random', 'staleness', 'tuning']
  executable(name, name + '.c', kwargs: with_helpers)
endforeach
executable('transfers', 'jobs.c', 'transfers.c', conformance_harness, link_with: module_helpers,
  include_directories: internal_include, dependencies: [shunt_dep, threads])

# The kernel, and the percentage of the long tests' counts that it runs.
foreach kernel, percent : {'debug': '1', '6.1': '5', '6.12': '2'}
  test('module on ' + kernel, find_program('run'),
    args: [meson.project_build_root(), kernel, percent], suite: 'vm', timeout: 1800)
endforeach

assert(import('fs').read('../../dkms.conf').contains('VERSION="@0@"'.format(meson.project_version())),
  'dkms.conf names another version than meson.build')
