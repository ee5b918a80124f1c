# SPDX-License-Identifier: MIT
library_sources += files(
  'contact.c',
  'dial.c',
  'greeting.c',
  'link.c',
  'listen.c',
  'rail.c',
  'receive.c',
  'send.c',
)
