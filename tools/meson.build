# SPDX-License-Identifier: MIT
# The command reaches a context through shunt.h alone. The library's files here hold no state of one.
subdir('bench')
shunt_command = executable('shunt',
  'info.c', 'main.c', bench_native,
  'run/run.c', 'run/server.c', 'run/spawn.c', 'run/supervise.c',
  '../ulib/boot/machine.c', '../ulib/boot/pmi_line.c',
  include_directories: internal_include,
  dependencies: [shunt_dep, bench_dep, cjson, hwloc],
  install: true,
  install_rpath: '$ORIGIN/../' + get_option('libdir'))
install_man('../Documentation/man/shunt.1')
