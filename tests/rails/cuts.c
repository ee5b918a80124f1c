// SPDX-License-Identifier: MIT
/*
 * Seeded cuts and restores under checked traffic. All ranks draw the same cuts and
 * follow every rail's state; the first rank of a cut's host makes it, from a shell
 * that runs beside the traffic. Most cuts are held until Shunt has given the rail up
 * and a whole round of traffic has got through without it, so a failure to move
 * is a hang, however slow the machine.
 */
#include <inttypes.h>

#include "rails.h"

#define CUTS 200
#define MIX_STEPS 60

/* The first two are reported to their host, and the rest to nobody. */
static const char *const actions[] = { "down", "unplug", "drop", "drop-in", "drop-out" };
#define FIRST_SILENT 2

enum phase {
	WELL,
	CUTTING,
	CUT,
	/* Shunt has given it up. */
	BYPASSED,
	RESTORING,
	RECOVERING,
};

static const char *const phase_names[] = {
	"well", "being cut", "cut", "bypassed", "being restored", "recovering",
};

struct cut {
	int host;
	unsigned int action;
	/* The rail is the first from this one that is free. */
	int rail;
	/* How many other rails may be unwell as it begins. */
	int company;
	/* It need not wait for the rail's recovery from the last. */
	bool hasty;
	/* In milliseconds: its delay; and its length, or 0 if it is held. */
	unsigned int delay;
	unsigned int length;
};

struct rail {
	enum phase phase;
	struct cut cut;
	FILE *shell;
	/* Its bytes when Shunt was last seen to avoid it. */
	uint64_t bytes;
	unsigned int silent_cuts;
};

struct cutter {
	struct job *job;
	uint64_t state;
	/* Over RDMA, silence on every rail is a peer's death. */
	bool spare_one;
	struct cut next;
	size_t left;
	struct rail rails[RAILS];
	struct tally tallies[RAILS];
	unsigned int held;
	unsigned int overlapping;
	unsigned int returns;
};

static unsigned int draw(struct cutter *cutter, unsigned int limit)
{
	return test_random(&cutter->state) % limit;
}

static void draw_cut(struct cutter *cutter)
{
	struct cut *cut = &cutter->next;
	int most = RAILS - 1 - cutter->spare_one;

	cut->host = (int)draw(cutter, test_hosts());
	/* In turn, so that a short run has them all. */
	cut->action = cutter->left % ARRAY_SIZE(actions);
	cut->rail = (int)draw(cutter, RAILS);
	cut->company = draw(cutter, 3) ? most : (int)draw(cutter, most + 1);
	cut->hasty = !draw(cutter, 4);
	cut->delay = draw(cutter, 2) ? draw(cutter, 600) : 0;
	cut->length = draw(cutter, 4) ? 0 : 1 + draw(cutter, 900);
}

static bool is_held(const struct rail *rail)
{
	return rail->phase >= CUTTING && rail->phase <= BYPASSED;
}

static bool may_cut(const struct cutter *cutter, const struct rail *rail)
{
	const struct cut *cut = &cutter->next;
	int unwell = 0, held = !cut->length;

	for (const struct rail *other = cutter->rails; other < cutter->rails + RAILS; other++) {
		unwell += other != rail && other->phase != WELL;
		held += is_held(other);
	}
	return (rail->phase == WELL || (rail->phase == RECOVERING && cut->hasty)) &&
	       unwell <= cut->company && held < RAILS;
}

static void begin_cut(struct cutter *cutter, int index)
{
	struct rail *rail = &cutter->rails[index];
	const struct cut *cut = &rail->cut;
	bool alone = true;

	for (int other = 0; other < RAILS; other++)
		alone &= cutter->rails[other].phase == WELL;
	rail->cut = cutter->next;
	rail->silent_cuts += !cut->length && rail->phase == WELL && cut->action >= FIRST_SILENT;
	rail->phase = cut->length ? RESTORING : CUTTING;
	cutter->held += !cut->length;
	cutter->overlapping += !alone;
	if (cut->host == cutter->job->rank)
		rail->shell = test_shell_start(
			"sleep 0.%03u; link %d %d %s%s", cut->delay, cut->host, index,
			actions[cut->action],
			cut->length ? test_text("; sleep 0.%03u; link %d %d restore", cut->length,
						cut->host, index)
				    : "");
}

static bool begin_next_cut(struct cutter *cutter)
{
	for (int i = 0; cutter->left && i < RAILS; i++) {
		int index = (cutter->next.rail + i) % RAILS;

		if (!may_cut(cutter, &cutter->rails[index]))
			continue;
		begin_cut(cutter, index);
		cutter->left--;
		draw_cut(cutter);
		return true;
	}
	return false;
}

