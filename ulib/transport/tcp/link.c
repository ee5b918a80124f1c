// SPDX-License-Identifier: MIT
/*
 * An established connection's life, and polling. The few links in heavy use are
 * hot: progress reads them directly. The others wait in the context's epoll set.
 */
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>

#include "transport/tcp/tcp.h"

/* Each change of temperature costs a system call, so both need a streak. */
#define ARRIVALS_TO_HEAT 8
#define POLLS_TO_COOL 4096
/*
 * Beside hot links, epoll is asked after so many polls: if some link is cold, and if none is.
 * A poll that finds a message asks only as one of several in a row, so that no answer waits.
 */
#define IDLE_POLLS 16
#define QUIET_POLLS 256
#define BUSY_POLLS 4
/* After a cold link has moved, it is asked at so many idle polls in a row. */
#define VIGIL_POLLS 1024

static void link_ready(struct shunt_watch *watch, uint32_t events);

struct tcp_link *shunt_tcp_new_link(struct tcp_rail *rail, int rank, uint32_t epoch)
{
	struct tcp_link *link = calloc(1, sizeof(*link));

	if (!link)
		return NULL;
	link->path = (struct shunt_path){ .rail = &rail->rail, .rank = rank, .epoch = epoch };
	link->engine = rail->engine;
	link->watch = (struct shunt_watch){ .fd = -1, .ready = link_ready };
	list_init(&link->entry);
	return link;
}

void shunt_tcp_fail(struct tcp_link *link, int error)
{
	link->error = link->error ?: error;
	shutdown(link->watch.fd, SHUT_RDWR);
}

static void leave_to_tick(struct tcp_link *link, struct list *list)
{
	struct shunt_host *host = link->engine->host;

	list_remove(&link->entry);
	list_append(list, &link->entry);
	host->ops->tick_by(host, host->ops->now(host));
}

void shunt_tcp_watch(struct tcp_link *link)
{
	struct tcp_engine *tcp = link->engine;
	uint32_t events = link->hot ? 0 : EPOLLIN | (link->output.blocked ? EPOLLOUT : 0);
	int error;

	if (events == link->watch.events)
		return;
	error = tcp->host->ops->watch(tcp->host, &link->watch, events);
	if (error) {
		shunt_tcp_fail(link, -error);
		leave_to_tick(link, &tcp->unwatched);
	}
}

void shunt_tcp_adopt(struct tcp_link *link, struct tcp_greeter *greeter,
		     const struct ip_route *route)
{
	struct tcp_engine *tcp = greeter->engine;

	tcp->host->ops->watch(tcp->host, &greeter->watch, 0);
	link->watch.fd = greeter->watch.fd;
	greeter->watch.fd = -1;
	tcp->links++;
	shunt_tcp_settle_socket(link->watch.fd, route);
	shunt_tcp_watch(link);
}

static void heat(struct tcp_engine *tcp, struct tcp_link *link)
{
	tcp->hot[tcp->hot_count++] = link;
	link->hot = true;
	link->streak = 0;
	shunt_tcp_watch(link);
}

static void unlist_hot(struct tcp_engine *tcp, struct tcp_link *link)
{
	size_t at = 0;

	while (tcp->hot[at] != link)
		at++;
	tcp->hot[at] = tcp->hot[--tcp->hot_count];
	link->hot = false;
	link->streak = 0;
}

static void cool(struct tcp_engine *tcp, struct tcp_link *link)
{
	unlist_hot(tcp, link);
	shunt_tcp_watch(link);
}

static void disconnect(struct tcp_engine *tcp, struct tcp_link *link)
{
	/* A reset, so that the kernel sends no stale bytes when a cut rail returns. */
	static const struct linger reset = { .l_onoff = 1 };

	if (link->hot)
		unlist_hot(tcp, link);
	if (link->watch.fd >= 0) {
		setsockopt(link->watch.fd, SOL_SOCKET, SO_LINGER, &reset, sizeof(reset));
		tcp->links--;
	}
	shunt_tcp_hang_up(tcp, &link->watch);
	list_remove(&link->entry);
}

