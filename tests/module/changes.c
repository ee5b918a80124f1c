// SPDX-License-Identifier: MIT
/* The ways in which Linux can change what lies behind an address. They need root, and the VM. */
#include "changes.h"

#include <err.h>
#include <fcntl.h>
#include <linux/mempolicy.h>
#include <linux/mman.h>
#include <linux/userfaultfd.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "client.h"
#include "sysfs.h"

#define HUGE_PAGE (2 * MIB)
#define ACCESS (PROT_READ | PROT_WRITE)
#define ANONYMOUS (MAP_PRIVATE | MAP_ANONYMOUS)
#define KSM "/sys/kernel/mm/ksm/"

#define MUST(condition) ((condition) ? (void)0 : err(1, "%s:%d", __FILE__, __LINE__))

static void *map(void *at, size_t len, int flags, int fd)
{
	void *bytes = mmap(at, len, ACCESS, flags | (at ? MAP_FIXED : 0), fd, 0);

	MUST(bytes != MAP_FAILED);
	return bytes;
}

static void map_untouched(struct area *area)
{
	area->bytes = map(NULL, area->len, ANONYMOUS, -1);
}

static void map_private(struct area *area)
{
	map_untouched(area);
	memset(area->bytes, 1, area->len);
}

static void map_file(struct area *area, unsigned int file_flags, int flags)
{
	area->fd = memfd_create("area", MFD_CLOEXEC | file_flags);
	MUST(area->fd >= 0 && !fallocate(area->fd, 0, 0, (off_t)area->len));
	area->bytes = map(NULL, area->len, flags, area->fd);
}

static void map_shared_file(struct area *area)
{
	map_file(area, 0, MAP_SHARED);
}

static void map_private_file(struct area *area)
{
	map_file(area, 0, MAP_PRIVATE);
}

static void map_hugetlb(struct area *area)
{
	area->len = HUGE_PAGE;
	map_file(area, MFD_HUGETLB, MAP_SHARED);
}

static void map_aligned(struct area *area, int advice)
{
	uint8_t *space = map(NULL, 2 * HUGE_PAGE, ANONYMOUS, -1);
	size_t skip = -(uintptr_t)space % HUGE_PAGE;

	area->bytes = space + skip;
	area->len = HUGE_PAGE;
	MUST(!munmap(area->bytes + HUGE_PAGE, HUGE_PAGE - skip) && (!skip || !munmap(space, skip)));
	MUST(!madvise(area->bytes, area->len, advice));
	memset(area->bytes, 1, area->len);
}

static void map_huge(struct area *area)
{
	map_aligned(area, MADV_HUGEPAGE);
}

static void map_small_pages(struct area *area)
{
	map_aligned(area, MADV_NOHUGEPAGE);
}

static void map_break(struct area *area)
{
	sbrk((intptr_t)(-(uintptr_t)sbrk(0) % PAGE));
	area->bytes = sbrk((intptr_t)area->len);
	memset(area->bytes, 1, area->len);
}

static void *attach_segment(void *at, size_t len)
{
	int id = shmget(IPC_PRIVATE, len, 0600);
	void *bytes = shmat(id, at, 0);

	MUST((intptr_t)bytes != -1 && !shmctl(id, IPC_RMID, NULL));
	return bytes;
}

static void map_segment(struct area *area)
{
	area->bytes = attach_segment(NULL, area->len);
}

static bool map_over(const struct area *area)
{
	return map(area->bytes, area->len, ANONYMOUS, -1);
}

static bool unmap(const struct area *area)
{
	MUST(!munmap(area->bytes, area->len));
	return map_over(area);
}

static bool unmap_raw(const struct area *area)
{
	MUST(!syscall(SYS_munmap, area->bytes, area->len));
	return map_over(area);
}

static bool unmap_last_page(const struct area *area)
{
	return unmap(&(struct area){ area->bytes + area->len - PAGE, PAGE, -1 });
}

