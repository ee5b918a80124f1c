// SPDX-License-Identifier: MIT
/*
 * Finds out why a call waits. Data is matched by signature, so members that made
 * different calls just wait for each other. One that has waited long sends its
 * history to the member that it awaits, and gets that one's back. Since matching
 * calls cannot deadlock, some such pair always differs; the verdict then spreads.
 */
#include <stdio.h>

#include "base/text.h"
#include "collectives/runner.h"

#define LOOK_INTERVAL (100 * MILLISECOND)
/* After its first few questions, a call asks once in this many looks. */
#define LOOKS_PER_QUESTION 8
/* How long a doomed call still waits: for an answer, or for what a dead member had sent. */
#define LOOKS_OF_GRACE 6

#define LONG_AGO ", but much earlier calls differed"

/* A last answer comes from a member that will make no more calls. */
enum notice_type {
	QUESTION,
	ANSWER,
	LAST_ANSWER,
	VERDICT
};

/* On the wire. */
struct notice {
	uint32_t type;
	/* The rank that the sender takes to be holding it up; in a verdict, the error. */
	int32_t detail;
	/* The first call that the sender has not finished; in a verdict, the first that fails. */
	uint64_t call;
	/* That call's, if it has been made. */
	uint64_t signature;
	union {
		struct shunt_history history;
		char cause[SHUNT_ERROR_MAX];
	};
};

static struct shunt_peer *peer_of(const struct shunt_runner *runner, int rank)
{
	return shunt_peer_find(runner->team->ctx, runner->team->members[rank].rank);
}

static int culprit(const struct shunt_runner *runner)
{
	return runner->inquiry.answered ? runner->inquiry.missing : shunt_execute_awaited(runner);
}

static void send_verdict(struct shunt_runner *runner, int rank)
{
	struct notice notice = { VERDICT, runner->error, .call = runner->broken_from };

	memcpy(notice.cause, runner->cause, sizeof(notice.cause));
	shunt_team_notice(runner->team, rank, &notice, sizeof(notice));
}

static void send_history(struct shunt_runner *runner, int rank, enum notice_type type)
{
	const struct shunt_call *call = shunt_first_call(runner);
	struct notice notice = { type, call ? culprit(runner) : -1,
				 call ? call->number : runner->history.calls + 1,
				 call ? call->signature : 0, .history = runner->history };

	shunt_team_notice(runner->team, rank, &notice, sizeof(notice));
}

void shunt_runner_break(struct shunt_runner *runner, uint64_t number, int error)
{
	const struct shunt_team *team = runner->team;

	if (number >= runner->broken_from)
		return;
	runner->broken_from = number;
	runner->error = error;
	runner->shortcut = NULL;
	snprintf(runner->cause, sizeof(runner->cause), "%s", shunt_last_error());
	/* Each member passes it on in turn, so it gets round those that are dead. */
	for (int distance = 1; distance < team->size; distance *= 2)
		send_verdict(runner, (team->rank + distance) % team->size);
}

void shunt_inquiry_ask(struct shunt_runner *runner)
{
	send_history(runner, shunt_execute_awaited(runner), QUESTION);
}

static void blame(struct shunt_runner *runner, uint64_t number, int rank, const char *theirs,
		  const char *remark)
{
	char text[SHUNT_CALL_TEXT_MAX];

	shunt_set_error(SHUNT_MISMATCH "call %ju on this team is %s on rank %d and %s on rank %d%s",
			(uintmax_t)number, shunt_history_text(&runner->history, number, text),
			runner->team->rank, theirs, rank, remark);
	shunt_runner_break(runner, number, -EINVAL);
}

static void show_calls(struct shunt_runner *runner, uint64_t number, int rank,
		       const struct notice *notice, const char *remark)
{
	char text[SHUNT_CALL_TEXT_MAX];

	blame(runner, number, rank, shunt_history_text(&notice->history, number, text), remark);
}

static void compare(struct shunt_runner *runner, int rank, const struct notice *notice)
{
	const struct shunt_call *call = shunt_first_call(runner);
	uint64_t number = shunt_history_compare(&runner->history, &notice->history);

	if (number)
		show_calls(runner, number, rank, notice, "");
	else if (call && call->number == notice->call && notice->call <= notice->history.calls &&
		 call->signature != notice->signature)
		show_calls(runner, call->number, rank, notice, LONG_AGO);
}

/* Whether the awaited member has gone on for good, with no history left to show why. */
static bool is_deserted(const struct shunt_runner *runner, const struct shunt_call *call,
			const struct notice *notice)
{
	/* Its message would have come before its first answer, and the call has looked since. */
	if (!runner->inquiry.passed)
		return false;
	return runner->execution.staging ? !shunt_history_find(&notice->history, call->number)
					 : shunt_execute_unmatched(runner);
}

