# SPDX-License-Identifier: MIT
library_sources += files(
  'address.c',
  'devices.c',
  'links.c',
  'routes.c',
)
