# SPDX-License-Identifier: MIT
library_sources += files(
  'greeting.c',
  'heap.c',
  'shm.c',
)
