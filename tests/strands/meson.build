# SPDX-License-Identifier: MIT
test('strands',
  executable('strands', 'cases.c', 'job.c', 'main.c', 'rail.c', 'traffic.c', 'wire.c',
    dependencies: internals_dep),
  suite: ['unit', 'sanitize'], timeout: 240)
