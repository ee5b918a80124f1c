// SPDX-License-Identifier: MIT
/* Sets up and tears down what all the paths of a rail share. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/resource.h>

#include "verbs.h"

/* Room for the first paths; a power of two less one, as devices round it. */
#define FIRST_COMPLETIONS 1023

uint64_t shunt_verbs_locked_limit(void)
{
	struct rlimit limit = { .rlim_cur = RLIM_INFINITY };

	getrlimit(RLIMIT_MEMLOCK, &limit);
	return limit.rlim_cur;
}

int shunt_verbs_fail_call(const struct verbs_rail *rail, const char *action)
{
	int code = errno > 0 ? errno : EIO;
	uint64_t limit = shunt_verbs_locked_limit();
	char remedy[200] = "";

	/* Queues count against the limit as registered memory does; a limit of 0 gives EPERM. */
	if ((code == ENOMEM || code == EPERM) && limit != RLIM_INFINITY)
		snprintf(remedy, sizeof(remedy),
			 "; the limit on locked memory is %zu KiB: raise it with ulimit -l, to at "
			 "least 8192 and best to unlimited (memlock in /etc/security/limits.conf)",
			 (size_t)(limit / KIB));
	rail->host->ops->set_error("%s: cannot %s: %s%s", rail->port.name, action, strerror(code),
				   remedy);
	return -code;
}

static int open_device(struct verbs_rail *rail)
{
	rail->context = ibv_open_device(rail->port.device);
	if (!rail->context)
		return shunt_verbs_fail_call(rail, "open the device");
	/* The kernel keeps a process's queue pairs answering until this file's last close. */
	rail->context->cmd_fd = rail->host->ops->keep_fd(rail->context->cmd_fd);
	if (rail->context->cmd_fd < 0)
		return shunt_verbs_fail_call(rail, "keep the device open");
	shunt_verbs_guard_forks();
	errno = ibv_query_device(rail->context, &rail->limits);
	if (errno)
		return shunt_verbs_fail_call(rail, "query the device");
	rail->pd = ibv_alloc_pd(rail->context);
	if (!rail->pd)
		return shunt_verbs_fail_call(rail, "allocate a protection domain");
	rail->channel = ibv_create_comp_channel(rail->context);
	if (!rail->channel)
		return shunt_verbs_fail_call(rail, "create a completion channel");
	rail->cq = ibv_create_cq(rail->context, FIRST_COMPLETIONS, NULL, rail->channel,
				 rail->host->rank % MAX(rail->context->num_comp_vectors, 1));
	return rail->cq ? 0 : shunt_verbs_fail_call(rail, "create a completion queue");
}

static int watch(struct verbs_rail *rail, struct shunt_watch *entry, int fd,
		 void (*ready)(struct shunt_watch *, uint32_t))
{
	entry->fd = fd;
	entry->ready = ready;
	if (fcntl(fd, F_SETFL, O_NONBLOCK))
		return shunt_verbs_fail_call(rail, "watch for events");
	return rail->host->ops->watch(rail->host, entry, EPOLLIN);
}

static void destroy(struct shunt_rail *base)
{
	struct verbs_rail *rail = verbs_rail(base);
	struct shunt_host *host = rail->host;

	if (rail->completion_watch.events)
		host->ops->watch(host, &rail->completion_watch, 0);
	if (rail->event_watch.events)
		host->ops->watch(host, &rail->event_watch, 0);
	list_for_each(path, &rail->paths, struct verbs_path, link)
		shunt_verbs_destroy_path(path);
	shunt_verbs_close_datagrams(rail);
	shunt_verbs_close_pool(rail);
	if (rail->cq)
		ibv_destroy_cq(rail->cq);
	if (rail->channel)
		ibv_destroy_comp_channel(rail->channel);
	if (rail->pd)
		ibv_dealloc_pd(rail->pd);
	if (rail->context) {
		host->ops->forget_fd(rail->context->cmd_fd);
		ibv_close_device(rail->context);
	}
	free(rail);
}

static const struct shunt_rail_ops ops = {
	.reaches = shunt_verbs_reaches,
	.connect = shunt_verbs_connect,
	.close = shunt_verbs_close,
	.send = shunt_verbs_send,
	.contact = shunt_verbs_contact,
	.flush = shunt_verbs_flush,
	.progress = shunt_verbs_progress,
	.tick = shunt_verbs_tick,
	.arm = shunt_verbs_arm,
	.pin = shunt_verbs_pin,
	.unpin = shunt_verbs_unpin,
	.transfer = shunt_verbs_transfer,
	.destroy = destroy,
};

static void initialize(struct verbs_rail *rail, struct shunt_host *host,
		       const struct verbs_port *port)
{
	rail->base = (struct shunt_rail){
		.ops = &ops,
		.address_len = sizeof(port->address),
		.packet_max = PACKET_MAX,
		.eager_max = 4 * PACKET_MAX,
		.pin_min = 512 * KIB,
		.latency_ns = 1500,
		.bytes_per_us = port->bytes_per_us,
	};
	snprintf(rail->base.device, sizeof(rail->base.device), "%s", port->name);
	snprintf(rail->base.sysfs, sizeof(rail->base.sysfs), "%.95s", port->device->ibdev_path);
	rail->host = host;
	rail->stats = host->stats;
	rail->port = *port;
	rail->due = UINT64_MAX;
	/* With its other segments, a request then fills four cache lines of a ConnectX queue. */
	rail->inline_max = 220;
	list_init(&rail->free_buffers);
	list_init(&rail->holding);
	list_init(&rail->paths);
}

int shunt_verbs_add_rail(struct shunt_host *host, const struct verbs_port *port, bool first)
{
	struct verbs_rail *rail = calloc(1, sizeof(*rail));
	int err;

	if (!rail) {
		host->ops->set_error("out of memory");
		return -ENOMEM;
	}
	initialize(rail, host, port);
	err = open_device(rail);
	if (!err)
		err = shunt_verbs_open_datagrams(rail);
	if (!err && first)
		err = shunt_verbs_open_pool(rail);
	if (!err)
		err = watch(rail, &rail->completion_watch, rail->channel->fd,
			    shunt_verbs_on_completion);
	if (!err)
		err = watch(rail, &rail->event_watch, rail->context->async_fd,
			    shunt_verbs_on_event);
	if (err) {
		destroy(&rail->base);
		return err;
	}
	/* Only changes from the opening of this context on come as events. */
	rail->base.down = rail->reported_down = rail->inactive = !shunt_verbs_is_active(rail);
	memcpy(rail->base.address, &rail->port.address, sizeof(rail->port.address));
	return host->ops->add_rail(host, &rail->base);
}
