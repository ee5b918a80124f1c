# SPDX-License-Identifier: MIT
# The programs run in a guest; `run` builds the module and boots one.
module_helpers = static_library('module-helpers', 'changes.c', 'client.c', 'sysfs.c',
  include_directories: internal_include)

foreach name : ['device', 'random', 'staleness', 'tuning']
  executable(name, name + '.c', link_with: module_helpers, dependencies: [cmocka, internals_dep])
endforeach

# The kernel, and the percentage of the long tests' counts that it runs.
foreach kernel, percent : {'debug': '2', '6.1': '10', '6.12': '2'}
  test('module on ' + kernel, find_program('run'),
    args: [meson.project_build_root(), kernel, percent], suite: 'vm', timeout: 1200)
endforeach
