# SPDX-License-Identifier: MIT
example_hello = executable('hello', 'hello.c', dependencies: shunt_dep)
example_solver = executable('solver', 'solver.c', dependencies: [shunt_dep, cc.find_library('m')])
