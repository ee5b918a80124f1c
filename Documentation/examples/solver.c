// SPDX-License-Identifier: MIT
/*
 * Solves Poisson's equation on the unit square by conjugate gradients, and checks the
 * answer. Run it with `shunt run -n RANKS ./solver [POINTS]`.
 *
 * The grid has POINTS by POINTS unknowns, inside a boundary that is zero. Each rank
 * owns a strip of rows. Every iteration swaps the strips' edge rows with the
 * neighbours, and takes two dot products over all ranks.
 */
#include <inttypes.h>
#include <math.h>
#include <shunt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define DEFAULT_POINTS 200
#define MOST_POINTS 20000
#define WANTED_RESIDUAL 1e-11
#define ALLOWED_ERROR 1e-9

/* A vector has rows 1 to `rows` and columns 1 to `points`, and a halo around them. */
struct strip {
	struct shunt *ctx;
	struct shunt_team *world;
	int points;
	int rows;
	int rows_before;
	double *row_sums;
};

static void check(int result)
{
	if (result < 0) {
		fprintf(stderr, "solver: %s\n", shunt_last_error());
		exit(EXIT_FAILURE);
	}
}

static double *row(const struct strip *strip, double *vector, int i)
{
	return vector + (size_t)i * (strip->points + 2);
}

/* Any memory would work, but Shunt's own is the fastest. */
static double *new_vector(const struct strip *strip, int rows)
{
	size_t len = sizeof(double) * (rows + 2) * (strip->points + 2);
	void *vector;

	check(shunt_alloc(strip->ctx, len, 0, &vector));
	return memset(vector, 0, len);
}

/* The five-point stencil is exact for a cubic, so this also solves the discrete problem. */
static double solution(double x, double y)
{
	return (x - x * x * x) * (y - y * y);
}

/* Minus the Laplacian of the solution. */
static double source(double x, double y)
{
	return 6 * x * (y - y * y) + 2 * (x - x * x * x);
}

static double sample(const struct strip *strip, double (*function)(double, double), int i, int j)
{
	double spacing = 1.0 / (strip->points + 1);

	return function(j * spacing, (strip->rows_before + i) * spacing);
}

/* Starts to send row `edge` to `peer`, and to receive its edge into row `halo`. */
static void start_swap(const struct strip *strip, double *vector, int edge, int halo, int peer,
		       struct shunt_req **reqs)
{
	size_t len = sizeof(double) * (strip->points + 2);

	check(shunt_recv(strip->world, row(strip, vector, halo), len, peer, 0, 0, NULL, &reqs[0]));
	check(shunt_send(strip->world, row(strip, vector, edge), len, peer, 0, &reqs[1]));
}

static void stencil(const struct strip *strip, double *out, double *in, int i)
{
	double *above = row(strip, in, i - 1), *here = row(strip, in, i);
	double *below = row(strip, in, i + 1), *result = row(strip, out, i);
	double scale = (strip->points + 1.0) * (strip->points + 1.0);

	for (int j = 1; j <= strip->points; j++)
		result[j] = scale * (4 * here[j] - here[j - 1] - here[j + 1] - above[j] - below[j]);
}

/* out = A in. The inner rows are computed while the halos travel. */
static void multiply(const struct strip *strip, double *out, double *in)
{
	int rank = shunt_rank(strip->world), rows = strip->rows;
	struct shunt_req *reqs[4] = { NULL };

	if (!rows)
		return;
	if (strip->rows_before)
		start_swap(strip, in, 1, 0, rank - 1, &reqs[0]);
	if (strip->rows_before + rows < strip->points)
		start_swap(strip, in, rows, rows + 1, rank + 1, &reqs[2]);
	for (int i = 2; i < rows; i++)
		stencil(strip, out, in, i);
	check(shunt_wait_all(reqs, 4, -1));
	stencil(strip, out, in, 1);
	stencil(strip, out, in, rows);
}

/*
 * Reducing one number per rank would do. Reducing one per row of the grid, and adding
 * those in order, makes every bit of the answer the same for any number of ranks.
 */
static double dot(const struct strip *strip, double *left, double *right)
{
	double *sums = strip->row_sums, total = 0;

	memset(sums, 0, sizeof(double) * strip->points);
	for (int i = 1; i <= strip->rows; i++) {
		double *a = row(strip, left, i), *b = row(strip, right, i), sum = 0;

		for (int j = 1; j <= strip->points; j++)
			sum += a[j] * b[j];
		sums[strip->rows_before + i - 1] = sum;
	}
	check(shunt_allreduce(strip->world, sums, sums, strip->points, SHUNT_F64, SHUNT_SUM, NULL));
	for (int i = 0; i < strip->points; i++)
		total += sums[i];
	return total;
}

/* out = base + factor * step */
static void add(const struct strip *strip, double *out, double *base, double factor, double *step)
{
	for (size_t k = strip->points + 2; out + k < row(strip, out, strip->rows + 1); k++)
		out[k] = base[k] + factor * step[k];
}

