# SPDX-License-Identifier: MIT
rails_test = executable('rails', conformance_harness,
  'choice.c', 'cuts.c', 'flood.c', 'links.c', 'outages.c', 'shares.c', '../conformance/model.c',
  include_directories: internal_include, dependencies: [shunt_dep, threads])

four_rails = ['--placement', 'round-robin', '--rails', '4', '--decoys']
enter = net_enter.full_path()
both = ['host', 'sanitize']

# The hosts, the ranks, the suites, and the program with its arguments.
rails_jobs = {
  'shares': [2, 2, 'host', rails_test, 'shares'],
  'choice': [2, 2, both, rails_test, 'choice'],
  'reductions': [6, 7, 'host', rails_test, 'reductions'],
  'a few cuts': [2, 2, both, rails_test, ['--scale', '5', '--timeout', '170', 'cuts']],
  'conformance': [2, 3, both, conformance, ['--scale', sanitized ? '3' : '25']],
  'paused_is_not_dead': [4, 8, 'host', conformance, 'paused_is_not_dead'],
}
foreach job : ['hosts_with_unlike_rails', 'cut_from_the_start', 'all_unplugged_for_a_while',
    'all_dropped_for_a_while', 'all_dropped_for_good', 'paused_while_a_rail_is_cut']
  rails_jobs += {job: [2, 2, 'host', rails_test, job]}
endforeach
rails_jobs += {'all_unplugged_for_good': [2, 2, both, rails_test, 'all_unplugged_for_good']}

foreach name, job : rails_jobs
  test('rails ' + name, net_hosts,
    args: [four_rails, '--hosts', job[0].to_string(), shunt_command, 'run',
      '-n', job[1].to_string(), enter, job[3], job[4]],
    suite: ['rails', job[2]], timeout: 180, is_parallel: false)
endforeach

foreach name, job : {
  'killed_while_a_rail_is_cut': [2, rails_test],
  'killed_while_awaited': [8, conformance],
  'killed_in_mid_transfer': [8, conformance],
}
  test('rails ' + name, net_hosts,
    args: [four_rails, survivors, (job[0] - 1).to_string(), shunt_command, 'run', '--keep-going',
      '-n', job[0].to_string(), enter, job[1], '--scale', '25', name],
    suite: ['rails', 'host'], timeout: 180, is_parallel: false)
endforeach

test('rails summary', net_hosts, args: [four_rails, files('summary'), shunt_command],
  suite: ['rails', 'host'], timeout: 120)
test('rails cuts', find_program('cuts'), args: [shunt_command, rails_test],
  suite: ['rails', 'host'], timeout: 540, is_parallel: false)
test('rails on soft-RoCE', vm_pair,
  args: [shunt_command, '--rxe', '4', '--timeout', '800', rails_test, '--scale', '10',
    '--timeout', '600', 'cuts', 'shares_of', 'shares_are'],
  env: {'SHUNT_TRANSPORTS': 'verbs'}, suite: ['rails', 'vm'],
  timeout: 840, is_parallel: false)
