// SPDX-License-Identifier: MIT
/* Life beside the host: its progress, its memory, its error handlers, GPUs and MPI_Finalize. */
#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "harness.h"

#define LONG_LEN (4 * MIB)

/* Rank 0 waits in a barrier, which the last rank reaches only after rank 0's host has moved. */
static void wait_beside_message(char *data, MPI_Datatype type, bool sends)
{
	MPI_Request request;

	if (sends)
		MPI_Send_init(data, 1, type, world_size - 1, 0, WORLD, &request);
	else
		MPI_Recv_init(data, 1, type, world_size - 1, 0, WORLD, &request);
	OK(MPI_Start(&request));
	OK(MPI_Barrier(WORLD));
	OK(PMPI_Wait(&request, MPI_STATUS_IGNORE));
	MPI_Request_free(&request);
}

/* The gaps keep the host from reading the other rank's memory by itself. */
void test_progress(void)
{
	char *data = calloc(2, LONG_LEN);
	int last = world_size - 1;
	MPI_Datatype gapped;

	CHECK(data);
	MPI_Type_vector(LONG_LEN / 64, 64, 128, MPI_BYTE, &gapped);
	MPI_Type_commit(&gapped);
	for (int sends = 0; last && sends < 2; sends++) {
		check_sum(WORLD, TAKEN);
		expect(BARRIER, TAKEN);
		if (world_rank == 0) {
			wait_beside_message(data, gapped, sends);
			continue;
		}
		usleep(20000);
		if (world_rank == last && sends)
			MPI_Recv(data, 1, gapped, 0, 0, WORLD, MPI_STATUS_IGNORE);
		else if (world_rank == last)
			MPI_Ssend(data, 1, gapped, 0, 0, WORLD);
		OK(MPI_Barrier(WORLD));
	}
	MPI_Type_free(&gapped);
	free(data);
}

static void *allocate(MPI_Aint size, MPI_Info info, enum fate fate)
{
	void *block;

	expect(ALLOC_MEM, fate);
	CHECK(MPI_Alloc_mem(size, info, (void *)&block) == MPI_SUCCESS);
	return block;
}

static void check_window(int *words, int count)
{
	MPI_Win window;

	words[count - 1] = -1;
	MPI_Win_create(words, count * (MPI_Aint)sizeof(int), sizeof(int), MPI_INFO_NULL, WORLD,
		       &window);
	MPI_Win_fence(0, window);
	MPI_Put(&world_rank, 1, MPI_INT, (world_rank + 1) % world_size, count - 1, 1, MPI_INT,
		window);
	MPI_Win_fence(0, window);
	CHECK(words[count - 1] == (world_rank + world_size - 1) % world_size);
	MPI_Win_free(&window);
}

static _Thread_local size_t discarded;

/* The hosts' registration caches learn by this hook, among others, that pages are going. */
int madvise(void *addr, size_t len, int advice)
{
	discarded += advice == MADV_REMOVE ? len : 0;
	return (int)syscall(SYS_madvise, addr, len, advice);
}

void test_memory(void)
{
	int count = MIB / sizeof(int), *words = allocate(MIB, MPI_INFO_NULL, TAKEN);
	MPI_Info info;

	for (int i = 0; i < count; i++)
		words[i] = i;
	expect(ALLREDUCE, TAKEN);
	MPI_Allreduce(MPI_IN_PLACE, words, count, MPI_INT, MPI_SUM, WORLD);
	for (int i = 0; i < count; i++)
		CHECK(words[i] == i * world_size);
	if (world_size > 1)
		check_window(words, count);
	MPI_Info_create(&info);
	CHECK(MPI_Free_mem(allocate(1, info, TAKEN)) == MPI_SUCCESS);
	MPI_Info_set(info, "mpi_minimum_memory_alignment", "65536");
	CHECK(MPI_Free_mem(allocate(1, info, ARGUMENTS)) == MPI_SUCCESS);
	MPI_Info_free(&info);
	CHECK(MPI_Free_mem(allocate(0, MPI_INFO_NULL, ARGUMENTS)) == MPI_SUCCESS);
	CHECK(MPI_Free_mem(words) == MPI_SUCCESS);
}

void test_discard(void)
{
	void *block = allocate(MIB, MPI_INFO_NULL, TAKEN);

	discarded = 0;
	OK(MPI_Free_mem(block));
	CHECK(discarded >= MIB);
}

static int handled;

static void handle(MPI_Comm *comm, int *code, ...)
{
	CHECK(!handled);
	handled = *code;
}

/* The handler has run once, with an error of the class that the call returned. */
static void check_error(enum call call, enum fate fate, int wanted, int code)
{
	int class;

	note("call %d, wanting class %d", call, wanted);
	expect(call, fate);
	MPI_Error_class(code, &class);
	MPI_Error_class(handled, &handled);
	CHECK(class == wanted && handled == wanted);
	handled = 0;
}

