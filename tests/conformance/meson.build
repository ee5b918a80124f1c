# SPDX-License-Identifier: MIT
conformance_harness = files('harness.c', 'job.c', 'data.c')
conformance = executable('conformance', conformance_harness,
  'arguments.c', 'faults.c', 'guest.c', 'huge.c', 'limits.c', 'matching.c', 'messages.c',
  'model.c', 'progress.c', 'reconnect.c', 'requests.c', 'surroundings.c', 'teams.c', 'threads.c',
  'windows.c',
  include_directories: internal_include, dependencies: [shunt_dep, threads])

sanitized = get_option('b_sanitize') != 'none'
survivors = files('survivors')

# What goes before the launcher and before the program, and the ranks and scale of each full run.
conformance_rails = {
  'shm': {'outside': net_private, 'inside': [], 'runs': [[1, 25], [2, 100], [5, 25]]},
  'tcp': {'outside': net_private, 'inside': [], 'runs': [[2, 100], [3, 10]]},
  'shm,tcp': {'outside': net_hosts, 'inside': [net_enter.full_path()], 'runs': [[4, 25]]},
}

foreach transports, rail : conformance_rails
  common = {'env': {'SHUNT_TRANSPORTS': transports}, 'timeout': 180, 'is_parallel': false}
  program = [rail['inside'], conformance]

  foreach run : rail['runs']
    scale = sanitized ? (run[1] + 9) / 10 : run[1]
    test('conformance @0@ x@1@'.format(transports, run[0]), rail['outside'],
      args: [shunt_command, 'run', '-n', run[0].to_string(), program, '--scale', scale.to_string()],
      suite: ['host', 'sanitize'], kwargs: common)
  endforeach

  foreach job : ['killed_while_awaited', 'killed_as_a_stranger', 'killed_as_a_target_on_malloc',
      'killed_as_a_target_on_shunt_alloc', 'killed_in_mid_transfer', 'killed_leaving_a_child',
      'killed_before_a_window_is_freed', 'killed_before_a_last_reconnection']
    test('@0@ @1@'.format(job, transports), rail['outside'],
      args: [survivors, '7', shunt_command, 'run', '-n', '8', '--keep-going', program,
        '--scale', '25', job],
      suite: ['host', 'sanitize'], kwargs: common)
  endforeach

  foreach job, ranks : {'paused_is_not_dead': 8, 'confined': 4, 'crowded': 16, 'idle_rank_is_small': 4}
    test('@0@ @1@'.format(job, transports), rail['outside'],
      args: [shunt_command, 'run', '-n', ranks.to_string(), program, job],
      suite: 'host', kwargs: common)
  endforeach
endforeach

test('examples', find_program('examples'),
  args: [shunt_command, example_hello, example_solver],
  suite: ['host', 'sanitize'], timeout: 120, is_parallel: false)
