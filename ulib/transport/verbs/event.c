// SPDX-License-Identifier: MIT
/* Takes in the device's events: wake-ups, faults, and changes of the port's link. */
#include <sys/epoll.h>

#include "verbs.h"

bool shunt_verbs_is_active(const struct verbs_rail *rail)
{
	struct ibv_port_attr attr;

	return !ibv_query_port(rail->context, rail->port.number, &attr) &&
	       attr.state == IBV_PORT_ACTIVE;
}

void shunt_verbs_report_link(struct verbs_rail *rail)
{
	bool down = rail->failed || rail->inactive || rail->lacks_gid;

	if (down == rail->reported_down)
		return;
	rail->reported_down = down;
	rail->host->ops->link_changed(rail->host, &rail->base, !down);
}

/* A device that has been removed leaves its descriptors ready for ever. */
static bool hung_up(struct verbs_rail *rail, struct shunt_watch *watch, uint32_t events)
{
	if (!(events & (EPOLLERR | EPOLLHUP)))
		return false;
	rail->host->ops->watch(rail->host, watch, 0);
	shunt_verbs_fail_rail(rail, "the device was removed");
	return true;
}

void shunt_verbs_on_completion(struct shunt_watch *watch, uint32_t events)
{
	struct verbs_rail *rail = container_of(watch, struct verbs_rail, completion_watch);
	struct ibv_cq *cq;
	void *context;

	if (hung_up(rail, watch, events) || ibv_get_cq_event(rail->channel, &cq, &context))
		return;
	ibv_ack_cq_events(cq, 1);
	rail->armed = false;
	rail->skips = 0;
}

/*
 * Every context of a device hears about all its ports. Soft-RoCE reports its
 * interface's state and carrier, and repeats itself at any other change there.
 */
static void handle_port_event(struct verbs_rail *rail, const struct ibv_async_event *event)
{
	if (event->element.port_num != rail->port.number)
		return;
	if (event->event_type == IBV_EVENT_GID_CHANGE)
		rail->lacks_gid = !shunt_verbs_locate_gid(rail->context, &rail->port);
	else
		rail->inactive = event->event_type == IBV_EVENT_PORT_ERR;
}

static void handle_event(struct verbs_rail *rail, const struct ibv_async_event *event)
{
	const char *name = ibv_event_type_str(event->event_type);

	switch (event->event_type) {
	case IBV_EVENT_QP_FATAL:
	case IBV_EVENT_QP_REQ_ERR:
	case IBV_EVENT_QP_ACCESS_ERR:
		/* The UD queue pair has no context, and recovers from its flushed receives. */
		if (event->element.qp->qp_context)
			shunt_verbs_fail(event->element.qp->qp_context, SHUNT_BREAK_RETRY,
					 "the NIC reports \"%s\"", name);
		break;
	case IBV_EVENT_CQ_ERR:
	case IBV_EVENT_SRQ_ERR:
	case IBV_EVENT_DEVICE_FATAL:
		shunt_verbs_fail_rail(rail, name);
		break;
	case IBV_EVENT_PORT_ACTIVE:
	case IBV_EVENT_PORT_ERR:
	case IBV_EVENT_GID_CHANGE:
		handle_port_event(rail, event);
		break;
	default:
		break;
	}
}

void shunt_verbs_on_event(struct shunt_watch *watch, uint32_t events)
{
	struct verbs_rail *rail = container_of(watch, struct verbs_rail, event_watch);
	struct ibv_async_event event;

	while (!ibv_get_async_event(rail->context, &event)) {
		handle_event(rail, &event);
		ibv_ack_async_event(&event);
		/* A failed rail's paths first give their reason, at the next tick. */
		if (!rail->failed)
			shunt_verbs_report_link(rail);
	}
	hung_up(rail, watch, events);
}
