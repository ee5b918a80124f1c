# SPDX-License-Identifier: MIT
library_sources += files(
  'address.c',
  'devices.c',
  'netlink.c',
)
