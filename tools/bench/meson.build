# SPDX-License-Identifier: MIT
# The benchmark without a back end, which bench/ also links to other libraries. The archive also
# has what the `shunt` command shares with those programs.
cjson = dependency('libcjson')
bench_include = [include_directories('.', '..'), internal_include]
bench_dep = declare_dependency(include_directories: bench_include,
  link_with: static_library('shunt-bench',
    'board.c', 'cell.c', 'measure.c', 'options.c', 'output.c', 'pattern.c', 'run.c',
    '../options.c', '../../ulib/base/quantity.c', '../../ulib/base/text.c',
    include_directories: bench_include, dependencies: cjson))

# What the `shunt` command adds to bench_dep.
bench_native = files('native.c')
