// SPDX-License-Identifier: MIT
/* The tcp transport: a rail for each usable device, all on one engine. */
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "transport/tcp/tcp.h"

#define LATENCY_NS 15000

static int reaches(struct shunt_rail *rail, const void *address, size_t len)
{
	struct ip_card card;

	if (!shunt_ip_card_unpack(&card, address, len))
		return SHUNT_REACH_NONE;
	return shunt_ip_reach(&tcp_rail_of(rail)->device->card, &card);
}

static enum shunt_contact contact(struct shunt_path *path)
{
	struct tcp_link *link = tcp_link_of(path);
	struct tcp_info info;

	if (link->dial)
		return shunt_tcp_dial_contact(link->dial);
	info = shunt_tcp_info(link->watch.fd);
	return shunt_tcp_judge_contact(&info);
}

static uint64_t tick(struct shunt_rail *rail, uint64_t now)
{
	struct tcp_engine *tcp = tcp_rail_of(rail)->engine;
	uint64_t visitors;
	uint64_t dials;

	shunt_tcp_tick_links(tcp);
	dials = shunt_tcp_tick_dials(tcp, now);
	visitors = shunt_tcp_tick_visitors(tcp, now);
	return MIN(dials, visitors);
}

static void free_engine(struct tcp_engine *tcp)
{
	shunt_tcp_stop_listening(tcp);
	shunt_tcp_tick_links(tcp);
	shunt_ip_close(&tcp->devices);
	tcp->host->ops->close_fd(tcp->reserve);
	free(tcp->spare);
	free(tcp);
}

/* The first rail is the last to go. */
static void destroy(struct shunt_rail *rail)
{
	struct tcp_engine *tcp = tcp_rail_of(rail)->engine;

	if (rail == &tcp->rails[0].rail)
		free_engine(tcp);
}

#define PATH_OPS                                                                    \
	.reaches = reaches, .connect = shunt_tcp_connect, .close = shunt_tcp_close, \
	.send = shunt_tcp_send, .contact = contact, .destroy = destroy

static const struct shunt_rail_ops first_ops = {
	PATH_OPS,     .flush = shunt_tcp_flush, .progress = shunt_tcp_progress,
	.tick = tick, .arm = shunt_tcp_arm,
};

static const struct shunt_rail_ops other_ops = { PATH_OPS };

static int start_engine(struct tcp_engine *tcp, struct shunt_host *host)
{
	int error;

	memset(tcp, 0, offsetof(struct tcp_engine, arrivals));
	tcp->host = host;
	tcp->reserve = -1;
	list_init(&tcp->held);
	list_init(&tcp->unwatched);
	list_init(&tcp->closed);
	list_init(&tcp->dials);
	list_init(&tcp->visitors);
	error = shunt_ip_open(&tcp->devices, host);
	if (error || !tcp->devices.count)
		return error;
	for (size_t i = 0; i < tcp->devices.count; i++)
		tcp->rails[i] = (struct tcp_rail){
			.rail = { .ops = i ? &other_ops : &first_ops,
				  .packet_max = TCP_PACKET_MAX,
				  .eager_max = TCP_PACKET_MAX,
				  .latency_ns = LATENCY_NS },
			.engine = tcp,
			.device = &tcp->devices.list[i],
		};
	return shunt_tcp_listen(tcp);
}

static int open_tcp(struct shunt_host *host)
{
	struct tcp_engine *tcp = aligned_alloc(CACHE_LINE, sizeof(*tcp));
	int error;

	if (!tcp)
		return shunt_fail_memory();
	error = start_engine(tcp, host);
	if (error || !tcp->devices.count) {
		free_engine(tcp);
		return error;
	}
	shunt_ip_watch_links(&tcp->devices);
	for (size_t i = 0; !error && i < tcp->devices.count; i++) {
		shunt_ip_describe(tcp->rails[i].device, &tcp->rails[i].rail);
		error = host->ops->add_rail(host, &tcp->rails[i].rail);
	}
	return error;
}

const struct shunt_transport shunt_transport_tcp = {
	.version = SHUNT_WIRE_VERSION,
	.open = open_tcp,
};
