# SPDX-License-Identifier: MIT
library_sources += files(
  'allgather.c',
  'boot.c',
  'machine.c',
  'pmi.c',
  'pmi_line.c',
  'pmi_link.c',
  'topology.c',
)

pmix = dependency('pmix', required: false, include_type: 'system')
if pmix.found()
  plugins += {'pmix': {'sources': files('pmix.c'), 'dependencies': [pmix, threads]}}
endif
