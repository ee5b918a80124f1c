// SPDX-License-Identifier: MIT
/* The tcp transport: one rail that spans all the host's admitted devices. */
#include <stdlib.h>

#include "base/error.h"
#include "transport/tcp/tcp.h"

#define LATENCY_NS 15000
/* About 10 Gbit/s. */
#define BYTES_PER_US 1200

static uint64_t tick(struct shunt_rail *rail, uint64_t now)
{
	struct tcp_rail *tcp = tcp_rail_of(rail);
	uint64_t visitors;
	uint64_t dials;

	shunt_tcp_tick_links(tcp);
	dials = shunt_tcp_tick_dials(tcp, now);
	visitors = shunt_tcp_tick_visitors(tcp, now);
	return MIN(dials, visitors);
}

static void destroy(struct shunt_rail *rail)
{
	struct tcp_rail *tcp = tcp_rail_of(rail);

	shunt_tcp_stop_listening(tcp);
	shunt_tcp_tick_links(tcp);
	tcp->host->ops->close_fd(tcp->reserve);
	free(tcp->spare);
	free(tcp->known);
	free(tcp->locals);
	free(tcp);
}

static const struct shunt_rail_ops tcp_ops = {
	.reaches = shunt_tcp_reaches,
	.connect = shunt_tcp_connect,
	.close = shunt_tcp_close,
	.send = shunt_tcp_send,
	.flush = shunt_tcp_flush,
	.progress = shunt_tcp_progress,
	.tick = tick,
	.arm = shunt_tcp_arm,
	.destroy = destroy,
};

static int open_tcp(struct shunt_host *host)
{
	struct tcp_rail *tcp = calloc(1, sizeof(*tcp));
	int error;

	if (!tcp)
		return shunt_fail_memory();
	tcp->rail = (struct shunt_rail){
		.ops = &tcp_ops,
		.packet_max = TCP_PACKET_MAX,
		.eager_max = TCP_PACKET_MAX,
		.latency_ns = LATENCY_NS,
		.bytes_per_us = BYTES_PER_US,
	};
	tcp->host = host;
	tcp->reserve = -1;
	tcp->card.host = host->id;
	list_init(&tcp->held);
	list_init(&tcp->unwatched);
	list_init(&tcp->closed);
	list_init(&tcp->dials);
	list_init(&tcp->visitors);
	tcp->known = calloc(host->size, sizeof(*tcp->known));
	error = tcp->known ? shunt_tcp_find_devices(tcp) : shunt_fail_memory();
	if (!error && tcp->card.count)
		error = shunt_tcp_listen(tcp);
	if (error || !tcp->card.count) {
		destroy(&tcp->rail);
		return error;
	}
	tcp->rail.address_len = shunt_tcp_card_pack(&tcp->card, tcp->rail.address);
	return host->ops->add_rail(host, &tcp->rail);
}

const struct shunt_transport shunt_transport_tcp = {
	.version = SHUNT_WIRE_VERSION,
	.open = open_tcp,
};
