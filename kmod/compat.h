/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* Every difference between kernels. The probes are in probe.c. */
#ifndef SHUNT_KMOD_COMPAT_H
#define SHUNT_KMOD_COMPAT_H

#include <linux/mm.h>

#include "kmod/probed.h"

#ifndef HAVE_VM_FLAGS_MOD
static inline void vm_flags_mod(struct vm_area_struct *vma, unsigned long set, unsigned long clear)
{
	vma->vm_flags = (vma->vm_flags | set) & ~clear;
}
#endif

#endif
