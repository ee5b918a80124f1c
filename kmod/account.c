// SPDX-License-Identifier: GPL-2.0 OR MIT
/* What each user holds, and the operator's ceilings on it. */
#include "kmod/module.h"

#include <linux/slab.h>

/* Lives while the user has a file open. */
struct shunt_account {
	struct list_head link;
	kuid_t user;
	u64 held[SHUNT_RESOURCES];
};

/* The ceiling on bytes follows the machine's memory, and is set at load. */
atomic64_t shunt_ceilings[SHUNT_RESOURCES] = {
	[SHUNT_OPENS] = ATOMIC64_INIT(4096),
	[SHUNT_REGIONS] = ATOMIC64_INIT(262144),
};

atomic64_t shunt_totals[SHUNT_RESOURCES];
atomic64_t shunt_refusals;

/* Guards the list and every account on it. */
static DEFINE_SPINLOCK(accounts_lock);
static LIST_HEAD(accounts);

/* A ceiling may have been lowered beneath what is held. */
static bool fits(const struct shunt_account *account, enum shunt_resource resource, u64 amount)
{
	u64 ceiling = atomic64_read(&shunt_ceilings[resource]);

	if (amount <= ceiling && account->held[resource] <= ceiling - amount)
		return true;
	atomic64_inc(&shunt_refusals);
	return false;
}

static void adjust(struct shunt_account *account, enum shunt_resource resource, s64 amount)
{
	account->held[resource] += amount;
	atomic64_add(amount, &shunt_totals[resource]);
}

static struct shunt_account *find_account(kuid_t user)
{
	struct shunt_account *account;

	list_for_each_entry(account, &accounts, link) {
		if (uid_eq(account->user, user))
			return account;
	}
	return NULL;
}

struct shunt_account *shunt_account_open(kuid_t user)
{
	struct shunt_account *spare = kzalloc(sizeof(*spare), GFP_KERNEL_ACCOUNT);
	struct shunt_account *account;

	if (!spare)
		return ERR_PTR(-ENOMEM);
	spare->user = user;

	spin_lock(&accounts_lock);
	account = find_account(user) ?: spare;
	if (fits(account, SHUNT_OPENS, 1))
		adjust(account, SHUNT_OPENS, 1);
	else
		account = ERR_PTR(-EDQUOT);
	if (account == spare)
		list_add(&account->link, &accounts);
	spin_unlock(&accounts_lock);

	if (account != spare)
		kfree(spare);
	return account;
}

void shunt_account_close(struct shunt_account *account)
{
	spin_lock(&accounts_lock);
	adjust(account, SHUNT_OPENS, -1);
	if (!account->held[SHUNT_OPENS]) {
		list_del(&account->link);
		kfree(account);
	}
	spin_unlock(&accounts_lock);
}

int shunt_account_charge(struct shunt_account *account, u64 bytes)
{
	int error = -EDQUOT;

	spin_lock(&accounts_lock);
	if (fits(account, SHUNT_REGIONS, 1) && fits(account, SHUNT_BYTES, bytes)) {
		adjust(account, SHUNT_REGIONS, 1);
		adjust(account, SHUNT_BYTES, bytes);
		error = 0;
	}
	spin_unlock(&accounts_lock);
	return error;
}

void shunt_account_refund(struct shunt_account *account, u64 bytes)
{
	spin_lock(&accounts_lock);
	adjust(account, SHUNT_REGIONS, -1);
	adjust(account, SHUNT_BYTES, -bytes);
	spin_unlock(&accounts_lock);
}