static void move(void *from, void *to, size_t len, int flags)
{
	MUST(mremap(from, len, len, MREMAP_MAYMOVE | MREMAP_FIXED | flags, to) == to);
}

static bool move_away(const struct area *area)
{
	void *elsewhere = map(NULL, area->len, ANONYMOUS, -1);

	move(area->bytes, elsewhere, area->len, MREMAP_DONTUNMAP);
	return !munmap(elsewhere, area->len);
}

static bool move_onto(const struct area *area)
{
	move(map(NULL, area->len, ANONYMOUS, -1), area->bytes, area->len, 0);
	return true;
}

static bool shrink_and_grow(const struct area *area)
{
	MUST(mremap(area->bytes, area->len, PAGE, 0) == area->bytes);
	MUST(mremap(area->bytes, PAGE, area->len, 0) == area->bytes);
	return true;
}

static bool lower_break(const struct area *area)
{
	uint8_t *end = area->bytes + area->len;

	/* malloc may have moved the break meanwhile. */
	return sbrk(0) == end && !brk(area->bytes) && !brk(end);
}

static bool detach_segment(const struct area *area)
{
	MUST(!shmdt(area->bytes));
	return attach_segment(area->bytes, area->len);
}

static bool advise(const struct area *area, int advice)
{
	MUST(!madvise(area->bytes, area->len, advice));
	return true;
}

static bool discard(const struct area *area)
{
	return advise(area, MADV_DONTNEED);
}

static bool discard_one_page(const struct area *area)
{
	return discard(&(struct area){ area->bytes + area->len / 2, PAGE, -1 });
}

static bool page_out(const struct area *area)
{
	return advise(area, MADV_PAGEOUT);
}

static bool free_lazily(const struct area *area)
{
	return advise(area, MADV_FREE) && page_out(area);
}

static bool remove_backing(const struct area *area)
{
	return advise(area, MADV_REMOVE);
}

static bool collapse(const struct area *area)
{
	/* Pinned pages make it fail. */
	advise(area, MADV_HUGEPAGE);
	return !madvise(area->bytes, area->len, MADV_COLLAPSE) || errno != EINVAL;
}

static bool reorder_file_pages(const struct area *area)
{
	MUST(!ftruncate(area->fd, (off_t)(2 * area->len)));
	MUST(!remap_file_pages(area->bytes, area->len, 0, area->len / PAGE, 0));
	return true;
}

static bool in_child(const struct area *area, int (*act)(const struct area *area))
{
	pid_t child = fork();
	int status;

	if (!child)
		_exit(act(area));
	MUST(child > 0 && waitpid(child, &status, 0) == child && !status);
	return true;
}

static int punch(const struct area *area)
{
	return fallocate(area->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, (off_t)area->len);
}

static bool punch_from_child(const struct area *area)
{
	return in_child(area, punch);
}

static int empty(const struct area *area)
{
	return ftruncate(area->fd, 0) || ftruncate(area->fd, (off_t)area->len);
}

static bool truncate_from_child(const struct area *area)
{
	return in_child(area, empty);
}

static bool write_all(const struct area *area)
{
	memset(area->bytes, 2, area->len);
	return true;
}

/* As a debugger does. */
static bool write_through_proc(const struct area *area)
{
	int fd = open("/proc/self/mem", O_WRONLY | O_CLOEXEC);

	MUST(pwrite(fd, "x", 1, (off_t)(uintptr_t)area->bytes) == 1);
	return !close(fd);
}

static bool write_while_forked(const struct area *area)
{
	pid_t child = fork();

	if (!child)
		_exit(pause());
	MUST(child > 0);
	write_all(area);
	MUST(!kill(child, SIGKILL) && waitpid(child, NULL, 0) == child);
	return true;
}

static bool protect(const struct area *area)
{
	MUST(!mprotect(area->bytes, area->len, PROT_NONE));
	return !mprotect(area->bytes, area->len, ACCESS);
}

