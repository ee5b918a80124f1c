# SPDX-License-Identifier: MIT
library_sources += files(
  'copier.c',
  'descriptor.c',
  'error.c',
  'plugin.c',
  'quantity.c',
  'settings.c',
  'text.c',
  'value.c',
)
