! SPDX-License-Identifier: MIT
! Every collective from Fortran. BINDING is 1 for mpif.h, 2 for `use mpi` and 3 for `use mpi_f08`,
! where ierror is left out. Like the C program, it prints the report that it expects.
#if BINDING == 3
#define HANDLE(kind) type(kind)
#define IERROR
#else
#define HANDLE(kind) integer
#define IERROR , ierror
#endif

program bindings
  use, intrinsic :: iso_c_binding
#if BINDING == 3
  use mpi_f08
#elif BINDING == 2
  use mpi
#endif
  implicit none
#if BINDING == 1
  include 'mpif.h'
#endif
  HANDLE(MPI_Comm) :: comm
  integer :: ierror, level, rank, ranks, i
  integer, allocatable :: every(:), ones(:), places(:)

#if BINDING == 2
  call MPI_Init_thread(MPI_THREAD_FUNNELED, level, ierror)
  call check(level >= MPI_THREAD_FUNNELED, 'the thread level')
#else
  call MPI_Init(ierror)
#endif
  call check(ierror == MPI_SUCCESS, 'MPI_Init')
  call MPI_Comm_dup(MPI_COMM_WORLD, comm IERROR)
  call MPI_Comm_rank(comm, rank IERROR)
  call MPI_Comm_size(comm, ranks IERROR)
  every = [(i, i = 1, ranks)]
  ones = [(1, i = 1, ranks)]
  places = ranks - every
  call moves()
  call reductions()
  call memory()
  call errors()
  call MPI_Comm_free(comm IERROR)
  call expect('Barrier', 1, 0, '')
  call expect('Bcast', 2, 1, 'arguments')
  call expect('Gather', 1, 0, '')
  call expect('Gatherv', 1, 0, '')
  call expect('Scatter', 1, 0, '')
  call expect('Scatterv', 1, 0, '')
  call expect('Allgather', 1, 0, '')
  call expect('Allgatherv', 1, 0, '')
  call expect('Alltoall', 1, 0, '')
  call expect('Alltoallv', 1, 0, '')
  call expect('Reduce', 1, 0, '')
  call expect('Allreduce', 4, 1, 'type or operator')
  call expect('Reduce_scatter_block', 1, 0, '')
  call expect('Reduce_scatter', 1, 0, '')
  call expect('Scan', 1, 0, '')
  call expect('Exscan', 1, 0, '')
  call expect('Alloc_mem', 1, 0, '')
  call MPI_Finalize(ierror)
  deallocate(every, ones, places)

contains

  subroutine check(right, what)
    logical, intent(in) :: right
    character(*), intent(in) :: what

    if (.not. right) error stop what
  end subroutine

  subroutine expect(name, taken, left, why)
    character(*), intent(in) :: name, why
    integer, intent(in) :: taken, left

    if (rank /= 0) return
    if (left == 0) print '(3a, i0, a)', 'expect: MPI_', name, ' taken ', taken * ranks, ', left 0'
    if (left > 0) print '(3a, i0, a, i0, 3a, i0, a)', 'expect: MPI_', name, ' taken ', &
      taken * ranks, ', left ', left * ranks, ' (', why, ' ', left * ranks, ')'
    flush(6)
  end subroutine

  subroutine moves()
    integer :: mine(1), row(ranks), other(ranks)
    integer, volatile :: grid(3, 4)
    integer(MPI_ADDRESS_KIND) :: address(1)
    HANDLE(MPI_Datatype) :: strided, absolute

    call MPI_Barrier(comm IERROR)
    call MPI_Type_vector(4, 1, 3, MPI_INTEGER, strided IERROR)
    call MPI_Type_commit(strided IERROR)
    grid = rank
    call MPI_Bcast(grid, 1, strided, ranks - 1, comm IERROR)
    call check(all(grid(1, :) == ranks - 1) .and. all(grid(2:, :) == rank), 'a derived type')
    call MPI_Get_address(grid(2, 1), address(1) IERROR)
    call MPI_Type_create_struct(1, [1], address, [strided], absolute IERROR)
    call MPI_Type_commit(absolute IERROR)
    call MPI_Bcast(MPI_BOTTOM, 1, absolute, 0, comm IERROR)
    call check(all(grid(2, :) == 0) .and. all(grid(3, :) == rank), 'MPI_BOTTOM')
    call MPI_Type_free(absolute IERROR)
    call MPI_Type_free(strided IERROR)

    mine = rank + 1
    call MPI_Gather(mine, 1, MPI_INTEGER, row, 1, MPI_INTEGER, 0, comm IERROR)
    call check(rank /= 0 .or. all(row == every), 'MPI_Gather')
    call MPI_Gatherv(mine, 1, MPI_INTEGER, row, ones, places, MPI_INTEGER, 0, comm IERROR)
    call check(rank /= 0 .or. all(row == places + 1), 'MPI_Gatherv')
    row = 10 * every
    if (rank == 0) then
      call MPI_Scatter(row, 1, MPI_INTEGER, MPI_IN_PLACE, 1, MPI_INTEGER, 0, comm IERROR)
    else
      call MPI_Scatter(row, 1, MPI_INTEGER, mine, 1, MPI_INTEGER, 0, comm IERROR)
    end if
    call check(rank == 0 .or. mine(1) == 10 * (rank + 1), 'MPI_Scatter')
    call MPI_Scatterv(row, ones, places, MPI_INTEGER, mine, 1, MPI_INTEGER, 0, comm IERROR)
    call check(mine(1) == 10 * (ranks - rank), 'MPI_Scatterv')
    row(rank + 1) = rank + 1
    call MPI_Allgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, row, 1, MPI_INTEGER, comm IERROR)
    call check(all(row == every), 'MPI_Allgather')
    call MPI_Allgatherv(mine, 1, MPI_INTEGER, row, ones, places, MPI_INTEGER, comm IERROR)
    call check(all(row == 10 * every), 'MPI_Allgatherv')
    row = 100 * rank + every
    call MPI_Alltoall(MPI_IN_PLACE, 1, MPI_INTEGER, row, 1, MPI_INTEGER, comm IERROR)
    call check(all(row == 100 * (every - 1) + rank + 1), 'MPI_Alltoall')
    call MPI_Alltoallv(row, ones, every - 1, MPI_INTEGER, other, ones, places, MPI_INTEGER, &
      comm IERROR)
    call check(all(other == 100 * rank + places + 1), 'MPI_Alltoallv')
  end subroutine

  subroutine reductions()
    integer :: mine(1), row(ranks)
    complex(8) :: numbers(2)
    double precision :: pairs(2, 2)
    logical :: truths(2)
    HANDLE(MPI_Op) :: op