void test_errors(void)
{
	int words[16] = { 0 }, code;
	MPI_Errhandler handler;
	MPI_Datatype uncommitted;
	MPI_Comm comm;

	MPI_Comm_dup(WORLD, &comm);
	MPI_Comm_create_errhandler(handle, &handler);
	MPI_Comm_set_errhandler(comm, handler);
	MPI_Type_contiguous(2, MPI_INT, &uncommitted);
	check_sum(comm, TAKEN);
	/* One rank's mistakes do not put it out of step. */
	if (!world_rank) {
		check_error(BCAST, ARGUMENTS, MPI_ERR_COUNT,
			    MPI_Bcast(words, -1, MPI_INT, 0, comm));
		check_error(BCAST, ARGUMENTS, MPI_ERR_ROOT, MPI_Bcast(words, 1, MPI_INT, 99, comm));
		check_error(BCAST, ARGUMENTS, MPI_ERR_TYPE,
			    MPI_Bcast(words, 1, uncommitted, 0, comm));
		check_error(BCAST, ARGUMENTS, MPI_ERR_TYPE,
			    MPI_Bcast(words, 1, MPI_DATATYPE_NULL, 0, comm));
		check_error(BCAST, TAKEN, MPI_ERR_ARG, MPI_Bcast(NULL, 1, MPI_INT, 0, comm));
		check_error(ALLREDUCE, OPERATOR, MPI_ERR_OP,
			    MPI_Allreduce(words, words + 8, 1, MPI_FLOAT, MPI_BXOR, comm));
		check_error(ALLGATHER, TAKEN, MPI_ERR_TRUNCATE,
			    MPI_Allgather(words, 2, MPI_INT, words + 8, 1, MPI_INT, comm));
	}
	check_sum(comm, TAKEN);
	/* Calls that do not match fail in Shunt. */
	if (world_size > 1) {
		code = MPI_Allreduce(words, words + 8, world_rank ? 1 : 2, MPI_INT, MPI_SUM, comm);
		check_error(ALLREDUCE, TAKEN, MPI_ERR_ARG, code);
	}
	MPI_Type_free(&uncommitted);
	MPI_Errhandler_free(&handler);
	MPI_Comm_free(&comm);
	check_sum(WORLD, TAKEN);
}

void test_fatal(void)
{
	int words[4] = { 0 };

	MPI_Allreduce(words, words + 2, world_rank ? 1 : 2, MPI_INT, MPI_SUM, WORLD);
	CHECK(false);
}

/*
 * A page that the kernel cannot read stands in for a GPU's. The host copes, as one
 * that knows GPUs would, because its first touch brings the page back.
 */
static int *gpu_page;

static void bring_back(int number)
{
	/* NOLINTNEXTLINE(bugprone-signal-handler,cert-sig30-c): it is a bare system call. */
	mprotect(gpu_page, 1, PROT_READ | PROT_WRITE);
}

/* It needs a library called libcuda.so.1 in rank 0, and no other. */
void test_gpu(void)
{
	void (*previous)(int) = signal(SIGSEGV, bring_back);
	int ones[8] = { 1, 1, 1, 1, 1, 1, 1, 1 }, sum;

	gpu_page = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	CHECK(gpu_page != MAP_FAILED);
	for (int owner = 0; owner < world_size; owner++) {
		*gpu_page = 1;
		mprotect(gpu_page, 1, PROT_NONE);
		/* A buffer that the call ignores has no say. */
		expect(REDUCE, TAKEN);
		MPI_Reduce(ones, world_rank == owner ? &sum : gpu_page, 1, MPI_INT, MPI_SUM, owner,
			   WORLD);
		expect(ALLREDUCE, GPU);
		MPI_Allreduce(world_rank == owner ? gpu_page : ones, &sum, 1, MPI_INT, MPI_SUM,
			      WORLD);
		CHECK(sum == world_size);
		mprotect(gpu_page, 1, PROT_NONE);
		expect(BCAST, GPU);
		MPI_Bcast(world_rank == owner ? gpu_page : ones, 1, MPI_INT, 0, WORLD);
		CHECK(*gpu_page == 1);
		check_sum(WORLD, TAKEN);
	}
	munmap(gpu_page, 1);
	signal(SIGSEGV, previous);
}

static int *late, *never_freed;

/* MPI_COMM_SELF's attributes go first, while all of MPI still works. */
static int at_finalize(MPI_Comm comm, int key, void *value, void *arg)
{
	int sum = 0;

	MPI_Allreduce(late, &sum, 1, MPI_INT, MPI_SUM, WORLD);
	CHECK(sum == world_size);
	return MPI_Barrier(MPI_COMM_SELF);
}

/* MPI_COMM_WORLD's go after Shunt has stopped. */
static int after_shunt(MPI_Comm comm, int key, void *value, void *arg)
{
	CHECK(*late == 1 && MPI_Free_mem(late) == MPI_SUCCESS);
	return MPI_SUCCESS;
}

static void after_mpi(void)
{
	CHECK(!never_freed || *never_freed == 2);
}

void test_ending(void)
{
	int key;

	late = allocate(sizeof(int), MPI_INFO_NULL, TAKEN);
	*late = 1;
	if (!world_rank) {
		never_freed = allocate(sizeof(int), MPI_INFO_NULL, TAKEN);
		*never_freed = 2;
	}
	expect(ALLREDUCE, TAKEN);
	expect(BARRIER, TAKEN);
	MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, at_finalize, &key, NULL);
	MPI_Comm_set_attr(MPI_COMM_SELF, key, NULL);
	MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, after_shunt, &key, NULL);
	MPI_Comm_set_attr(WORLD, key, NULL);
	atexit(after_mpi);
}
