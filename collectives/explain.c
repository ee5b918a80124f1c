// SPDX-License-Identifier: MIT
/* shunt_explain(): what the cost model picks, on a real team or on an imagined one. */
#include "collectives/check.h"

/* Blocks whose lengths are not given have `count` each. */
static int describe(const struct shunt_setting *setting, struct shunt_collective *args, FILE *text)
{
	size_t size = setting->layout->size, *arrays;
	int ret;

	if ((size_t)args->root >= size)
		return shunt_fail(-EINVAL, "the root, %d, is not among %zu ranks", args->root,
				  size);
	if (args->count > SHUNT_BUFFER_MAX / setting->element / size)
		return shunt_refuse_count(args);
	if (setting->layout->hosts == 1) {
		fprintf(text, "%s on the host: %s", shunt_kind_names[args->kind],
			size > 1 ? "shared memory" : "a copy");
		return 0;
	}
	arrays = malloc(2 * sizeof(*arrays) * size);
	if (!arrays)
		return shunt_fail_memory();
	for (size_t rank = 0, at = 0; rank < size; at += arrays[rank++]) {
		arrays[rank] = args->dst_lens ? args->dst_lens[rank] : args->count;
		arrays[size + rank] = at;
	}
	args->src_lens = args->dst_lens = arrays;
	args->src_offsets = args->dst_offsets = arrays + size;
	ret = shunt_generate_text(setting, args, text);
	free(arrays);
	return ret;
}

static int explain(struct shunt_team *team, struct shunt_collective *args, const int *host_of,
		   int size, FILE *text)
{
	struct shunt_reducer reducer;
	struct shunt_runner *runner;
	struct shunt_layout layout;
	int ret = shunt_runner_of(team, &runner)
			  ?: shunt_check_reducer(runner, args, args->kind, &reducer);

	ret = ret ?: shunt_layout_init(&layout, host_of, size);
	if (ret)
		return ret;
	ret = describe(&(struct shunt_setting){ &layout, &runner->model, 0, reducer.size, true },
		       args, text);
	shunt_layout_free(&layout);
	return ret;
}

static int explain_imagined(struct shunt_team *team, struct shunt_collective *args, int hosts,
			    int ranks_per_host, FILE *text)
{
	int size, *host_of, ret;

	if (hosts < 1 || ranks_per_host < 1 || ranks_per_host > SHUNT_RANKS_MAX / hosts)
		return shunt_fail(-EINVAL,
				  "%d hosts with %d ranks each make no job of 1 to %d ranks", hosts,
				  ranks_per_host, SHUNT_RANKS_MAX);
	size = hosts * ranks_per_host;
	host_of = malloc(size * sizeof(*host_of));
	if (!host_of)
		return shunt_fail_memory();
	for (int rank = 0; rank < size; rank++)
		host_of[rank] = rank / ranks_per_host;
	args->dst_lens = NULL;
	ret = explain(team, args, host_of, size, text);
	free(host_of);
	return ret;
}

int shunt_explain(struct shunt_team *team, const struct shunt_collective *collective, int hosts,
		  int ranks_per_host, char *text, size_t room)
{
	struct shunt_collective args;
	int ret = text && room ? shunt_read_collective(collective, &args)
			       : shunt_fail_null("the room for the text");
	FILE *stream;

	ret = ret ?: shunt_team_enter(team, 0, false);
	if (ret)
		return ret;
	stream = fmemopen(text, room, "w");
	if (!stream)
		return shunt_leave(team->ctx, shunt_fail_memory());
	ret = hosts ? explain_imagined(team, &args, hosts, ranks_per_host, stream)
		    : explain(team, &args, team->hosts, team->size, stream);
	fclose(stream);
	text[room - 1] = '\0';
	return shunt_leave(team->ctx, ret);
}
