# SPDX-License-Identifier: MIT
math = cc.find_library('m')

test('reduction kernels',
  executable('kernels', 'kernels.c', 'reference.c', dependencies: [internals_dep, cmocka, math]),
  suite: 'unit')
test('schedules',
  executable('schedules', 'schedules.c', 'example.c', 'simulate.c',
    dependencies: [internals_dep, cmocka]),
  suite: 'unit', timeout: 120)