void shunt_tcp_close(struct shunt_path *path)
{
	struct tcp_engine *tcp = tcp_link_of(path)->engine;
	struct tcp_link *link = tcp_link_of(path);

	if (link->dial)
		shunt_tcp_end_dial(link);
	disconnect(tcp, link);
	leave_to_tick(link, &tcp->closed);
}

/* Only a new call can show a death. A time-out says no more than that this rail is cut. */
static enum shunt_break verdict_on(int error)
{
	return error == ECONNRESET || error == ECONNABORTED || error == EPIPE
		       ? SHUNT_BREAK_RETRY
		       : SHUNT_BREAK_UNREACHABLE;
}

static noinline void break_link(struct tcp_engine *tcp, struct tcp_link *link, int error)
{
	link->error = link->error ?: error;
	disconnect(tcp, link);
	tcp->host->ops->broken(&link->path, verdict_on(link->error), strerror(link->error));
}

void shunt_tcp_tick_links(struct tcp_engine *tcp)
{
	while (!list_empty(&tcp->unwatched))
		break_link(tcp, list_first(&tcp->unwatched, struct tcp_link, entry), 0);
	list_for_each(link, &tcp->closed, struct tcp_link, entry) {
		free(link->output.buf);
		free(link->input.spill);
		free(link);
	}
	list_init(&tcp->closed);
}

/* Returns whether anything moved. The link may be closed afterwards. */
static bool serve(struct tcp_engine *tcp, struct tcp_link *link, bool readable, bool writable)
{
	bool wrote = writable && link->output.blocked && shunt_tcp_write(link, false);
	int result = readable ? shunt_tcp_read(link) : 0;

	if (unlikely(result < 0))
		break_link(tcp, link, -result);
	return wrote || result;
}

static void link_ready(struct shunt_watch *watch, uint32_t events)
{
	struct tcp_link *link = container_of(watch, struct tcp_link, watch);
	struct tcp_engine *tcp = link->engine;

	serve(tcp, link, events & ~EPOLLOUT, events & EPOLLOUT);
	tcp->vigil = VIGIL_POLLS;
	if (link->watch.fd >= 0 && ++link->streak >= ARRIVALS_TO_HEAT &&
	    tcp->hot_count < TCP_HOT_MAX)
		heat(tcp, link);
}

static bool is_epoll_due(struct tcp_engine *tcp, bool busy)
{
	tcp->polls++;
	tcp->busy_polls = busy ? tcp->busy_polls + 1 : 0;
	if (tcp->links == tcp->hot_count && !tcp->visitor_count && list_empty(&tcp->dials))
		return tcp->polls >= QUIET_POLLS;
	if (busy)
		return tcp->busy_polls >= BUSY_POLLS;
	return !tcp->hot_count || tcp->vigil || tcp->polls >= IDLE_POLLS;
}

int shunt_tcp_progress(struct shunt_rail *rail)
{
	struct tcp_engine *tcp = tcp_rail_of(rail)->engine;
	int moved = 0;

	if (!tcp->links && !tcp->visitor_count && list_empty(&tcp->dials))
		return 0;
	/* An upcall may change the array; at worst a link waits for the next poll. */
	for (unsigned int i = 0; i < tcp->hot_count; i++) {
		struct tcp_link *link = tcp->hot[i];

		if (serve(tcp, link, true, true)) {
			link->streak = 0;
			moved++;
		} else if (++link->streak >= POLLS_TO_COOL && tcp->hot_count > 1) {
			cool(tcp, link);
		}
	}
	if (!is_epoll_due(tcp, moved))
		return moved;
	tcp->polls = tcp->busy_polls = 0;
	tcp->vigil -= tcp->vigil > 0;
	return moved + tcp->host->ops->run_watches(tcp->host);
}

void shunt_tcp_arm(struct shunt_rail *rail)
{
	struct tcp_engine *tcp = tcp_rail_of(rail)->engine;

	while (tcp->hot_count)
		cool(tcp, tcp->hot[0]);
}