#if BINDING == 3
    procedure(MPI_User_function) :: keep_left
#else
    external :: keep_left
#endif

    call MPI_Reduce([rank + 1], mine, 1, MPI_INTEGER, MPI_MAX, 0, comm IERROR)
    call check(rank /= 0 .or. mine(1) == ranks, 'MPI_Reduce')
    numbers = [(1, 2), (0, 1)]
    call MPI_Allreduce(MPI_IN_PLACE, numbers, 1, MPI_DOUBLE_COMPLEX, MPI_SUM, comm IERROR)
    call MPI_Allreduce(MPI_IN_PLACE, numbers(2:), 1, MPI_DOUBLE_COMPLEX, MPI_PROD, comm IERROR)
    call check(all(numbers == [ranks * (1d0, 2d0), (0d0, 1d0)**ranks]), 'complex numbers')
    pairs = reshape([-rank, rank, 5, rank], [2, 2])
    call MPI_Allreduce(MPI_IN_PLACE, pairs, 2, MPI_2DOUBLE_PRECISION, MPI_MINLOC, comm IERROR)
    call check(all(pairs == reshape([1 - ranks, ranks - 1, 5, 0], [2, 2])), 'MPI_MINLOC')
    truths = [rank == 0, .true.]
    call MPI_Allreduce(MPI_IN_PLACE, truths, 2, MPI_LOGICAL, MPI_LAND, comm IERROR)
    call check((truths(1) .eqv. ranks == 1) .and. truths(2), 'MPI_LAND')
    call MPI_Op_create(keep_left, .false., op IERROR)
    mine = rank + 7
    call MPI_Allreduce(MPI_IN_PLACE, mine, 1, MPI_INTEGER, op, comm IERROR)
    call check(mine(1) == 7, 'an operator of our own')
    call MPI_Op_free(op IERROR)
    call MPI_Reduce_scatter_block(every, mine, 1, MPI_INTEGER, MPI_SUM, comm IERROR)
    call check(mine(1) == ranks * (rank + 1), 'MPI_Reduce_scatter_block')
    row = every
    call MPI_Reduce_scatter(MPI_IN_PLACE, row, ones, MPI_INTEGER, MPI_SUM, comm IERROR)
    call check(row(1) == ranks * (rank + 1), 'MPI_Reduce_scatter')
    call MPI_Scan(ones, mine, 1, MPI_INTEGER, MPI_SUM, comm IERROR)
    call check(mine(1) == rank + 1, 'MPI_Scan')
    call MPI_Exscan(ones, mine, 1, MPI_INTEGER, MPI_SUM, comm IERROR)
    call check(rank == 0 .or. mine(1) == rank, 'MPI_Exscan')
  end subroutine

  subroutine memory()
    type(c_ptr) :: block
    integer, pointer, contiguous :: words(:)

    call MPI_Alloc_mem(400_MPI_ADDRESS_KIND, MPI_INFO_NULL, block IERROR)
    call c_f_pointer(block, words, [100])
    words = 1
    call MPI_Free_mem(words, ierror)
    call check(ierror == MPI_SUCCESS, 'MPI_Free_mem')
  end subroutine

  subroutine errors()
    integer :: class

    call MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN IERROR)
    call MPI_Bcast(ones, 1, MPI_INTEGER, ranks, comm, level)
    call MPI_Error_class(level, class IERROR)
    call check(class == MPI_ERR_ROOT, 'ierror')
  end subroutine
end program

#if BINDING == 3
subroutine keep_left(left, right, count, datatype)
  use, intrinsic :: iso_c_binding
  use mpi_f08, only: MPI_Datatype
  type(c_ptr), value :: left, right
  integer :: count
  type(MPI_Datatype) :: datatype
  integer, pointer :: from(:), to(:)

  call c_f_pointer(left, from, [count])
  call c_f_pointer(right, to, [count])
  to = from
end subroutine
#else
subroutine keep_left(left, right, count, datatype)
  integer :: count, datatype, left(count), right(count)

  right = left
end subroutine
#endif
