// SPDX-License-Identifier: MIT
/* Tells a cut rail from a slow or paused peer, by what the peer's kernel answers. */
#include "transport/tcp/tcp.h"

#define LOST_MS 1000
/* The time that the latest attempt gets for its answer. */
#define ANSWER_MS 100
/* A kernel answers two window probes a second at most, and the last may be on its way. */
#define PROBES_LOST 3

/* A paused receiver that is short of memory drops each repeat, but acknowledges it. */
static bool are_repeats_unanswered(const struct tcp_info *info)
{
	uint32_t timeout_ms = info->tcpi_rto / 1000;
	/* The time-out has doubled with each repeat, so the waits so far add up to this. */
	uint32_t waited_ms = timeout_ms - (timeout_ms >> MIN(info->tcpi_retransmits, 31));

	return info->tcpi_retransmits >= 2 && info->tcpi_last_data_sent >= ANSWER_MS &&
	       info->tcpi_last_ack_recv >= info->tcpi_last_data_sent + ANSWER_MS &&
	       waited_ms + info->tcpi_last_data_sent >= LOST_MS;
}

enum shunt_contact shunt_tcp_judge_contact(const struct tcp_info *info)
{
	if (info->tcpi_state != TCP_ESTABLISHED)
		return SHUNT_CONTACT_UNKNOWN;
	if (!info->tcpi_unacked && !info->tcpi_probes)
		return SHUNT_CONTACT_MADE;
	if (info->tcpi_last_ack_recv >= LOST_MS &&
	    (info->tcpi_probes >= PROBES_LOST || are_repeats_unanswered(info)))
		return SHUNT_CONTACT_LOST;
	return SHUNT_CONTACT_UNKNOWN;
}

struct tcp_info shunt_tcp_info(int fd)
{
	struct tcp_info info = { 0 };
	socklen_t len = sizeof(info);

	getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &len);
	return info;
}