/* Improves `answer` from zero. Returns the iterations, and stores the relative residual. */
static int solve(const struct strip *strip, double *answer, double *reached)
{
	double *residual = new_vector(strip, strip->rows);
	double *direction = new_vector(strip, strip->rows);
	double *product = new_vector(strip, strip->rows);
	double first, square, previous = INFINITY;
	int iterations = 0;

	for (int i = 1; i <= strip->rows; i++)
		for (int j = 1; j <= strip->points; j++)
			row(strip, residual, i)[j] = sample(strip, source, i, j);
	first = square = dot(strip, residual, residual);
	/* Every rank gets the same bits from a reduction, so all stop together. */
	while (sqrt(square / first) > WANTED_RESIDUAL && iterations < 10 * strip->points) {
		double distance;

		add(strip, direction, residual, square / previous, direction);
		multiply(strip, product, direction);
		distance = square / dot(strip, direction, product);
		add(strip, answer, answer, distance, direction);
		add(strip, residual, residual, -distance, product);
		previous = square;
		square = dot(strip, residual, residual);
		iterations++;
	}
	*reached = sqrt(square / first);
	check(shunt_free(strip->ctx, residual));
	check(shunt_free(strip->ctx, direction));
	check(shunt_free(strip->ctx, product));
	return iterations;
}

/* Returns the largest error, and stores a digest of every bit of the answer. */
static double judge(const struct strip *strip, double *answer, uint64_t *digest)
{
	double worst = 0;

	*digest = 0;
	for (int i = 1; i <= strip->rows; i++) {
		for (int j = 1; j <= strip->points; j++) {
			uint64_t place = (uint64_t)(strip->rows_before + i) * MOST_POINTS + j, bits;
			double value = row(strip, answer, i)[j];
			double error = fabs(value - sample(strip, solution, i, j));

			worst = fmax(worst, isnan(error) ? INFINITY : error);
			memcpy(&bits, &value, sizeof(bits));
			*digest += (bits ^ bits >> 32) * (2 * place + 1) * 0x9e3779b97f4a7c15;
		}
	}
	check(shunt_allreduce(strip->world, digest, digest, 1, SHUNT_U64, SHUNT_SUM, NULL));
	check(shunt_allreduce(strip->world, &worst, &worst, 1, SHUNT_F64, SHUNT_MAX, NULL));
	return worst;
}

/* One line for each change of transport along the ranks. */
static void print_paths(struct shunt_team *world)
{
	struct shunt_route route, last = { 0 };

	for (int peer = 1; peer < shunt_size(world); peer++) {
		check(shunt_route(world, peer, &route));
		if (strcmp(route.transport, last.transport) != 0)
			printf("path        %s on %s to rank %d: %s\n", route.transport,
			       route.device, peer, route.reason);
		last = route;
	}
}

static int parse_points(int argc, char **argv)
{
	char *end = NULL;
	long points = argc > 1 ? strtol(argv[1], &end, 10) : DEFAULT_POINTS;

	if (argc > 2 || (end && *end) || points < 1 || points > MOST_POINTS) {
		fprintf(stderr, "usage: solver [POINTS], where POINTS is a number from 1 to %d\n",
			MOST_POINTS);
		exit(2);
	}
	return (int)points;
}

int main(int argc, char **argv)
{
	struct strip strip = { .points = parse_points(argc, argv) };
	int rank, size, longer, iterations;
	double *answer, residual, error;
	uint64_t digest;

	check(shunt_init(NULL, &strip.ctx));
	strip.world = shunt_world(strip.ctx);
	rank = shunt_rank(strip.world);
	size = shunt_size(strip.world);
	/* The first strips are a row longer; with more ranks than rows, the last are empty. */
	longer = strip.points % size;
	strip.rows = strip.points / size + (rank < longer);
	strip.rows_before = strip.points / size * rank + (rank < longer ? rank : longer);
	strip.row_sums = new_vector(&strip, 0);
	answer = new_vector(&strip, strip.rows);

	iterations = solve(&strip, answer, &residual);
	error = judge(&strip, answer, &digest);
	if (rank == 0) {
		printf("grid        %d x %d on %d rank%s\n", strip.points, strip.points, size,
		       size > 1 ? "s" : "");
		print_paths(strip.world);
		printf("iterations  %d\n", iterations);
		printf("residual    %.2e\n", residual);
		printf("error       %.2e (%s)\n", error,
		       error <= ALLOWED_ERROR ? "right" : "WRONG");
		printf("digest      %016" PRIx64 "\n", digest);
		fflush(stdout);
	}
	check(shunt_free(strip.ctx, answer));
	check(shunt_free(strip.ctx, strip.row_sums));
	check(shunt_finalize(strip.ctx));
	return error <= ALLOWED_ERROR ? EXIT_SUCCESS : EXIT_FAILURE;
}
