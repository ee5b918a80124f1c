// SPDX-License-Identifier: MIT
/* The plug-in that joins a job through PMIx. */
#include <limits.h>
#include <pmix.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/plugin.h"
#include "boot/launcher.h"

#define KEY "shunt.card.%u"

#define fail(code, ...) (launcher.set_error(__VA_ARGS__), (code))

struct pmix_job {
	struct shunt_boot boot;
	/* Empty until the card is published. */
	pmix_key_t key;
};

/* `lock` guards `use` and joining. libpmix locks for itself, so fetching needs none. */
static struct {
	pthread_mutex_t lock;
	struct shunt_launcher_use use;
	printf_like(1, 2) void (*set_error)(const char *format, ...);
	bool joined;
	pmix_proc_t self;
	int size;
} launcher = { .lock = PTHREAD_MUTEX_INITIALIZER };

static _Atomic pid_t owner;
/* Held through a fence. */
static pthread_mutex_t publishing = PTHREAD_MUTEX_INITIALIZER;

static pmix_status_t get(pmix_rank_t rank, const char *key, pmix_data_type_t type,
			 pmix_value_t **value)
{
	pmix_proc_t peer = launcher.self;
	pmix_status_t status;

	peer.rank = rank;
	status = PMIx_Get(&peer, key, NULL, 0, value);
	if (status != PMIX_SUCCESS || (*value)->type == type)
		return status;
	PMIX_VALUE_RELEASE(*value);
	return PMIX_ERR_TYPE_MISMATCH;
}

static pmix_status_t join(void)
{
	pmix_status_t status;
	pmix_value_t *size;
	sigset_t before;
	sigset_t all;

	if (launcher.joined)
		return PMIX_SUCCESS;
	/* libpmix starts a thread, which must not take the program's signals. */
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	status = PMIx_Init(&launcher.self, NULL, 0);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	if (status == PMIX_SUCCESS)
		status = get(PMIX_RANK_WILDCARD, PMIX_JOB_SIZE, PMIX_UINT32, &size);
	if (status != PMIX_SUCCESS)
		return status;
	launcher.size = (int)MIN(size->data.uint32, INT_MAX);
	launcher.joined = true;
	PMIX_VALUE_RELEASE(size);
	return PMIX_SUCCESS;
}

__attribute__((destructor)) static void leave(void)
{
	if (owner != getpid() || pthread_mutex_trylock(&launcher.lock))
		return;
	if (launcher.joined && shunt_launcher_done(&launcher.use)) {
		PMIx_Finalize(NULL, 0);
		launcher.joined = false;
	}
	pthread_mutex_unlock(&launcher.lock);
}

/*
 * The nodes' servers collect the cards, and a rank asks its own for those it needs. A
 * server that had to ask another node would keep the answer, and miss later contexts' cards.
 */
static pmix_status_t share(const char *key, const void *card, size_t len)
{
	pmix_value_t value = { .type = PMIX_BYTE_OBJECT, .data.bo = { (char *)card, len } };
	pmix_info_t collect = {
		.key = PMIX_COLLECT_DATA,
		.value = { .type = PMIX_BOOL, .data.flag = true },
	};
	pmix_status_t status = PMIx_Put(PMIX_GLOBAL, key, &value);

	if (status == PMIX_SUCCESS)
		status = PMIx_Commit();
	return status == PMIX_SUCCESS ? PMIx_Fence(NULL, 0, &collect, 1) : status;
}

static int publish(struct shunt_boot *boot, const void *card, size_t len)
{
	struct pmix_job *job = container_of(boot, struct pmix_job, boot);
	pmix_status_t status;

	pthread_mutex_lock(&publishing);
	snprintf(job->key, sizeof(job->key), KEY, ++launcher.use.published);
	status = share(job->key, card, len);
	pthread_mutex_unlock(&publishing);
	if (status != PMIX_SUCCESS) {
		job->key[0] = '\0';
		return fail(-ECONNABORTED, "cannot meet the other ranks: PMIx reports %s",
			    PMIx_Error_string(status));
	}
	pthread_mutex_lock(&launcher.lock);
	launcher.use.abandoned = false;
	pthread_mutex_unlock(&launcher.lock);
	return 0;
}

static int fetch(struct shunt_boot *boot, int rank, void *card)
{
	struct pmix_job *job = container_of(boot, struct pmix_job, boot);
	pmix_value_t *value;
	pmix_status_t status = get((pmix_rank_t)rank, job->key, PMIX_BYTE_OBJECT, &value);
	size_t len;

	if (status != PMIX_SUCCESS)
		return fail(-ECONNABORTED, "cannot look up rank %d: PMIx reports %s", rank,
			    PMIx_Error_string(status));
	len = value->data.bo.size;
	if (len && len <= SHUNT_CARD_MAX)
		memcpy(card, value->data.bo.bytes, len);
	PMIX_VALUE_RELEASE(value);
	if (len > SHUNT_CARD_MAX)
		return fail(-EPROTO, "the launcher garbled rank %d's address", rank);
	return (int)len;
}

static void close_job(struct shunt_boot *boot)
{
	struct pmix_job *job = container_of(boot, struct pmix_job, boot);

	pthread_mutex_lock(&launcher.lock);
	launcher.use.open--;
	launcher.use.abandoned |= !job->key[0];
	pthread_mutex_unlock(&launcher.lock);
	free(job);
}

static int open_job(void (*set_error)(const char *format, ...), struct shunt_boot **boot)
{
	static const struct shunt_boot_ops ops = { "PMIx", publish, fetch, close_job };
	struct pmix_job *job;
	pmix_status_t status;

	if (!shunt_launcher_claim(&owner)) {
		set_error(SHUNT_FORKED_TEXT);
		return -EPERM;
	}
	job = calloc(1, sizeof(*job));
	pthread_mutex_lock(&launcher.lock);
	if (!launcher.set_error)
		launcher.set_error = set_error;
	status = job ? join() : PMIX_ERR_NOMEM;
	launcher.use.open += status == PMIX_SUCCESS;
	pthread_mutex_unlock(&launcher.lock);
	if (status != PMIX_SUCCESS) {
		free(job);
		return fail(
			-ENOTCONN,
			"cannot join the job through PMIx: %s; if PMIX_RANK is left from another job, unset it",
			PMIx_Error_string(status));
	}
	job->boot = (struct shunt_boot){ &ops, (int)launcher.self.rank, launcher.size };
	*boot = &job->boot;
	return 0;
}

SHUNT_PLUGIN_EXPORT const struct shunt_launcher_plugin shunt_launcher_pmix = {
	.version = SHUNT_VERSION,
	.open = open_job,
};
