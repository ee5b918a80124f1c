// SPDX-License-Identifier: GPL-2.0 OR MIT
/* What Kbuild compiles, one probe at a time, to tell compat.h what this kernel has. */
#include <linux/mm.h>

#ifdef PROBE_VM_FLAGS_MOD
static inline void probe(struct vm_area_struct *vma)
{
	vm_flags_mod(vma, 0, 0);
}
#endif