/* The set of rails for which some rank's shell is still at work. */
static uint64_t reap_shells(struct cutter *cutter)
{
	uint64_t busy = 0;

	for (int index = 0; index < RAILS; index++) {
		struct rail *rail = &cutter->rails[index];

		if (rail->shell && test_shell_ended(rail->shell)) {
			test_shell_finish(rail->shell);
			rail->shell = NULL;
		}
		busy |= (uint64_t)(rail->shell != NULL) << index;
	}
	return test_sum(cutter->job, busy);
}

/* Once after each round of traffic, unless the rail's shell is at work. */
static void advance(struct cutter *cutter, int index)
{
	const struct tally *tally = &cutter->tallies[index];
	bool avoided = tally->failures > tally->recoveries;
	struct rail *rail = &cutter->rails[index];

	if (avoided || rail->phase == RESTORING)
		rail->bytes = tally->bytes;
	if (rail->phase == WELL || (rail->phase == CUT && !avoided))
		return;
	if (rail->phase == BYPASSED && rail->cut.host == cutter->job->rank)
		rail->shell = test_shell_start("link %d %d restore", rail->cut.host, index);
	if (rail->phase != RECOVERING) {
		rail->phase++;
	} else if (tally->bytes - rail->bytes >= REAL_TRAFFIC) {
		rail->phase = WELL;
		cutter->returns++;
	}
}

/* Returns whether there is more to do. */
static bool steer(struct cutter *cutter)
{
	uint64_t busy = reap_shells(cutter);
	char note[200], *end = note;
	bool more = cutter->left;

	test_tally(cutter->job, cutter->tallies);
	for (int index = 0; index < RAILS; index++)
		if (!(busy & 1U << index))
			advance(cutter, index);
	while (begin_next_cut(cutter))
		;
	for (const struct rail *rail = cutter->rails; rail < cutter->rails + RAILS; rail++) {
		more |= rail->phase != WELL;
		end += sprintf(end, "; %s (%s at %d)", phase_names[rail->phase],
			       actions[rail->cut.action], rail->cut.host);
	}
	test_note("--seed %" PRIu64 " with %zu cuts left%s", test_seed(), cutter->left, note);
	return more;
}

static void check_counters(struct cutter *cutter)
{
	struct job *job = cutter->job;
	uint64_t replayed = test_sum(job, test_stat(job, "packets_replayed")), dropped = 0;
	struct tally total = { 0 };

	for (int index = 0; index < RAILS; index++) {
		uint64_t own = 0;

		if (job->rank < test_hosts())
			own = test_shell("link %d %d dropped", job->rank, index);
		own = test_sum(job, own);
		CHECK(own >= cutter->rails[index].silent_cuts);
		dropped += own;
		total.bytes += cutter->tallies[index].bytes;
		total.packets_lost += cutter->tallies[index].packets_lost;
		total.failures += cutter->tallies[index].failures;
		total.recoveries += cutter->tallies[index].recoveries;
	}
	if (job->rank == 0)
		printf("%zu cuts with --seed %" PRIu64
		       ", %u held and %u overlapping, under %" PRIu64
		       " MiB: the switches dropped %" PRIu64 " packets; Shunt lost %" PRIu64
		       " and replayed %" PRIu64 ", left a rail %" PRIu64
		       " times and came back %" PRIu64 "; a rail carried traffic again %u times\n",
		       test_scaled(CUTS), test_seed(), cutter->held, cutter->overlapping,
		       total.bytes / 2 / MIB, dropped, total.packets_lost, replayed, total.failures,
		       total.recoveries, cutter->returns);
	CHECK(dropped && total.packets_lost && replayed);
}

TEST(cuts, 2)
{
	struct cutter cutter = { .job = job, .state = ~test_seed(), .left = test_scaled(CUTS) };
	struct flood *floods[] = { test_flood_open(job, MEMORY_HEAP),
				   test_flood_open(job, MEMORY_SHUNT) };

	cutter.spare_one = test_over_rdma(job);
	test_flood_until(floods[0], ALL_RAILS);
	draw_cut(&cutter);
	for (size_t round = 1; steer(&cutter); round++) {
		test_flood(floods[round % 2]);
		if (round % 16 == 0)
			test_mix(job, MIX_STEPS, 0);
	}
	test_flood_until(floods[0], ALL_RAILS);
	check_counters(&cutter);
	test_flood_close(floods[0]);
	test_flood_close(floods[1]);
}
