# SPDX-License-Identifier: MIT
foreach name : ['copier', 'pairing', 'striping']
  test('core-' + name, executable('core-' + name, name + '.c', dependencies: [internals_dep, cmocka]),
    suite: ['unit', 'sanitize'])
endforeach
