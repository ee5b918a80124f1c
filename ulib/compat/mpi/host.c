// SPDX-License-Identifier: MIT
/* Finds the host's symbols, and tells what kind of MPI it is. */
#include "host.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Each family's mpi.h names its mark, so every MPI with that ABI has it. */
static const struct family {
	const char *name;
	const char *library;
	const char *mark;
} open_mpi = { "Open MPI", "libshunt-mpi-openmpi.so", "ompi_mpi_comm_world" },
  mpich = { "MPICH or one of its relatives", "libshunt-mpi-mpich.so", "MPIR_Dup_fn" };

#ifdef OPEN_MPI
static const struct family *const ours = &open_mpi, *const other = &mpich;
#else
static const struct family *const ours = &mpich, *const other = &open_mpi;
#endif

struct search {
	int skip;
	char path[PATH_MAX];
};

/* It only copies the path: dlopen() in here would take the linker's locks in the wrong order. */
static int name_object(struct dl_phdr_info *object, size_t size, void *arg)
{
	struct search *search = arg;

	if (search->skip--)
		return 0;
	snprintf(search->path, sizeof(search->path), "%s", object->dlpi_name);
	return 1;
}

void *shunt_mpi_find(const char *name)
{
	void *symbol = dlsym(RTLD_DEFAULT, name);

	/* An object that was opened with RTLD_LOCAL has to be asked by itself. */
	for (int index = 1; !symbol; index++) {
		struct search search = { .skip = index };
		void *object;

		if (!dl_iterate_phdr(name_object, &search))
			break;
		object = dlopen(search.path, RTLD_LAZY | RTLD_NOLOAD);
		symbol = object ? dlsym(object, name) : NULL;
		if (object && !symbol)
			dlclose(object);
	}
	return symbol;
}

void *shunt_mpi_bind(void *_Atomic *place, const char *name)
{
	void *symbol = shunt_mpi_find(name);

	if (!symbol) {
		fprintf(stderr,
			"shunt: %s finds no %s in this process; link the program with its MPI's shared library, after -Wl,--no-as-needed\n",
			ours->library, name);
		exit(127);
	}
	atomic_store_explicit(place, symbol, memory_order_relaxed);
	return symbol;
}

/* This host cannot be asked for the rank, so the launcher's word picks who speaks. */
static void warn_misfit(void)
{
	const char *rank = getenv("PMI_RANK") ?: getenv("PMIX_RANK") ?: "0";

	if (strcmp(rank, "0") != 0)
		return;
	if (shunt_mpi_find(other->mark))
		fprintf(stderr,
			"shunt: %s takes no calls, because this program uses %s; use %s instead\n",
			ours->library, other->name, other->library);
	else
		fprintf(stderr,
			"shunt: %s takes no calls, because this program's MPI has neither Open MPI's ABI nor MPICH's\n",
			ours->library);
}

bool shunt_mpi_host_fits(void)
{
	static atomic_int verdict;
	int fits = atomic_load_explicit(&verdict, memory_order_relaxed);

	if (unlikely(!fits)) {
		fits = shunt_mpi_find(ours->mark) ? 1 : -1;
		if (!atomic_exchange_explicit(&verdict, fits, memory_order_relaxed) && fits < 0)
			warn_misfit();
	}
	return fits > 0;
}

bool shunt_mpi_host_has_gpus(void)
{
	static const char *const drivers[] = { "libcuda.so.1", "libhsa-runtime64.so.1",
					       "libze_loader.so.1" };

	for (size_t i = 0; i < ARRAY_SIZE(drivers); i++) {
		void *driver = dlopen(drivers[i], RTLD_LAZY | RTLD_NOLOAD);

		if (driver) {
			dlclose(driver);
			return true;
		}
	}
	return false;
}
