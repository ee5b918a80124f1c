# SPDX-License-Identifier: MIT
test('bench-arithmetic', executable('arithmetic', 'arithmetic.c', dependencies: [bench_dep, cmocka]),
  suite: ['unit', 'sanitize'])
test('bench-report', find_program('report'), suite: 'unit')
test('bench-command', net_private, suite: ['host', 'sanitize'], is_parallel: false, timeout: 120,
  args: [files('command'), shunt_command,
    executable('faulty', 'faulty.c', bench_native, dependencies: [bench_dep, shunt_dep])])
