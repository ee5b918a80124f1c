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
test('shunt-info', net_private, args: [files('info'), shunt_command], suite: 'host')

boot_job = executable('job', 'job.c', include_directories: internal_include,
  dependencies: [shunt_dep, threads])
foreach name, launcher : {
  'alone': [],
  'shunt-run': [shunt_command, 'run'],
  'mpich': ['mpiexec.mpich'],
  'openmpi': ['mpirun.openmpi', '--oversubscribe'],
}
  test('launch-' + name, net_private, args: [files('launch'), boot_job, shunt_command, launcher],
    suite: 'host', timeout: 120)
endforeach
