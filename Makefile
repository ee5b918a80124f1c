# SPDX-License-Identifier: MIT
# The front door to meson and Kbuild. Documentation/testing.md describes the targets.

PREFIX ?= /usr/local
# Recipes read it from the environment, where no character in it needs quoting.
export PREFIX
KDIR ?= /lib/modules/$(shell uname -r)/build
export KDIR

define build
@scripts/configure build
@ninja -C build
endef

.PHONY: all module run test lint install clean
# The targets share build directories and apt's lock, and each uses all cores by itself.
.NOTPARALLEL:

all:
	$(build)

module:
	@kmod/build "$$KDIR" build/module
	@cp build/module/shunt.ko .

run:
	@scripts/packages build
	$(build)
	build/tools/shunt run -n 2 build/Documentation/examples/solver
	build/tools/shunt run -n 2 build/tools/shunt bench latency --sizes 8,1k,64k,1m

test:
	@scripts/packages test
	@scripts/test $(PARTS)

lint:
	@scripts/packages lint
	@scripts/lint $(FILES)

install: all
	@scripts/install "$$PREFIX"

bench-%: bench/%
	@scripts/packages bench
	$(build)
	@$<

clean:
	rm -rf build build-*/ shunt.ko
