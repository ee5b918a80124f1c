// SPDX-License-Identifier: MIT
/* Makes schedules for a team, and keeps the latest, so that a repeated call allocates nothing. */
#include "collectives/runner.h"

#define RECIPES_MAX 64
/* A rail this slow goes through the kernel, which copies every byte. */
#define KERNEL_LATENCY_NS 5000

void shunt_model_init(struct shunt_model *model, const struct shunt_team *team)
{
	/* Without a network rail the figures serve only shunt_explain(). */
	double latency = team->network.latency_ns ?: 1500;
	bool kernel = latency >= KERNEL_LATENCY_NS;

	*model = (struct shunt_model){
		.network = { .latency = latency,
			     .overhead = latency / (kernel ? 4 : 10),
			     .cpu_per_byte = kernel ? 0.3 : 0,
			     .per_byte = 1000.0 / (team->network.bytes_per_us ?: 12500),
			     .ports = (int)MIN(team->network.ports ?: 1, SHUNT_STRANDS_MAX) },
		.local = { .latency = 100,
			   .overhead = 30,
			   .cpu_per_byte = 0.03,
			   .per_byte = 0.03,
			   .ports = 1 },
		.crowding = team->crowded ? 4 : 1,
		.segment = 512 * KIB,
		.piece = 32 * KIB,
	};
	/* One thread drives all of the kernel's rails, so it cannot count on their nominal sum. */
	if (kernel)
		model->network.per_byte *= model->network.ports;
}

static const size_t *keep_array(const size_t *array, int size, size_t **room)
{
	size_t *copy = *room;

	if (!array)
		return NULL;
	*room += size;
	return memcpy(copy, array, size * sizeof(*array));
}

static int generate(struct shunt_runner *runner, struct shunt_recipe *recipe)
{
	const struct shunt_team *team = runner->team;
	struct shunt_setting setting = { &runner->layout, &runner->model, team->rank,
					 recipe->element, runner->stage };
	int ret = runner->layout.size ? 0
				      : shunt_layout_init(&runner->layout, team->hosts, team->size);

	return ret ?: shunt_generate(&setting, &recipe->args, &recipe->schedule);
}

int shunt_recipe_new(struct shunt_runner *runner, const struct shunt_call *call,
		     struct shunt_recipe **result)
{
	const struct shunt_collective *args = &call->args;
	int size = runner->team->size, ret;
	size_t arrays =
		!!args->src_lens + !!args->src_offsets + !!args->dst_lens + !!args->dst_offsets;
	struct shunt_recipe *recipe = calloc(1, sizeof(*recipe) + arrays * size * sizeof(size_t));
	size_t *room;

	if (!recipe)
		return shunt_fail_memory();
	room = recipe->arrays;
	recipe->element = call->reducer.size;
	recipe->args = *args;
	recipe->args.src_lens = keep_array(args->src_lens, size, &room);
	recipe->args.src_offsets = keep_array(args->src_offsets, size, &room);
	recipe->args.dst_lens = keep_array(args->dst_lens, size, &room);
	recipe->args.dst_offsets = keep_array(args->dst_offsets, size, &room);
	ret = shunt_runner_is_local(runner) ? 0 : generate(runner, recipe);
	if (ret)
		free(recipe);
	else
		*result = recipe;
	return ret;
}

void shunt_recipe_free(struct shunt_recipe *recipe)
{
	shunt_schedule_free(&recipe->schedule);
	free(recipe);
}

static bool same_array(const size_t *one, const size_t *other, int size)
{
	return !one || !memcmp(one, other, size * sizeof(*one));
}

/* Calls of one kind and root have the same arrays, and NULL for the others. */
static bool serves(const struct shunt_recipe *recipe, const struct shunt_call *call, int size)
{
	const struct shunt_collective *kept = &recipe->args, *args = &call->args;

	return kept->count == args->count && kept->kind == args->kind && kept->root == args->root &&
	       recipe->element == call->reducer.size &&
	       shunt_in_place(kept) == shunt_in_place(args) &&
	       same_array(kept->src_lens, args->src_lens, size) &&
	       same_array(kept->src_offsets, args->src_offsets, size) &&
	       same_array(kept->dst_lens, args->dst_lens, size) &&
	       same_array(kept->dst_offsets, args->dst_offsets, size);
}

static void drop_oldest(struct shunt_runner *runner)
{
	struct shunt_recipe *recipe = list_first(&runner->recipes, struct shunt_recipe, link);

	list_remove(&recipe->link);
	shunt_recipe_free(recipe);
	runner->recipe_count--;
}

int shunt_recipe_find(struct shunt_runner *runner, const struct shunt_call *call,
		      struct shunt_recipe **recipe)
{
	int ret;

	for (struct list *link = runner->recipes.prev; link != &runner->recipes;
	     link = link->prev) {
		*recipe = container_of(link, struct shunt_recipe, link);
		if (serves(*recipe, call, runner->team->size)) {
			list_remove(link);
			list_append(&runner->recipes, link);
			return 0;
		}
	}
	if (runner->recipe_count == RECIPES_MAX)
		drop_oldest(runner);
	ret = shunt_recipe_new(runner, call, recipe);
	if (ret)
		return ret;
	list_append(&runner->recipes, &(*recipe)->link);
	runner->recipe_count++;
	return 0;
}

void shunt_recipes_drop(struct shunt_runner *runner)
{
	list_for_each(recipe, &runner->recipes, struct shunt_recipe, link)
		shunt_recipe_free(recipe);
	list_init(&runner->recipes);
	runner->recipe_count = 0;
}
