# SPDX-License-Identifier: MIT
project('shunt', 'c',
  version: '0.1.0',
  license: 'MIT',
  meson_version: '>= 0.63',
  default_options: ['c_std=gnu11', 'warning_level=2', 'optimization=2', 'debug=true'])

cc = meson.get_compiler('c')
add_project_arguments(
  '-D_GNU_SOURCE',
  '-DSHUNT_VERSION="@0@"'.format(meson.project_version()),
  '-Wshadow', '-Wstrict-prototypes', '-Wmissing-prototypes', '-Wformat=2', '-Wundef', '-Wvla',
  '-Wpointer-arith', '-Wwrite-strings', '-Wno-unused-parameter',
  language: 'c')

threads = dependency('threads')
hwloc = dependency('hwloc', version: '>= 2.1')
sodium = dependency('libsodium')

public_include = include_directories('ulib/include')
internal_include = include_directories('.', 'ulib', 'ulib/include')

# Each directory adds to library_sources, or to plugins: name -> sources and dependencies.
library_sources = []
plugins = {}
subdir('ulib/base')
subdir('ulib/boot')
subdir('ulib/core')
subdir('ulib/transport/shm')
subdir('ulib/transport/ip')
subdir('ulib/transport/tcp')
subdir('ulib/transport/verbs')
subdir('collectives')

# Unit tests link this archive to reach internal functions.
internals = static_library('shunt-internals', library_sources,
  include_directories: internal_include,
  dependencies: [threads, hwloc, sodium],
  gnu_symbol_visibility: 'hidden',
  pic: true)
internals_dep = declare_dependency(link_with: internals, include_directories: internal_include,
  dependencies: [threads, hwloc, sodium])

libshunt = shared_library('shunt', link_whole: internals, dependencies: [threads, hwloc, sodium],
  version: meson.project_version(), install: true)
shunt_dep = declare_dependency(link_with: libshunt, include_directories: public_include)
install_headers('ulib/include/shunt.h')
import('pkgconfig').generate(libshunt, description: 'Kernel-bypass communication for clusters')

# Plug-ins are built in this directory, so that they sit beside libshunt as when installed.
foreach name, plugin : plugins
  shared_module('shunt-plugin-' + name, plugin['sources'], dependencies: plugin['dependencies'],
    include_directories: internal_include, gnu_symbol_visibility: 'hidden', install: true)
endforeach

# So are the MPI libraries, each if its MPI's header is there. They link to no MPI.
subdir('ulib/compat/mpi')
mpi_libraries = {}
foreach name, host : mpi_hosts
  mpi_libraries += {name: shared_library('shunt-mpi-' + name, mpi_sources,
    include_directories: internal_include,
    dependencies: [shunt_dep, host.partial_dependency(compile_args: true)],
    kwargs: mpi_options)}
endforeach

subdir('tools')
subdir('Documentation/examples')
subdir('bench')

if get_option('tests')
  subdir('tests')
endif