static void take_answer(struct shunt_runner *runner, int rank, const struct notice *notice)
{
	const struct shunt_call *call = shunt_first_call(runner);
	struct shunt_inquiry *inquiry = &runner->inquiry;
	bool waits = notice->detail >= 0 && notice->detail < runner->team->size;

	if (!call || rank != shunt_execute_awaited(runner))
		return;
	if (notice->type == LAST_ANSWER && notice->history.calls < call->number)
		blame(runner, call->number, rank, "shunt_team_free() or shunt_finalize()", "");
	else if (runner->execution.disputed)
		show_calls(runner, call->number, rank, notice,
			   shunt_kind_in(call->args.kind, SHUNT_PRIVATE_LENS)
				   ? ", but they disagree on the length of a block between them"
				   : LONG_AGO);
	else if (notice->call > call->number && is_deserted(runner, call, notice))
		show_calls(runner, call->number, rank, notice, ", which went on without this rank");
	inquiry->answered = true;
	inquiry->missing = waits && notice->detail != runner->team->rank ? notice->detail : rank;
	inquiry->passed = notice->call > call->number;
}

void shunt_inquiry_notice(struct shunt_team *team, int rank, const void *payload, size_t len)
{
	struct shunt_runner *runner = team->collectives;
	/* What the empty notice of a member that has never made a call stands for. */
	struct notice notice = { LAST_ANSWER, -1, .call = 1 };

	if (len == sizeof(notice))
		memcpy(&notice, payload, len);
	else if (len)
		return;
	if (notice.type == VERDICT) {
		shunt_set_error("%.*s", (int)sizeof(notice.cause), notice.cause);
		shunt_runner_break(runner, notice.call, MIN(notice.detail, -1));
		return;
	}
	compare(runner, rank, &notice);
	if (notice.type != QUESTION)
		take_answer(runner, rank, &notice);
	else if (notice.call >= runner->broken_from)
		send_verdict(runner, rank);
	else
		send_history(runner, rank, shunt_team_is_leaving(team) ? LAST_ANSWER : ANSWER);
}

/*
 * The core's next tick is never later than `look_at` unless that has come, so a
 * poll needs no clock.
 */
static bool time_to_look(struct shunt_inquiry *inquiry, struct shunt *ctx)
{
	uint64_t now;
	bool due;

	if (likely(ctx->next_tick <= inquiry->look_at))
		return false;
	now = shunt_now(ctx);
	due = now >= inquiry->look_at;
	if (due)
		inquiry->look_at = now + LOOK_INTERVAL;
	shunt_tick_by(ctx, inquiry->look_at);
	return due;
}

bool shunt_inquire(struct shunt_runner *runner, const struct shunt_call *call)
{
	struct shunt_team *team = runner->team;
	struct shunt_inquiry *inquiry = &runner->inquiry;
	bool look = time_to_look(inquiry, team->ctx);
	const struct shunt_peer *peer;

	if (likely(!look && !team->ctx->failures))
		return false;
	inquiry->looks += look;
	peer = peer_of(runner, shunt_execute_awaited(runner));
	/* A transfer with a failed peer fails by itself. */
	if (peer && peer->error && runner->execution.staging)
		shunt_runner_break(runner, call->number, shunt_peer_error(peer));
	else if (team->dead && inquiry->looks > LOOKS_OF_GRACE)
		shunt_runner_break(runner, call->number, shunt_peer_error(team->dead));
	else if (runner->execution.disputed && inquiry->looks > LOOKS_OF_GRACE)
		blame(runner, call->number, shunt_execute_awaited(runner), "another", "");
	else if (look && inquiry->looks > 1 &&
		 (inquiry->looks < LOOKS_PER_QUESTION || inquiry->looks % LOOKS_PER_QUESTION == 0))
		shunt_inquiry_ask(runner);
	return call->number >= runner->broken_from;
}

void shunt_inquiry_describe(struct shunt_task *task, char *text, size_t room)
{
	struct shunt_runner *runner = container_of(task, struct shunt_runner, task);
	const struct shunt_call *call = shunt_first_call(runner);
	int rank = culprit(runner);
	const struct shunt_peer *peer = rank < 0 ? NULL : peer_of(runner, rank);
	char name[SHUNT_CALL_TEXT_MAX];

	text[0] = '\0';
	if (peer)
		shunt_append(text, room, "rank %d on %s to take part in ", peer->rank,
			     peer->host_name);
	shunt_append(text, room, "%s, the team's call %ju",
		     shunt_history_text(&runner->history, call->number, name),
		     (uintmax_t)call->number);
}
