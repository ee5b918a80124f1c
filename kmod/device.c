// SPDX-License-Identifier: GPL-2.0 OR MIT
/* /dev/shunt: its file operations, and the module's entry and exit. */
#include "kmod/module.h"

#include <linux/fs.h>
#include <linux/miscdevice.h>
#include <linux/module.h>
#include <linux/poll.h>
#include <linux/uaccess.h>

static int shunt_open(struct inode *inode, struct file *file)
{
	struct shunt_client *client = shunt_client_create();

	if (IS_ERR(client))
		return PTR_ERR(client);
	file->private_data = client;
	return 0;
}

static int shunt_release(struct inode *inode, struct file *file)
{
	shunt_client_destroy(file->private_data);
	return 0;
}

static long shunt_ioctl(struct file *file, unsigned int request, unsigned long argument)
{
	struct shunt_client *client = file->private_data;
	const void __user *from = (const void __user *)argument;
	struct shunt_ioctl_collect collect;
	struct shunt_ioctl_remove remove;
	struct shunt_ioctl_add add;

	if (current->mm != client->mm)
		return -EPERM;

	switch (request) {
	case SHUNT_IOCTL_VERSION:
		return SHUNT_UAPI_VERSION;
	case SHUNT_IOCTL_ADD:
		if (copy_from_user(&add, from, sizeof(add)))
			return -EFAULT;
		return shunt_region_add(client, &add);
	case SHUNT_IOCTL_REMOVE:
		if (copy_from_user(&remove, from, sizeof(remove)))
			return -EFAULT;
		return shunt_region_remove(client, &remove);
	case SHUNT_IOCTL_COLLECT:
		if (copy_from_user(&collect, from, sizeof(collect)))
			return -EFAULT;
		return shunt_region_collect(client, &collect);
	default:
		return -ENOTTY;
	}
}

static __poll_t shunt_poll(struct file *file, poll_table *table)
{
	struct shunt_client *client = file->private_data;
	bool news;

	poll_wait(file, &client->readers, table);
	spin_lock(&client->lock);
	news = client->page->generation != client->collected;
	spin_unlock(&client->lock);
	return news ? EPOLLIN | EPOLLRDNORM : 0;
}

/* On demand, so that the page comes back after madvise() has dropped it. */
static vm_fault_t shunt_fault(struct vm_fault *fault)
{
	struct shunt_client *client = fault->vma->vm_file->private_data;

	fault->page = virt_to_page(client->page);
	get_page(fault->page);
	return 0;
}

static const struct vm_operations_struct page_operations = {
	.fault = shunt_fault,
};

static int shunt_mmap(struct file *file, struct vm_area_struct *vma)
{
	struct shunt_client *client = file->private_data;

	if (current->mm != client->mm || (vma->vm_flags & (VM_WRITE | VM_EXEC)))
		return -EPERM;
	/* A private mapping could come to hold a copy, which would never change. */
	if (vma->vm_pgoff || vma_pages(vma) != 1 || !(vma->vm_flags & VM_MAYSHARE))
		return -EINVAL;
	vm_flags_mod(vma, VM_DONTCOPY | VM_DONTEXPAND, VM_MAYWRITE | VM_MAYEXEC);
	vma->vm_ops = &page_operations;
	return 0;
}

static const struct file_operations file_operations = {
	.owner = THIS_MODULE,
	.open = shunt_open,
	.release = shunt_release,
	.unlocked_ioctl = shunt_ioctl,
	.compat_ioctl = compat_ptr_ioctl,
	.poll = shunt_poll,
	.mmap = shunt_mmap,
};

static const struct attribute_group *groups[] = {
	&shunt_memory_group,
	&shunt_tuning_group,
	NULL,
};

static struct miscdevice device = {
	.minor = MISC_DYNAMIC_MINOR,
	.name = "shunt",
	.mode = 0666,
	.fops = &file_operations,
	.groups = groups,
};

static int __init shunt_load(void)
{
	BUILD_BUG_ON_MSG(!IS_ENABLED(CONFIG_MMU_NOTIFIER), "the kernel lacks CONFIG_MMU_NOTIFIER");
	atomic64_set(&shunt_ceilings[SHUNT_BYTES], (u64)totalram_pages() << PAGE_SHIFT);
	return misc_register(&device);
}
module_init(shunt_load);

static void __exit shunt_unload(void)
{
	misc_deregister(&device);
}
module_exit(shunt_unload);

MODULE_DESCRIPTION("Keeps the memory registrations of libshunt true");
MODULE_LICENSE("Dual MIT/GPL");
