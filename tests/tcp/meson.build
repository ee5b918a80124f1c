# SPDX-License-Identifier: MIT
tcp_pair = static_library('tcp-pair', 'pair.c', 'wiring.c', '../rail/side.c',
  dependencies: [internals_dep, cmocka])

foreach name, how : {
  'address': {'under': net_private, 'args': [], 'suite': 'unit'},
  'handshake': {'under': net_private, 'args': [], 'suite': 'unit'},
  'stream': {'under': net_private, 'args': [], 'suite': 'unit'},
  'network': {'under': net_hosts, 'args': ['--decoys'], 'suite': 'host'},
  'rails': {'under': net_hosts, 'args': ['--rails', '4'], 'suite': 'host'},
}
  program = executable('tcp-' + name, name + '.c', link_with: tcp_pair,
    dependencies: [internals_dep, cmocka])
  test('tcp-' + name, how['under'], args: [how['args'], program],
    env: {'LINK': meson.project_source_root() / 'tests/net/link'},
    suite: [how['suite'], 'sanitize'], timeout: 240)
endforeach
