// SPDX-License-Identifier: MIT
/* Joining a job without a launcher: alone, through an allgather, and not at all. */
#include <malloc.h>

#include "boot/boot.h"
#include "unit.h"

#define RANKS 100000
#define MY_RANK 7

static int clean(void **state)
{
	return clearenv();
}

/* Most cards are about 50 bytes long, and one is as long as can be. */
static uint32_t make_card(int rank, uint8_t *card)
{
	uint32_t len = rank == 3 ? SHUNT_CARD_MAX : (uint32_t)rank % 101;

	for (uint32_t i = 0; i < len; i++)
		card[i] = (uint8_t)(rank + i);
	return len;
}

/* Plays every rank: the first call gathers lengths, and the second cards. */
static int gather_made_up(const void *mine, void *all, size_t len, void *arg)
{
	bool lengths = !(*(int *)arg)++;

	for (int rank = 0; rank < RANKS; rank++) {
		uint8_t card[SHUNT_CARD_MAX] = { 0 };
		uint32_t card_len = make_card(rank, card);

		memcpy((char *)all + (size_t)rank * len, lengths ? (void *)&card_len : card, len);
	}
	return 0;
}

static size_t heap_in_use(void)
{
	struct mallinfo2 heap = mallinfo2();

	return heap.uordblks + heap.hblkhd;
}

static void cards_are_packed(void **state)
{
	int calls = 0;
	struct shunt_config config = {
		.allgather = gather_made_up, .rank = MY_RANK, .ranks = RANKS, .arg = &calls
	};
	size_t before = heap_in_use();
	uint8_t expected[SHUNT_CARD_MAX];
	uint8_t card[SHUNT_CARD_MAX];
	struct shunt_boot *boot;

	/* The caller's allgather outranks a launcher. */
	setenv("PMI_FD", "999", 1);
	assert_int_equal(shunt_boot_open(&config, &boot), 0);
	assert_int_equal(boot->ops->publish(boot, card, make_card(MY_RANK, card)), 0);
	assert_true(heap_in_use() - before < RANKS * 55);
	for (int rank = 0; rank < RANKS; rank++) {
		uint32_t len = make_card(rank, expected);

		assert_int_equal(boot->ops->fetch(boot, rank, card), len);
		assert_memory_equal(card, expected, len);
	}
	assert_int_equal(calls, 2);
	boot->ops->close(boot);
}

struct fault {
	int result;
	int code;
	const char *text;
	uint32_t lengths[2];
};

static int gather_badly(const void *mine, void *all, size_t len, void *arg)
{
	const struct fault *fault = arg;

	memcpy(all, fault->lengths, sizeof(fault->lengths));
	return fault->result;
}

static void faulty_allgather(void **state)
{
	static struct fault faults[] = {
		{ -EPIPE, -EPIPE, "allgather returned -32", { 1, 1 } },
		{ 5, -EIO, "allgather returned 5", { 1, 1 } },
		{ 0, -EINVAL, "rank order", { 2, 1 } },
		{ 0, -EPROTO, "garbled rank 1", { 1, SHUNT_CARD_MAX + 1 } },
	};

	for (size_t i = 0; i < ARRAY_SIZE(faults); i++) {
		struct shunt_config config = { .allgather = gather_badly,
					       .ranks = 2,
					       .arg = &faults[i] };
		struct shunt_boot *boot;

		assert_int_equal(shunt_boot_open(&config, &boot), 0);
		assert_fails(boot->ops->publish(boot, "x", 1), faults[i].code, faults[i].text);
		boot->ops->close(boot);
	}
}

static void bad_config(void **state)
{
	struct shunt_config config = { .allgather = gather_badly };
	struct shunt_boot *boot;

	assert_fails(shunt_boot_open(&config, &boot), -EINVAL, "ranks, not 0");
	config.ranks = SHUNT_RANKS_MAX + 1;
	assert_fails(shunt_boot_open(&config, &boot), -EINVAL, "from 1 to 1048576 ranks");
	config.rank = config.ranks = 2;
	assert_fails(shunt_boot_open(&config, &boot), -EINVAL, "has no rank 2");
	config.allgather = NULL;
	assert_fails(shunt_boot_open(&config, &boot), -EINVAL, "no allgather");
}

static void alone(void **state)
{
	char card[SHUNT_CARD_MAX];
	struct shunt_boot *boot;

	/* As in a batch script, and in a step of one task. */
	setenv("SLURM_NTASKS", "8", 1);
	setenv("SLURM_STEP_NUM_TASKS", "1", 1);
	assert_int_equal(shunt_boot_open(NULL, &boot), 0);
	assert_true(boot->rank == 0 && boot->size == 1);
	assert_int_equal(boot->ops->publish(boot, "card", 5), 0);
	assert_int_equal(boot->ops->fetch(boot, 0, card), 5);
	assert_string_equal(card, "card");
	boot->ops->close(boot);
}

static void unusable_launchers(void **state)
{
	static const char *const cases[][3] = {
		{ "SLURM_STEP_NUM_TASKS", "4", "srun --mpi=pmix" },
		{ "PMI_PORT", "host:1", "without -pmi-port" },
		{ "PMI_SIZE", "2", "must also pass PMI_FD" },
		{ "OMPI_COMM_WORLD_SIZE", "2", "serves PMIx" },
		{ "WORLD_SIZE", "2", "an allgather" },
	};
	struct shunt_boot *boot;

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		setenv(cases[i][0], cases[i][1], 1);
		assert_fails(shunt_boot_open(NULL, &boot), -ENOTSUP, cases[i][2]);
		unsetenv(cases[i][0]);
	}
	/* No plug-in lies beside this program. */
	setenv("PMIX_RANK", "0", 1);
	setenv("PMI_FD", "999", 1);
	assert_fails(shunt_boot_open(NULL, &boot), -ELIBACC, "libshunt-plugin-pmix.so");
	setenv("MPI_LOCALRANKID", "0", 1);
	assert_fails(shunt_boot_open(NULL, &boot), -EINVAL, "PMI_RANK is unset");
	setenv("PMI_RANK", "0", 1);
	setenv("PMI_SIZE", "2", 1);
	assert_fails(shunt_boot_open(NULL, &boot), -EBADF, "PMI_FD=999 is not an open socket");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup(cards_are_packed, clean),
		cmocka_unit_test_setup(faulty_allgather, clean),
		cmocka_unit_test_setup(bad_config, clean),
		cmocka_unit_test_setup(alone, clean),
		cmocka_unit_test_setup(unusable_launchers, clean),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
