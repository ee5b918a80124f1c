// SPDX-License-Identifier: MIT
/* Runs the main() of a shared object that it opens privately, as Python does with mpi4py. */
#include <dlfcn.h>
#include <stdio.h>

int main(int argc, char **argv)
{
	void *object = argc > 1 ? dlopen(argv[1], RTLD_NOW | RTLD_LOCAL) : NULL;
	int (*start)(int, char **) = object ? dlsym(object, "main") : NULL;

	if (!start) {
		fprintf(stderr, "usage: loader OBJECT [ARGUMENT]...: %s\n", dlerror());
		return 2;
	}
	return start(argc - 1, argv + 1);
}
