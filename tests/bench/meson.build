# SPDX-License-Identifier: MIT
test('bench-arithmetic', executable('arithmetic', 'arithmetic.c', dependencies: [bench_dep, cmocka]),
  suite: ['unit', 'sanitize'])
test('bench-report', find_program('report'), suite: 'unit')
