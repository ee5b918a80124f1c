# SPDX-License-Identifier: GPL-2.0 OR MIT
obj-m := shunt.o
shunt-y := $(addprefix kmod/,account.o client.o device.o memory.o parse.o region.o tuning.o)
# SHUNT_KUNIT=y adds the KUnit suites, which run when the module is loaded.
shunt-$(SHUNT_KUNIT) += $(addprefix kmod/,account_test.o parse_test.o region_test.o)

ccflags-y := -I$(src) -I$(obj)

# Vendors backport, so a version number proves nothing: each probe is compiled instead, and
# defines HAVE_<name> if the kernel takes it.
probes := VM_FLAGS_MOD

filechk_probes = for probe in $(probes); do \
	if $(CC) $(c_flags) -DPROBE_$$probe -Werror=implicit-function-declaration \
		-fsyntax-only $< 2>/dev/null; then echo "\#define HAVE_$$probe"; fi; done

$(obj)/kmod/probed.h: $(src)/kmod/probe.c FORCE
	$(call filechk,probes)

$(addprefix $(obj)/,$(shunt-y)): $(obj)/kmod/probed.h
clean-files := kmod/probed.h
