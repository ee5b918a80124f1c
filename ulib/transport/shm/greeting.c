// SPDX-License-Identifier: MIT
/*
 * The sockets between ranks of one host. Each end of a link sends one greeting,
 * which carries its heap; on the peer's socket if that came first, else on its
 * own. Any later message is a wake-up.
 */
#include <fcntl.h>
#include <inttypes.h>
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/descriptor.h"
#include "base/error.h"
#include "transport/shm/shm.h"

#define SOCKET_FLAGS (SOCK_NONBLOCK | SOCK_CLOEXEC)
#define RETRY_TIME (5 * MILLISECOND)

struct greeting {
	uint32_t version;
	uint32_t from;
	uint32_t to;
	uint32_t data_size;
	uint64_t ring;
	uint8_t proof[SHUNT_PROOF_LEN];
};

/* A greeting with room for one descriptor. */
struct letter {
	struct greeting greeting;
	struct iovec vector;
	struct msghdr message;
	alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
};

struct shunt_socket {
	struct shunt_watch watch;
	struct shunt_shm *shm;
	/* NULL for an accepted socket until its greeting comes. */
	struct shunt_link *link;
	struct list entry;
};

static void letter_init(struct letter *letter)
{
	*letter = (struct letter){
		.vector = { &letter->greeting, sizeof(letter->greeting) },
		.message = { .msg_iov = &letter->vector,
			     .msg_iovlen = 1,
			     .msg_control = letter->control,
			     .msg_controllen = sizeof(letter->control) },
	};
}

static socklen_t name_socket(struct sockaddr_un *name, uint64_t address)
{
	*name = (struct sockaddr_un){ .sun_family = AF_UNIX };
	return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1) +
	       (socklen_t)sprintf(name->sun_path + 1, "shunt-%016" PRIx64, address);
}

/* Abstract sockets have no permissions, and anybody can take a dead rank's name. */
static bool same_user(int fd)
{
	struct ucred peer;
	socklen_t len = sizeof(peer);

	return !getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &len) && peer.uid == geteuid();
}

static void drop_watch(struct shunt_shm *shm, struct shunt_watch *watch)
{
	shm->host->ops->watch(shm->host, watch, 0);
	shunt_fd_close(watch->fd);
}

static void drop_socket(struct shunt_socket *socket)
{
	if (socket->link && socket->link->socket == socket)
		socket->link->socket = NULL;
	drop_watch(socket->shm, &socket->watch);
	list_remove(&socket->entry);
	free(socket);
}

static void retry_later(struct shunt_shm *shm)
{
	shm->host->ops->tick_by(shm->host, shm->host->ops->now(shm->host) + RETRY_TIME);
}

static void warn_descriptors(struct shunt_shm *shm)
{
	if (!shm->warned)
		shunt_warn(
			"rank %d has too many open files to take a peer's connection; raise the limit with ulimit -n",
			shm->host->rank);
	shm->warned = true;
}

static bool is_genuine(struct shunt_host *host, const struct greeting *greeting)
{
	uint8_t proof[SHUNT_PROOF_LEN];

	host->ops->prove(host, greeting, offsetof(struct greeting, proof), proof);
	return !sodium_memcmp(proof, greeting->proof, sizeof(proof)) &&
	       greeting->version == SHUNT_WIRE_VERSION && greeting->to == (uint32_t)host->rank &&
	       greeting->from < (uint32_t)host->size && greeting->from != greeting->to;
}

/* Takes over `heap`. */
static void attach(struct shunt_link *link, const struct greeting *greeting, int heap)
{
	uint32_t size = greeting->data_size;
	int seals = fcntl(heap, F_GET_SEALS);
	void *memory = NULL;

	link->view.fd = heap;
	if (seals >= 0 && seals & F_SEAL_SHRINK && powerof2(size) && size >= SHUNT_RING_DATA_MIN &&
	    !(greeting->ring % SHUNT_HEAP_PAGE))
		memory = shunt_view_at(&link->view, greeting->ring, shunt_ring_size(size));
	if (memory) {
		link->in = (struct shunt_ring){ .memory = memory, .data_size = size };
	} else {
		shunt_view_close(&link->view);
		shunt_link_fail(link, "its shared memory cannot be mapped");
	}
}

/* Takes over `heap`, and may drop the socket. */
static void welcome(struct shunt_socket *socket, const struct greeting *greeting, int heap)
{
	struct shunt_shm *shm = socket->shm;
	struct shunt_link *link = NULL;
	bool created = false;

	if (is_genuine(shm->host, greeting))
		link = shunt_link_get(shm, (int)greeting->from, &created);
	if (created && !shm->host->ops->offer(shm->host, &link->path))
		shm->rail.ops->close(&link->path);
	if (!link || link->closed || link->view.fd >= 0) {
		shunt_fd_close(heap);
		drop_socket(socket);
		return;
	}
	socket->link = link;
	if (!link->socket)
		link->socket = socket;
	if (heap < 0) {
		warn_descriptors(shm);
		shunt_link_fail(link, "too many files are open to map its memory; see ulimit -n");
		return;
	}
	attach(link, greeting, heap);
	if (!link->greeted && shunt_greeting_send(link))
		retry_later(shm);
}

