// SPDX-License-Identifier: MIT
/*
 * Joins a job through PMI-1. A card is stored as base64 and a full stop, in as many
 * parts as the server's limit on a value calls for, and is fetched only when needed.
 */
#include <fcntl.h>
#include <limits.h>
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "base/text.h"
#include "boot/launcher.h"
#include "boot/pmi_link.h"

/* Servers split fields at '=', so there must be no padding. */
#define BASE64 sodium_base64_VARIANT_URLSAFE_NO_PADDING
#define TEXT_ROOM (sodium_base64_ENCODED_LEN(SHUNT_CARD_MAX, BASE64) + 1)
#define KEY "shunt-%u-%d-%u"
#define KEY_ROOM ((int)sizeof("shunt-4294967295-1048575-960"))

struct pmi_job {
	struct shunt_boot boot;
	/* Which of this process's cards is this job's, counting from 1. */
	unsigned int generation;
};

/* Under the link's lock. */
static struct {
	struct shunt_pmi_link link;
	struct shunt_launcher_use use;
	bool joined;
	bool fails_barriers;
	int rank;
	int size;
	int value_room;
	char space[SHUNT_PMI_NAME_MAX + 1];
} launcher = { .link = { .lock = PTHREAD_MUTEX_INITIALIZER, .fd = -1 } };

static _Atomic pid_t owner;
/* Taken before the link's lock, and held through a barrier. */
static pthread_mutex_t publishing = PTHREAD_MUTEX_INITIALIZER;

static int read_variable(const char *name, int *value)
{
	const char *text = getenv(name);

	if (!shunt_parse_int(text, 0, INT_MAX, value))
		return shunt_fail(-EINVAL, "the launcher's %s is %.40s, where a number is needed",
				  name, text ? text : "unset");
	return 0;
}

static int take_socket(void)
{
	struct stat status;
	int fd;
	int err = read_variable("PMI_FD", &fd);

	if (!err)
		err = read_variable("PMI_RANK", &launcher.rank);
	if (!err)
		err = read_variable("PMI_SIZE", &launcher.size);
	if (err)
		return err;
	if (fstat(fd, &status) || !S_ISSOCK(status.st_mode))
		return shunt_fail(
			-EBADF,
			"PMI_FD=%d is not an open socket: a wrapper closed it, or a rank started this process; pass it on, or run alone with `shunt run -n 1`",
			fd);
	/* A copy, since an MPI library in this process may close the original. */
	launcher.link.fd = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
	if (launcher.link.fd < 0)
		return shunt_fail_errno("cannot duplicate PMI_FD");
	/* Programs that this rank starts must not pass for it. */
	fcntl(fd, F_SETFD, FD_CLOEXEC);
	return 0;
}

static int greet(void)
{
	struct shunt_pmi_link *link = &launcher.link;
	struct shunt_pmi_line reply;
	int key_room;
	int err;

	err = shunt_pmi_call(link, "response_to_init", &reply,
			     "cmd=init pmi_version=1 pmi_subversion=1\n");
	if (err)
		return err;
	launcher.fails_barriers = shunt_pmi_field(&reply, SHUNT_PMI_FAILS_BARRIERS)[0];
	err = shunt_pmi_call(link, "maxes", &reply, "cmd=get_maxes\n");
	if (err)
		return err;
	if (!shunt_parse_int(shunt_pmi_field(&reply, "keylen_max"), KEY_ROOM, INT_MAX, &key_room) ||
	    !shunt_parse_int(shunt_pmi_field(&reply, "vallen_max"), 2, INT_MAX,
			     &launcher.value_room))
		return shunt_fail(-EPROTO,
				  "the launcher has no room for values, or keys of %d bytes",
				  KEY_ROOM);
	err = shunt_pmi_call(link, "my_kvsname", &reply, "cmd=get_my_kvsname\n");
	if (err)
		return err;
	if (snprintf(launcher.space, sizeof(launcher.space), "%s",
		     shunt_pmi_field(&reply, "kvsname")) > SHUNT_PMI_NAME_MAX)
		return shunt_fail(-EPROTO, "the launcher's name for the job is over %d bytes long",
				  SHUNT_PMI_NAME_MAX);
	return 0;
}

static int join(void)
{
	int err;

	if (launcher.joined)
		return 0;
	/* Slurm never answers a second greeting. */
	if (launcher.link.fd >= 0)
		return shunt_fail(-ENOTCONN,
				  "this process has already failed to join, or has left");
	err = take_socket();
	if (!err)
		err = greet();
	launcher.joined = !err;
	return err;
}

