# SPDX-License-Identifier: MIT
mpi_sources = files('call.c', 'collectives.c', 'communicator.c', 'datatype.c', 'fortran.c',
  'host.c', 'job.c', 'memory.c', 'pack.c', 'predefined.c', 'report.c')

mpi_options = {
  # A fused multiply-add would make a complex product depend on the order of its operands.
  'c_args': ['-ffp-contract=off', '-fno-plt'],
  # Fortran's entry points call our C ones, and not a profiler's.
  'link_args': '-Wl,-Bsymbolic-functions',
  'gnu_symbol_visibility': 'hidden',
  'install': true,
  'install_rpath': '$ORIGIN',
}

mpi_hosts = {}
foreach name, package : {'openmpi': 'ompi-c', 'mpich': 'mpich'}
  host = dependency(package, required: false, include_type: 'system')
  if host.found()
    mpi_hosts += {name: host}
  endif
endforeach
