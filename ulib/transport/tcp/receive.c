// SPDX-License-Identifier: MIT
/*
 * Cuts the byte stream into packets. Whole ones are delivered from a buffer that
 * all links share; the rest of a longer one is read straight to its place.
 */
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "transport/tcp/tcp.h"

/* A long payload tends to be followed by another, so only headers are read ahead after it. */
#define LONG_PAYLOAD (32 * KIB)
#define HEADERS_AHEAD 256

static bool is_closed(const struct tcp_link *link)
{
	return link->watch.fd < 0;
}

static void drop_spill(struct tcp_input *input)
{
	free(input->spill);
	input->spill = NULL;
}

static void deliver(struct tcp_engine *tcp, struct tcp_link *link, const void *payload)
{
	struct tcp_input *input = &link->input;

	tcp->host->ops->deliver(&link->path, &input->header, payload);
	input->header_len = 0;
	input->payload = NULL;
	if (input->spill)
		drop_spill(input);
}

/* The first `len` bytes of a payload are here, and more is to come. */
static int start_payload(struct tcp_engine *tcp, struct tcp_link *link, const char *data,
			 size_t len)
{
	struct tcp_input *input = &link->input;

	input->payload = tcp->host->ops->place(&link->path, &input->header);
	if (is_closed(link))
		return 0;
	if (!input->payload)
		input->payload = input->spill = malloc(input->header.len);
	if (!input->payload)
		return -ENOMEM;
	memcpy(input->payload, data, len);
	input->payload_len = len;
	return 0;
}

/* The core may have found a place since it was last asked, as when a receive has been posted. */
static void leave_spill(struct tcp_engine *tcp, struct tcp_link *link)
{
	struct tcp_input *input = &link->input;
	char *place = tcp->host->ops->place(&link->path, &input->header);

	if (!place || is_closed(link))
		return;
	input->payload = memcpy(place, input->spill, input->payload_len);
	drop_spill(input);
}

static int parse(struct tcp_engine *tcp, struct tcp_link *link, const char *data, size_t len)
{
	struct tcp_input *input = &link->input;

	while (len && !is_closed(link)) {
		size_t part = MIN(len, sizeof(input->header) - input->header_len);

		memcpy((char *)&input->header + input->header_len, data, part);
		input->header_len += part;
		if (input->header_len < sizeof(input->header))
			break;
		if (unlikely(input->header.len > TCP_PACKET_MAX))
			return -EPROTO;
		data += part;
		len -= part;
		if (len < input->header.len)
			return start_payload(tcp, link, data, len);
		deliver(tcp, link, data);
		data += input->header.len;
		len -= input->header.len;
	}
	return 0;
}

int shunt_tcp_read(struct tcp_link *link)
{
	struct tcp_engine *tcp = link->engine;
	struct tcp_input *input = &link->input;
	size_t missing = 0;
	ssize_t got;

	if (input->spill)
		leave_spill(tcp, link);
	if (is_closed(link))
		return 0;
	/* libc's wrappers would add two atomic operations, for thread cancellation. */
	if (input->payload) {
		struct iovec parts[] = {
			{ input->payload + input->payload_len,
			  input->header.len - input->payload_len },
			{ tcp->arrivals, input->header.len < LONG_PAYLOAD ? sizeof(tcp->arrivals)
									  : HEADERS_AHEAD },
		};
		struct msghdr message = { .msg_iov = parts, .msg_iovlen = ARRAY_SIZE(parts) };

		missing = parts[0].iov_len;
		got = syscall(SYS_recvmsg, link->watch.fd, &message, 0);
	} else {
		got = syscall(SYS_recvfrom, link->watch.fd, tcp->arrivals, sizeof(tcp->arrivals), 0,
			      NULL, NULL);
	}
	if (got <= 0)
		return !got ? -ECONNRESET : errno == EAGAIN ? 0 : -errno;
	if ((size_t)got < missing) {
		input->payload_len += got;
		return 1;
	}
	if (missing)
		deliver(tcp, link, input->payload);
	return parse(tcp, link, tcp->arrivals, got - missing) ?: 1;
}
