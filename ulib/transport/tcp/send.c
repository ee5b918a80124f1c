// SPDX-License-Identifier: MIT
/* Writes packets: a lone one with one system call, those of a burst together. */
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "transport/tcp/tcp.h"

/* A link has a buffer only while it has bytes to write. */
#define BUFFER_LEN (128 * KIB)
/* The longest payloads that are cheaper to copy than to gather, and than to write alone. */
#define COPY_MAX (8 * KIB)
#define COALESCE_MAX (32 * KIB)

static void release_buffer(struct tcp_engine *tcp, struct tcp_output *output)
{
	if (!tcp->spare && output->room == BUFFER_LEN)
		tcp->spare = output->buf;
	else
		free(output->buf);
	*output = (struct tcp_output){ 0 };
}

static bool take_buffer(struct tcp_engine *tcp, struct tcp_output *output)
{
	output->buf = tcp->spare ?: aligned_alloc(CACHE_LINE, BUFFER_LEN);
	output->room = output->buf ? BUFFER_LEN : 0;
	tcp->spare = NULL;
	return output->buf;
}

static void append(struct tcp_output *output, const void *data, size_t len)
{
	memcpy(output->buf + output->tail, data, len);
	output->tail += len;
}

static noinline void fail_output(struct tcp_link *link, int error)
{
	release_buffer(link->engine, &link->output);
	shunt_tcp_fail(link, error);
	shunt_tcp_watch(link);
}

/* As in reading, libc's wrappers are left out. */
static ssize_t transmit(int fd, const struct tcp_output *output, int flags)
{
	struct iovec parts[] = {
		{ output->buf + output->head, output->tail - output->head },
		{ (void *)output->rest, output->rest_len },
	};
	struct msghdr message = { .msg_iov = parts, .msg_iovlen = ARRAY_SIZE(parts) };

	if (output->rest_len)
		return syscall(SYS_sendmsg, fd, &message, flags);
	return syscall(SYS_sendto, fd, parts[0].iov_base, parts[0].iov_len, flags, NULL, 0);
}

bool shunt_tcp_write(struct tcp_link *link, bool more)
{
	struct tcp_engine *tcp = link->engine;
	struct tcp_output *output = &link->output;
	ssize_t result = transmit(link->watch.fd, output, MSG_NOSIGNAL | (more ? MSG_MORE : 0));
	size_t sent = MAX(result, 0);
	size_t buffered = MIN(sent, output->tail - output->head);

	list_remove(&link->entry);
	if (unlikely(result < 0 && errno != EAGAIN)) {
		fail_output(link, errno);
		return false;
	}
	tcp->host->stats->doorbells += sent > 0;
	output->head += buffered;
	if (sent > buffered) {
		output->rest += sent - buffered;
		output->rest_len -= sent - buffered;
	}
	if (output->head == output->tail && !output->rest_len)
		release_buffer(tcp, output);
	else
		output->blocked = true;
	shunt_tcp_watch(link);
	return sent;
}

/* The caller of send is about to reuse the payload, of which the socket left some. */
static void copy_rest(struct tcp_link *link)
{
	struct tcp_output *output = &link->output;
	size_t room = MAX(output->room, output->tail + output->rest_len);
	char *buf = realloc(output->buf, room);

	if (!buf) {
		fail_output(link, ENOMEM);
		return;
	}
	output->buf = buf;
	output->room = room;
	append(output, output->rest, output->rest_len);
	output->rest_len = 0;
}

static bool has_room(const struct tcp_output *output, size_t len)
{
	return !output->rest_len &&
	       output->tail + sizeof(struct shunt_header) + len <= output->room;
}

/* Holding a packet back always leaves room for the next one's header. */
static bool may_hold(const struct tcp_output *output, size_t len)
{
	return len <= COALESCE_MAX && has_room(output, len + sizeof(struct shunt_header));
}

int shunt_tcp_send(struct shunt_path *path, const struct shunt_header *header, const void *payload,
		   unsigned int flags)
{
	struct tcp_engine *tcp = tcp_link_of(path)->engine;
	struct tcp_link *link = tcp_link_of(path);
	struct tcp_output *output = &link->output;
	size_t len = header->len;
	bool more = flags & SHUNT_SEND_MORE;
	bool hold;

	if (unlikely(link->error))
		return -EAGAIN;
	if (!output->buf && unlikely(!take_buffer(tcp, output))) {
		fail_output(link, ENOMEM);
		return -EAGAIN;
	}
	hold = (more || output->blocked) && may_hold(output, len);
	if (output->blocked && !hold)
		return -EAGAIN;
	append(output, header, sizeof(*header));
	if (len && (hold || (len <= COPY_MAX && output->tail + len <= output->room))) {
		append(output, payload, len);
	} else {
		output->rest = payload;
		output->rest_len = len;
	}
	if (!hold) {
		shunt_tcp_write(link, more);
		if (output->rest_len && !(flags & SHUNT_SEND_STABLE))
			copy_rest(link);
	}
	if (more && !output->blocked && list_empty(&link->entry))
		list_append(&tcp->held, &link->entry);
	return 0;
}

void shunt_tcp_flush(struct shunt_rail *rail)
{
	static const int on = 1;

	list_for_each(link, &tcp_rail_of(rail)->engine->held, struct tcp_link, entry) {
		list_remove(&link->entry);
		/* With no buffer, it is the kernel that holds a last segment; this releases it. */
		if (link->output.buf)
			shunt_tcp_write(link, false);
		else
			setsockopt(link->watch.fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
	}
}
