// SPDX-License-Identifier: GPL-2.0 OR MIT
/* KUnit: the ceilings hold for each user apart, and everything charged is refunded. */
#include "kmod/module.h"

#include <kunit/test.h>

#define FIRST_USER KUIDT_INIT(70001)
#define SECOND_USER KUIDT_INIT(70002)

static s64 saved[SHUNT_RESOURCES];

static struct shunt_account *open_account(struct kunit *test, kuid_t user)
{
	struct shunt_account *account = shunt_account_open(user);

	KUNIT_ASSERT_NOT_ERR_OR_NULL(test, account);
	return account;
}

static void opens_stop_at_the_ceiling(struct kunit *test)
{
	struct shunt_account *account = open_account(test, FIRST_USER);
	s64 refusals = atomic64_read(&shunt_refusals);

	atomic64_set(&shunt_ceilings[SHUNT_OPENS], 2);
	KUNIT_EXPECT_PTR_EQ(test, open_account(test, FIRST_USER), account);
	KUNIT_EXPECT_EQ(test, PTR_ERR(shunt_account_open(FIRST_USER)), -EDQUOT);
	shunt_account_close(open_account(test, SECOND_USER));
	atomic64_set(&shunt_ceilings[SHUNT_OPENS], 0);
	KUNIT_EXPECT_EQ(test, PTR_ERR(shunt_account_open(SECOND_USER)), -EDQUOT);
	KUNIT_EXPECT_EQ(test, atomic64_read(&shunt_refusals), refusals + 2);
	shunt_account_close(account);
	shunt_account_close(account);
}

static void users_are_charged_apart(struct kunit *test)
{
	struct shunt_account *first = open_account(test, FIRST_USER);
	struct shunt_account *second = open_account(test, SECOND_USER);

	atomic64_set(&shunt_ceilings[SHUNT_REGIONS], 1);
	KUNIT_EXPECT_EQ(test, shunt_account_charge(first, 10), 0);
	KUNIT_EXPECT_EQ(test, shunt_account_charge(first, 1), -EDQUOT);
	KUNIT_EXPECT_EQ(test, shunt_account_charge(second, 20), 0);
	KUNIT_EXPECT_EQ(test, atomic64_read(&shunt_totals[SHUNT_REGIONS]), 2);
	KUNIT_EXPECT_EQ(test, atomic64_read(&shunt_totals[SHUNT_BYTES]), 30);
	shunt_account_refund(first, 10);
	shunt_account_refund(second, 20);
	shunt_account_close(first);
	shunt_account_close(second);
}

static void bytes_neither_wrap_nor_pass_a_lowered_ceiling(struct kunit *test)
{
	struct shunt_account *account = open_account(test, FIRST_USER);

	atomic64_set(&shunt_ceilings[SHUNT_BYTES], 100);
	KUNIT_EXPECT_EQ(test, shunt_account_charge(account, 60), 0);
	KUNIT_EXPECT_EQ(test, shunt_account_charge(account, 41), -EDQUOT);
	KUNIT_EXPECT_EQ(test, shunt_account_charge(account, U64_MAX - 59), -EDQUOT);
	KUNIT_EXPECT_EQ(test, shunt_account_charge(account, 40), 0);
	atomic64_set(&shunt_ceilings[SHUNT_BYTES], 50);
	shunt_account_refund(account, 40);
	KUNIT_EXPECT_EQ(test, shunt_account_charge(account, 1), -EDQUOT);
	shunt_account_refund(account, 60);
	shunt_account_close(account);
}

static int save_ceilings(struct kunit *test)
{
	for (int resource = 0; resource < SHUNT_RESOURCES; resource++)
		saved[resource] = atomic64_read(&shunt_ceilings[resource]);
	return 0;
}

static void restore_ceilings(struct kunit *test)
{
	for (int resource = 0; resource < SHUNT_RESOURCES; resource++) {
		atomic64_set(&shunt_ceilings[resource], saved[resource]);
		KUNIT_EXPECT_EQ(test, atomic64_read(&shunt_totals[resource]), 0);
	}
}

static struct kunit_case cases[] = {
	KUNIT_CASE(opens_stop_at_the_ceiling),
	KUNIT_CASE(users_are_charged_apart),
	KUNIT_CASE(bytes_neither_wrap_nor_pass_a_lowered_ceiling),
	{},
};

static struct kunit_suite suite = {
	.name = "shunt-account",
	.init = save_ceilings,
	.exit = restore_ceilings,
	.test_cases = cases,
};

kunit_test_suite(suite);