__attribute__((destructor)) static void leave(void)
{
	struct shunt_pmi_line reply;

	if (owner != getpid() || pthread_mutex_trylock(&launcher.link.lock))
		return;
	if (launcher.joined && shunt_launcher_done(&launcher.use)) {
		shunt_pmi_call(&launcher.link, "finalize_ack", &reply, "cmd=finalize\n");
		launcher.joined = false;
	} else if (launcher.use.abandoned && !launcher.fails_barriers) {
		/* srun would leave the others in their barrier, and MPICH 5 sometimes does. */
		fflush(NULL);
		shunt_pmi_abort(&launcher.link);
	}
	pthread_mutex_unlock(&launcher.link.lock);
}

static int put_parts(const char *text)
{
	struct shunt_pmi_line reply;
	int err = 0;

	for (unsigned int part = 0; *text && !err; part++) {
		int len = (int)strnlen(text, (size_t)launcher.value_room - 1);

		err = shunt_pmi_call(&launcher.link, "put_result", &reply,
				     "cmd=put kvsname=%s key=" KEY " value=%.*s\n", launcher.space,
				     launcher.use.published, launcher.rank, part, len, text);
		text += len;
	}
	return err;
}

static int publish(struct shunt_boot *boot, const void *card, size_t len)
{
	struct pmi_job *job = container_of(boot, struct pmi_job, boot);
	char text[TEXT_ROOM];
	int err;

	sodium_bin2base64(text, sizeof(text), card, len, BASE64);
	shunt_append(text, sizeof(text), ".");
	pthread_mutex_lock(&publishing);
	pthread_mutex_lock(&launcher.link.lock);
	launcher.use.published++;
	err = put_parts(text);
	if (!err)
		err = shunt_pmi_barrier(&launcher.link);
	if (!err) {
		job->generation = launcher.use.published;
		launcher.use.abandoned = false;
	}
	pthread_mutex_unlock(&launcher.link.lock);
	pthread_mutex_unlock(&publishing);
	return err ? shunt_fail(err, "cannot meet the other ranks: %s", shunt_last_error()) : 0;
}

static int get_parts(const struct pmi_job *job, int rank, char *text)
{
	struct shunt_pmi_line reply;

	for (unsigned int part = 0; part < TEXT_ROOM && !strchr(text, '.'); part++) {
		int err = shunt_pmi_call(&launcher.link, "get_result", &reply,
					 "cmd=get kvsname=%s key=" KEY "\n", launcher.space,
					 job->generation, rank, part);

		if (err)
			return err;
		shunt_append(text, TEXT_ROOM, "%s", shunt_pmi_field(&reply, "value"));
	}
	return 0;
}

static int fetch(struct shunt_boot *boot, int rank, void *card)
{
	char text[TEXT_ROOM] = "";
	const char *end;
	size_t len;
	int err;

	pthread_mutex_lock(&launcher.link.lock);
	err = get_parts(container_of(boot, struct pmi_job, boot), rank, text);
	pthread_mutex_unlock(&launcher.link.lock);
	if (err)
		return shunt_fail(err, "cannot look up rank %d: %s", rank, shunt_last_error());
	if (sodium_base642bin(card, SHUNT_CARD_MAX, text, strlen(text), NULL, &len, &end, BASE64) ||
	    strcmp(end, ".") != 0)
		return shunt_fail(-EPROTO, "the launcher garbled rank %d's address", rank);
	return (int)len;
}

static void close_job(struct shunt_boot *boot)
{
	struct pmi_job *job = container_of(boot, struct pmi_job, boot);

	pthread_mutex_lock(&launcher.link.lock);
	launcher.use.open--;
	launcher.use.abandoned |= !job->generation;
	pthread_mutex_unlock(&launcher.link.lock);
	free(job);
}

int shunt_pmi_open(struct shunt_boot **boot)
{
	static const struct shunt_boot_ops ops = { "PMI-1", publish, fetch, close_job };
	struct pmi_job *job;
	int err;

	if (!shunt_launcher_claim(&owner))
		return shunt_fail(-EPERM, SHUNT_FORKED_TEXT);
	job = calloc(1, sizeof(*job));
	if (!job)
		return shunt_fail_memory();
	pthread_mutex_lock(&launcher.link.lock);
	err = join();
	launcher.use.open += !err;
	job->boot = (struct shunt_boot){ &ops, launcher.rank, launcher.size };
	pthread_mutex_unlock(&launcher.link.lock);
	if (err) {
		free(job);
		return shunt_fail(err, "cannot join the job through PMI-1: %s", shunt_last_error());
	}
	*boot = &job->boot;
	return 0;
}
