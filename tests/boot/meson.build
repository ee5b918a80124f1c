# SPDX-License-Identifier: MIT
foreach name, arguments : {
  'join': [],
  'pmi': [],
  'process': [],
  'settings': files('../../Documentation/settings.md'),
}
  test('boot-' + name, executable(name, name + '.c', dependencies: [internals_dep, cmocka]),
    args: arguments, suite: ['unit', 'sanitize'])
endforeach

test('shunt-run', find_program('run'), args: shunt_command, suite: 'host', timeout: 120)
