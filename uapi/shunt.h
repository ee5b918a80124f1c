/* SPDX-License-Identifier: (GPL-2.0 WITH Linux-syscall-note) OR MIT */
/*
 * The interface of /dev/shunt, which the module and the library share.
 *
 * An open file watches regions of the address space that opened it, and answers
 * any other with EPERM. A region turns stale, for good, before any page behind
 * it changes. Reserved fields and unknown flags must be 0.
 */
#ifndef SHUNT_UAPI_H
#define SHUNT_UAPI_H

#include <linux/ioctl.h>
#include <linux/types.h>

/* Changes with any change that would break a caller; additions keep it. */
#define SHUNT_UAPI_VERSION 1

/* The file's one page, mapped read-only at offset 0. Only the module writes it. */
struct shunt_shared_page {
	/*
	 * Grows when a region turns stale or a file of tuning/ is written. The
	 * open file polls readable from then until a collection leaves nothing.
	 */
	__u32 generation;
	/* Grows, ahead of `generation`, when a file of tuning/ is written. */
	__u32 tuning;
};

/* The pages are faulted in as for a device that writes them. */
#define SHUNT_ADD_WRITE 1U
/* The caller knows that the pages stay. The region is only counted, and never turns stale. */
#define SHUNT_ADD_PROMISED 2U

struct shunt_ioctl_add {
	/* Whole pages. */
	__u64 start;
	__u64 length;
	/* What a collection reports. */
	__u64 cookie;
	__u32 flags;
	__u32 reserved;
};

struct shunt_ioctl_remove {
	__u32 id;
	__u32 reserved;
};

struct shunt_ioctl_collect {
	/* The address of an array of `room` __u64, at least one. */
	__u64 cookies;
	__u32 room;
	__u32 reserved;
};

#define SHUNT_IOCTL_TYPE 0xD5

/* Returns SHUNT_UAPI_VERSION. The same request in every version. */
#define SHUNT_IOCTL_VERSION _IO(SHUNT_IOCTL_TYPE, 0)
/*
 * Faults a region in, starts to watch it, and returns its id. EDQUOT: the user
 * is at a ceiling. EAGAIN: the pages changed meanwhile. EFAULT or EOPNOTSUPP:
 * a device could not pin them. Pin the pages afterwards, and trust the pin only
 * once `generation`, read after that, shows nothing left to collect.
 */
#define SHUNT_IOCTL_ADD _IOW(SHUNT_IOCTL_TYPE, 1, struct shunt_ioctl_add)
/* Forgets a region, stale or not. Its id may then be given out again. */
#define SHUNT_IOCTL_REMOVE _IOW(SHUNT_IOCTL_TYPE, 2, struct shunt_ioctl_remove)
/*
 * Removes stale regions, stores their cookies, and returns how many. Fewer than
 * `room` means that all are reported whose change `generation` showed before the call.
 */
#define SHUNT_IOCTL_COLLECT _IOW(SHUNT_IOCTL_TYPE, 3, struct shunt_ioctl_collect)

#endif
