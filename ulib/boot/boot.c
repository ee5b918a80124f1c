// SPDX-License-Identifier: MIT
/* Chooses how to join the job, from the caller's config and what the launcher left around. */
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/plugin.h"
#include "base/text.h"
#include "boot/launcher.h"

/* Signs of a job whose ranks cannot find each other, and would each run as a job of one. */
static const struct {
	const char *variable;
	/* Whether it holds the number of ranks, so that 1 is harmless. */
	bool counts;
	const char *remedy;
} unusable[] = {
	{ "PMI_PORT", false, "use mpiexec without -pmi-port" },
	{ "PMI_SIZE", true, "the launcher must also pass PMI_FD" },
	{ "OMPI_COMM_WORLD_SIZE", true, "use an mpirun that serves PMIx" },
	/* A batch script has SLURM_NTASKS but not this, and is a single process. */
	{ "SLURM_STEP_NUM_TASKS", true, "use srun --mpi=pmix or srun --mpi=pmi2" },
	{ "WORLD_SIZE", true, "give shunt_init() an allgather" },
};

static int refuse_unusable(void)
{
	for (size_t i = 0; i < ARRAY_SIZE(unusable); i++) {
		const char *value = getenv(unusable[i].variable);
		int ranks;

		if (value && (!unusable[i].counts || shunt_parse_int(value, 2, INT_MAX, &ranks)))
			return shunt_fail(
				-ENOTSUP,
				"%s=%.40s shows a launcher that offers neither PMIx nor PMI_FD; %s, or run this process alone with `shunt run -n 1`",
				unusable[i].variable, value, unusable[i].remedy);
	}
	return 0;
}

static int open_pmix(struct shunt_boot **boot)
{
	const struct shunt_launcher_plugin *plugin;

	plugin = shunt_plugin_load("pmix", "shunt_launcher_pmix");
	if (!plugin)
		return shunt_fail(-ELIBACC, "the launcher speaks PMIx, but Shunt %s",
				  shunt_last_error());
	if (strcmp(plugin->version, SHUNT_VERSION) != 0)
		return shunt_fail(-ELIBBAD,
				  "the pmix plug-in is of version %s and libshunt of %s; reinstall",
				  plugin->version, SHUNT_VERSION);
	return plugin->open(shunt_set_error, boot);
}

static int open_any(const struct shunt_config *config, struct shunt_boot **boot)
{
	bool pmi = getenv("PMI_FD");
	int err;

	if (config && config->allgather)
		return shunt_allgather_open(config, boot);
	if (config && (config->ranks > 1 || config->rank))
		return shunt_fail(-EINVAL, "the config gives rank %d of %d, but no allgather",
				  config->rank, config->ranks);
	/*
	 * mpirun and mpiexec start their daemons through srun, so ranks can inherit the
	 * variables of a protocol that is not theirs. MPI_LOCALRANKID marks mpiexec's.
	 */
	if (getenv("PMIX_RANK") && !(pmi && getenv("MPI_LOCALRANKID")))
		return open_pmix(boot);
	if (pmi)
		return shunt_pmi_open(boot);
	err = refuse_unusable();
	return err ? err : shunt_alone_open(boot);
}

int shunt_boot_open(const struct shunt_config *config, struct shunt_boot **boot)
{
	int err = open_any(config, boot);

	if (err)
		return err;
	if ((*boot)->size < 1 || (*boot)->size > SHUNT_RANKS_MAX)
		err = shunt_fail(-EINVAL, "a job has from 1 to %d ranks, not %d", SHUNT_RANKS_MAX,
				 (*boot)->size);
	else if ((*boot)->rank < 0 || (*boot)->rank >= (*boot)->size)
		err = shunt_fail(-EINVAL, "a job of %d ranks has no rank %d", (*boot)->size,
				 (*boot)->rank);
	if (err) {
		(*boot)->ops->close(*boot);
		*boot = NULL;
	}
	return err;
}
