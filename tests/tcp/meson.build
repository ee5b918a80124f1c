# SPDX-License-Identifier: MIT
tcp_pair = static_library('tcp-pair', 'pair.c', '../rail/side.c',
  dependencies: [internals_dep, cmocka])

foreach name, how : {
  'handshake': {'under': net_private, 'args': [], 'suite': 'unit'},
  'stream': {'under': net_private, 'args': [], 'suite': 'unit'},
  'network': {'under': net_hosts, 'args': ['--decoys'], 'suite': 'host'},
}
  program = executable('tcp-' + name, name + '.c', link_with: tcp_pair,
    dependencies: [internals_dep, cmocka])
  test('tcp-' + name, how['under'], args: [how['args'], program],
    suite: [how['suite'], 'sanitize'], timeout: 120)
endforeach