/* A page is merged on the second pass that finds it unchanged. */
static bool merge(const struct area *area)
{
	int64_t passes = sysfs_number(KSM "full_scans") + 3;

	write_all(area);
	advise(area, MADV_MERGEABLE);
	while (sysfs_number(KSM "full_scans") < passes)
		usleep(5000);
	return true;
}

/* Compaction and memory hot-unplug move pages with the same code, but not on request. */
static bool change_node(const struct area *area)
{
	unsigned long other;
	int node;

	if (syscall(SYS_get_mempolicy, &node, NULL, 0, area->bytes, MPOL_F_NODE | MPOL_F_ADDR))
		return false;
	other = node ? 1 : 2;
	return !syscall(SYS_mbind, area->bytes, area->len, MPOL_BIND, &other, 8, MPOL_MF_MOVE);
}

static bool refill_by_userfaultfd(const struct area *area)
{
	struct uffdio_range range = { (uintptr_t)area->bytes, area->len };
	struct uffdio_register watch = { .range = range, .mode = UFFDIO_REGISTER_MODE_MISSING };
	struct uffdio_zeropage fill = { .range = range };
	struct uffdio_api api = { .api = UFFD_API };
	int fd = (int)syscall(SYS_userfaultfd, O_CLOEXEC);

	MUST(!ioctl(fd, UFFDIO_API, &api) && !ioctl(fd, UFFDIO_REGISTER, &watch));
	discard(area);
	MUST(!ioctl(fd, UFFDIO_ZEROPAGE, &fill));
	return !close(fd);
}

#define CHANGE(text, how, ...)                                         \
	{                                                              \
		.name = (text), .map = map_##how, .apply = __VA_ARGS__ \
	}

const struct change changes[] = {
	CHANGE("munmap", private, unmap),
	CHANGE("munmap without libc", private, unmap_raw),
	CHANGE("munmap of the last page", private, unmap_last_page),
	CHANGE("mmap over it", private, map_over),
	CHANGE("mremap away", private, move_away),
	CHANGE("mremap onto it", private, move_onto),
	CHANGE("mremap smaller", private, shrink_and_grow),
	CHANGE("brk", break, lower_break),
	CHANGE("shmdt", segment, detach_segment),
	CHANGE("remap_file_pages", shared_file, reorder_file_pages),
	CHANGE("MADV_DONTNEED", private, discard),
	CHANGE("MADV_DONTNEED within a huge page", huge, discard_one_page),
	CHANGE("MADV_FREE", private, free_lazily),
	CHANGE("MADV_REMOVE", shared_file, remove_backing),
	CHANGE("a hole punched by another process", shared_file, punch_from_child),
	CHANGE("a hole punched in hugetlbfs", hugetlb, punch_from_child),
	CHANGE("truncation by another process", shared_file, truncate_from_child),
	CHANGE("truncation under a private mapping", private_file, truncate_from_child),
	CHANGE("the first write to the zero page", untouched, write_all, .copies = true),
	CHANGE("a debugger's write", untouched, write_through_proc, .copies = true),
	CHANGE("the first write to a private file", private_file, write_all, .copies = true),
	CHANGE("copy-on-write after fork", private, write_while_forked),
	CHANGE("mprotect", private, protect),
	CHANGE("userfaultfd", private, refill_by_userfaultfd),
	CHANGE("swapping", private, page_out, .advisory = true),
	CHANGE("collapse into a huge page", small_pages, collapse, .advisory = true),
	CHANGE("merging by KSM", private, merge, .advisory = true),
	CHANGE("migration to another node", private, change_node, .advisory = true),
};

const size_t change_count = ARRAY_SIZE(changes);

struct area area_map(const struct change *change)
{
	struct area area = { .len = 256 * KIB, .fd = -1 };

	change->map(&area);
	return area;
}

void area_unmap(const struct area *area)
{
	MUST(!munmap(area->bytes, area->len) && (area->fd < 0 || !close(area->fd)));
}
