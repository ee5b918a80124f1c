# SPDX-License-Identifier: MIT
library_sources += files(
  'algorithms/builder.c',
  'algorithms/butterfly.c',
  'algorithms/chain.c',
  'algorithms/choose.c',
  'algorithms/exchange.c',
  'algorithms/levels.c',
  'algorithms/tree.c',
  'calls.c',
  'check.c',
  'execute.c',
  'explain.c',
  'generate.c',
  'history.c',
  'inquiry.c',
  'kernels/base.c',
  'kinds.c',
  'layout.c',
  'node/combine.c',
  'node/direct.c',
  'node/layout.c',
  'node/pass.c',
  'node/script.c',
  'node/stage.c',
  'operator.c',
  'plan.c',
  'recipe.c',
  'reduce.c',
  'runner.c',
)
if host_machine.cpu_family() == 'x86_64'
  library_sources += files('kernels/avx2.c', 'kernels/avx512.c')
endif
