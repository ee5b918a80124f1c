# SPDX-License-Identifier: MIT
# `make test` runs the suites unit, host and vm, and then suite sanitize in the sanitizers' builds.
cmocka = dependency('cmocka')

vm_run = find_program('vm/run')
vm_pair = find_program('vm/pair')
net_private = find_program('net/private')
net_hosts = find_program('net/hosts')
net_enter = find_program('net/enter')
subdir('boot')
subdir('tcp')
subdir('rigs')
subdir('bench')
subdir('conformance')
subdir('verbs')
subdir('rails')
subdir('collectives')
subdir('module')
subdir('mpi')
