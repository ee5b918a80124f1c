// SPDX-License-Identifier: MIT
/* Loads the parts of Shunt that need an outside library. */
#include "base/plugin.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"

static char directory[PATH_MAX];

/* At load, because the loader's path may be relative and the program may change directory. */
__attribute__((constructor)) static void find_directory(void)
{
	Dl_info self;

	if (dladdr(directory, &self) && realpath(self.dli_fname, directory))
		*strrchr(directory, '/') = '\0';
	else
		directory[0] = '\0';
}

const void *shunt_plugin_load(const char *name, const char *symbol)
{
	char path[PATH_MAX + NAME_MAX];
	const void *table = NULL;
	void *handle;

	snprintf(path, sizeof(path), "%s/libshunt-plugin-%s.so", directory, name);
	handle = dlopen(path, RTLD_NOW | RTLD_LOCAL);
	if (handle)
		table = dlsym(handle, symbol);
	if (!table)
		shunt_set_error("cannot load the %s plug-in: %s", name, dlerror());
	return table;
}
