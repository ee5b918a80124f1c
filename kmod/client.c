// SPDX-License-Identifier: GPL-2.0 OR MIT
/* The life of an open file, and the page through which it hears of changes. */
#include "kmod/module.h"

#include <linux/cred.h>
#include <linux/sched/mm.h>
#include <linux/slab.h>
#include <linux/user_namespace.h>

static DEFINE_MUTEX(clients_mutex);
static LIST_HEAD(clients);

/* The ids inside a user namespace count as its maker's, or each would bring a fresh ceiling. */
static kuid_t paying_user(void)
{
	const struct user_namespace *namespace;
	kuid_t user = current_uid();

	for (namespace = current_user_ns(); namespace->parent; namespace = namespace->parent)
		user = namespace->owner;
	return user;
}

static void clean_up(struct work_struct *work)
{
	shunt_region_remove_all(container_of(work, struct shunt_client, cleanup));
}

static struct shunt_client *allocate_client(void)
{
	struct shunt_client *client = kzalloc(sizeof(*client), GFP_KERNEL_ACCOUNT);

	if (!client)
		return NULL;
	client->page = (void *)get_zeroed_page(GFP_KERNEL_ACCOUNT);
	if (!client->page) {
		kfree(client);
		return NULL;
	}
	init_waitqueue_head(&client->readers);
	INIT_WORK(&client->cleanup, clean_up);
	mutex_init(&client->mutex);
	xa_init_flags(&client->regions, XA_FLAGS_ALLOC | XA_FLAGS_ACCOUNT);
	spin_lock_init(&client->lock);
	INIT_LIST_HEAD(&client->stale);
	return client;
}

struct shunt_client *shunt_client_create(void)
{
	struct shunt_account *account;
	struct shunt_client *client;

	if (!current->mm)
		return ERR_PTR(-EPERM);
	account = shunt_account_open(paying_user());
	if (IS_ERR(account))
		return ERR_CAST(account);
	client = allocate_client();
	if (!client) {
		shunt_account_close(account);
		return ERR_PTR(-ENOMEM);
	}
	client->account = account;
	client->mm = current->mm;
	mmgrab(client->mm);

	mutex_lock(&clients_mutex);
	list_add(&client->link, &clients);
	mutex_unlock(&clients_mutex);
	return client;
}

void shunt_client_destroy(struct shunt_client *client)
{
	mutex_lock(&clients_mutex);
	list_del(&client->link);
	mutex_unlock(&clients_mutex);

	/* In this order, because a region's notifier is what queues the work. */
	shunt_region_remove_all(client);
	cancel_work_sync(&client->cleanup);
	xa_destroy(&client->regions);
	shunt_account_close(client->account);
	mmdrop(client->mm);
	/* A pin may outlive the client, and holds its own reference to the page. */
	free_page((unsigned long)client->page);
	kfree(client);
}

void shunt_client_advance(struct shunt_client *client)
{
	lockdep_assert_held(&client->lock);
	/* Pairs with the library's acquire of the same word, after which it reads `tuning`. */
	smp_store_release(&client->page->generation, client->page->generation + 1);
}

void shunt_clients_retune(void)
{
	struct shunt_client *client;

	mutex_lock(&clients_mutex);
	list_for_each_entry(client, &clients, link) {
		spin_lock(&client->lock);
		WRITE_ONCE(client->page->tuning, client->page->tuning + 1);
		shunt_client_advance(client);
		spin_unlock(&client->lock);
		wake_up_interruptible(&client->readers);
	}
	mutex_unlock(&clients_mutex);
}
