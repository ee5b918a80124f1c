# SPDX-License-Identifier: MIT
test('test hosts', find_program('./net'), suite: 'host')
test('vm rig', find_program('./vm'), suite: 'vm', timeout: 300)