static void socket_ready(struct shunt_watch *watch, uint32_t events)
{
	struct shunt_socket *socket = container_of(watch, struct shunt_socket, watch);
	struct cmsghdr *control;
	struct letter letter;
	int heap = -1;
	ssize_t len;

	letter_init(&letter);
	len = recvmsg(watch->fd, &letter.message, MSG_CMSG_CLOEXEC);
	/* A reset comes once, ahead of any messages that are still to be read. */
	if (len < 0 && (errno == EAGAIN || errno == EINTR || errno == ECONNRESET))
		return;
	if (len <= 0) {
		if (socket->link)
			shunt_link_fail(socket->link, "its process has ended");
		drop_socket(socket);
		return;
	}
	control = CMSG_FIRSTHDR(&letter.message);
	if (control && control->cmsg_type == SCM_RIGHTS)
		memcpy(&heap, CMSG_DATA(control), sizeof(heap));
	if (len == sizeof(letter.greeting))
		welcome(socket, &letter.greeting, shunt_fd_keep(heap));
	else if (heap >= 0)
		close(heap);
}

/* Takes over `fd`. */
static struct shunt_socket *add_socket(struct shunt_shm *shm, int fd, struct shunt_link *link)
{
	struct shunt_socket *socket = malloc(sizeof(*socket));

	if (socket) {
		*socket = (struct shunt_socket){ .watch = { .fd = fd, .ready = socket_ready },
						 .shm = shm,
						 .link = link };
		if (!shm->host->ops->watch(shm->host, &socket->watch, EPOLLIN)) {
			list_append(&shm->sockets, &socket->entry);
			return socket;
		}
	}
	free(socket);
	shunt_fd_close(fd);
	return NULL;
}

static void listener_ready(struct shunt_watch *watch, uint32_t events)
{
	struct shunt_shm *shm = container_of(watch, struct shunt_shm, listener);
	int fd;

	while ((fd = shunt_fd_keep(accept4(watch->fd, NULL, NULL, SOCKET_FLAGS))) >= 0) {
		if (same_user(fd))
			add_socket(shm, fd, NULL);
		else
			shunt_fd_close(fd);
	}
	if (errno == EMFILE || errno == ENFILE) {
		warn_descriptors(shm);
		shm->host->ops->watch(shm->host, watch, 0);
		retry_later(shm);
	}
}

void shunt_greeting_collect(struct shunt_shm *shm)
{
	if (shm->listener.fd < 0)
		return;
	shm->host->ops->watch(shm->host, &shm->listener, EPOLLIN);
	listener_ready(&shm->listener, EPOLLIN);
	list_for_each(socket, &shm->sockets, struct shunt_socket, entry)
		if (!socket->link)
			socket_ready(&socket->watch, EPOLLIN);
}

int shunt_greeting_listen(struct shunt_shm *shm, uint64_t *address)
{
	int fd = shunt_fd_keep(socket(AF_UNIX, SOCK_SEQPACKET | SOCKET_FLAGS, 0));
	struct sockaddr_un name;

	shm->listener = (struct shunt_watch){ .fd = fd, .ready = listener_ready };
	randombytes_buf(address, sizeof(*address));
	if (fd < 0 || bind(fd, (struct sockaddr *)&name, name_socket(&name, *address)) ||
	    listen(fd, SOMAXCONN))
		return shunt_fail_errno("cannot listen for ranks on this host");
	return shm->host->ops->watch(shm->host, &shm->listener, EPOLLIN);
}

static int dial(struct shunt_shm *shm, struct shunt_link *link)
{
	int fd = shunt_fd_keep(socket(AF_UNIX, SOCK_SEQPACKET | SOCKET_FLAGS, 0));
	struct sockaddr_un name;
	bool connected;

	if (fd < 0)
		return shunt_fail_errno("cannot make a socket");
	connected = !connect(fd, (struct sockaddr *)&name, name_socket(&name, link->address));
	if (connected && same_user(fd)) {
		link->socket = add_socket(shm, fd, link);
		return link->socket ? 0 : shunt_fail_memory();
	}
	if (connected || errno == ECONNREFUSED)
		shunt_link_fail(link, "its process has ended");
	else
		retry_later(shm);
	shunt_fd_close(fd);
	return 0;
}

int shunt_greeting_send(struct shunt_link *link)
{
	struct shunt_shm *shm = shunt_link_rail(link);
	struct cmsghdr *control;
	struct letter letter;
	int ret = link->socket ? 0 : dial(shm, link);

	if (!link->socket)
		return ret;
	letter_init(&letter);
	letter.greeting = (struct greeting){
		.version = SHUNT_WIRE_VERSION,
		.from = (uint32_t)shm->host->rank,
		.to = (uint32_t)link->path.rank,
		.data_size = link->out.data_size,
		.ring = shunt_heap_offset(&shm->heap, link->out.memory, 1),
	};
	shm->host->ops->prove(shm->host, &letter.greeting, offsetof(struct greeting, proof),
			      letter.greeting.proof);
	control = (struct cmsghdr *)letter.control;
	*control = (struct cmsghdr){ CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS };
	memcpy(CMSG_DATA(control), &shm->heap.view.fd, sizeof(int));
	/* A user may have only so many descriptors in flight, so this can fail for a while. */
	link->greeted = sendmsg(link->socket->watch.fd, &letter.message, MSG_NOSIGNAL) > 0;
	if (!link->greeted)
		retry_later(shm);
	return 0;
}

void shunt_link_wake(struct shunt_link *link)
{
	if (atomic_exchange(&link->out.memory->sleep, SHUNT_AWAKE) && link->socket)
		send(link->socket->watch.fd, "", 1, MSG_NOSIGNAL);
}

void shunt_greeting_close(struct shunt_shm *shm, const struct shunt_link *link)
{
	list_for_each(socket, &shm->sockets, struct shunt_socket, entry)
		if (!link || socket->link == link)
			drop_socket(socket);
	if (!link)
		drop_watch(shm, &shm->listener);
}
