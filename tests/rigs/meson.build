# SPDX-License-Identifier: MIT
test('test hosts', find_program('./net'), suite: 'host')
test('vm rig', find_program('./vm'), suite: 'vm', timeout: 300)
test('installation', net_private, args: [files('install'), meson.project_build_root()], suite: 'host')
