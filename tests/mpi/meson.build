# SPDX-License-Identifier: MIT
mpi_run = find_program('run')
mpi_test_sources = files('communicators.c', 'guest.c', 'harness.c', 'moves.c', 'reductions.c')
mpi_loader = executable('loader', 'loader.c')
# An empty library under the name of NVIDIA's driver.
mpi_driver = shared_library('cuda', 'loader.c', soversion: 1)

foreach name, host : mpi_hosts
  common = {'dependencies': [host, threads], 'include_directories': internal_include}
  objects = static_library(name + '-cases', mpi_test_sources, pic: true, kwargs: common)
  programs = [
    executable(name, link_whole: objects, kwargs: common),
    executable(name + '-linked', link_whole: objects, link_with: mpi_libraries[name], kwargs: common),
    shared_module(name + '-object', link_whole: objects, kwargs: common),
  ]
  foreach binding, number : {'mpif.h': '1', 'mpi': '2', 'mpi_f08': '3'}
    programs += custom_target(input: 'bindings.F90', output: name + '-' + binding,
      command: [find_program('mpifort.' + name), '-w', '-fallow-argument-mismatch',
        '-DBINDING=' + number, '@INPUT@', '-o', '@OUTPUT@'],
      build_by_default: true)
  endforeach

  run = [mpi_run.full_path(), meson.project_build_root(), name]
  common = {'depends': [programs, mpi_libraries[name]], 'timeout': 180, 'is_parallel': false}
  foreach part : ['c', 'crowded', 'fortran', 'ways', 'refusals'] + (name == 'mpich' ? ['huge'] : [])
    test('@0@ @1@'.format(name, part), net_private, args: [run, part], suite: 'host', kwargs: common)
  endforeach
  test(name + ' verbs', vm_run, args: ['--timeout', '170', run, 'verbs'],
    suite: 'vm', kwargs: common)
endforeach
