# SPDX-License-Identifier: MIT
# shellcheck shell=bash disable=SC2034,SC2154 # harness.sh shares the variables.
# Where each contestant is, and how it is started at its best on each wire: shm, crowded (shm with
# more ranks than cores), tcp (loopback alone), hosts (shm within a test host, tcp between them) and
# rails (a test host for each rank, with four devices).
#
# Each enter_* function takes the wire and the number of ranks. It adds to `settings` and sets
# `launch` and `program`, or fails if the contestant is not installed.

readonly CONTESTANTS=(shunt shunt-openmpi shunt-mpich floor ucx ucx-cma openmpi openmpi-ucx ucc
	mpich mpich-ofi impi shunt-one-rail openmpi-tuned openmpi-ucx-tuned)
HOSTS=4

# prefix_of NAME VARIABLE prints a peer's prefix, or nothing for Debian's own.
prefix_of() {
	if [[ -n ${!2-} ]]; then
		realpath -ms -- "${!2}"
	elif [[ -n $peers && -d $peers/$1 ]]; then
		realpath -ms -- "$peers/$1"
	fi
}

host_list() {
	local used=$(($1 < HOSTS ? $1 : HOSTS))

	seq --separator=, --format="host%g:$(($1 / used))" 0 $((used - 1))
}

enter_shunt() {
	local -A transports=([shm]=shm [crowded]=shm [tcp]=tcp [hosts]='shm,tcp' [rails]=tcp)

	settings+=("SHUNT_TRANSPORTS=${transports[$1]}")
	launch=("$build/tools/shunt" run -n "$2")
	! among "$1" hosts rails || launch+=("$here/../tests/net/enter")
	program=("$build/tools/shunt" bench)
}

enter_shunt-one-rail() {
	enter_shunt "$@"
	settings+=(SHUNT_RAILS=eth0)
}

enter_floor() {
	[[ $1 != rails ]] || enter_shunt "$@"
	settings+=("FLOOR_RATES=${rates[*]}")
	program=("$build/bench/floor-$1")
}

# With its default segments, UCX takes four times as long for a long message over TCP.
configure_ucx() {
	local -A transports=([shm]=posix [crowded]=posix [tcp]=tcp [hosts]='sysv,tcp' [rails]=tcp)

	settings+=("UCX_TLS=self,${transports[$1]}")
	[[ $1 == rails ]] || settings+=(UCX_TCP_{TX,RX}_SEG_SIZE"=256k")
}

enter_ucx() {
	local prefix

	prefix=$(prefix_of openmpi UCX_ROOT)
	configure_ucx "$1"
	settings+=(${prefix:+"LD_LIBRARY_PATH=$prefix/lib"})
	program=("$build/bench/ucx")
}

# Whether process_vm_readv beats copies through shared memory depends on the machine.
enter_ucx-cma() {
	enter_ucx "$@"
	settings+=('UCX_TLS=posix,cma')
}

enter_openmpi() {
	local prefix mpirun=mpirun.openmpi

	prefix=$(prefix_of openmpi OPENMPI_ROOT)
	[[ -z $prefix ]] || mpirun=$prefix/bin/mpirun
	settings+=(OMPI_MCA_pml=ob1 "OMPI_MCA_mpi_yield_when_idle=$(($2 > 2))"
		${prefix:+"LD_LIBRARY_PATH=$prefix/lib"})
	launch=("$mpirun" --allow-run-as-root --oversubscribe --bind-to none -n "$2")
	case $1 in
	tcp) settings+=('OMPI_MCA_btl=self,tcp' OMPI_MCA_btl_tcp_if_include=lo) ;;
	hosts | rails)
		settings+=('OMPI_MCA_btl=^ofi,openib,uct' "OMPI_MCA_plm_rsh_agent=$here/remote-shell"
			"PRTE_MCA_plm_ssh_agent=$here/remote-shell")
		launch+=(--host "$(host_list "$2")")
		;;
	*) settings+=('OMPI_MCA_btl=^ofi,openib,uct,tcp') ;;
	esac
	launch+=("$here/place" "${cpus[@]}")
	program=("$build/bench/openmpi")
}

enter_openmpi-ucx() {
	enter_openmpi "$@"
	configure_ucx "$1"
	settings+=(OMPI_MCA_pml=ucx OMPI_MCA_opal_common_ucx_{tls,devices}"=any")
}

# Open MPI stripes only what is past its eager limit, by the rates that it is told.
enter_openmpi-tuned() {
	local rail

	enter_openmpi "$@"
	settings+=(OMPI_MCA_btl_tcp_eager_limit=1024 OMPI_MCA_btl_tcp_rndv_eager_limit=1024)
	for rail in "${!rates[@]}"; do
		settings+=("OMPI_MCA_btl_tcp_bandwidth_eth$rail=${rates[rail]}")
	done
}

# By default UCX stripes long messages over two rails, and short ones over none.
enter_openmpi-ucx-tuned() {
	enter_openmpi-ucx "$@"
	settings+=(UCX_MAX_{RNDV,EAGER,RMA}_RAILS"=4" UCX_MIN_RNDV_CHUNK_SIZE=4k UCX_RNDV_THRESH=2k)
}

enter_ucc() {
	enter_openmpi-ucx "$@"
	settings+=(OMPI_MCA_coll_ucc_enable=1 OMPI_MCA_coll_ucc_priority=100)
	[[ -e $(prefix_of openmpi OPENMPI_ROOT)/lib/libucc.so.1 ]]
}

# enter_hydra PREFIX WIRE RANKS, for MPICH and Intel MPI. The program asks for the library by
# Debian's name, which a link supplies.
enter_hydra() {
	local links=$build/bench/links

	launch=(mpiexec.mpich)
	if [[ -n $1 ]]; then
		mkdir -p "$links"
		ln -sf "$1/lib/libmpi.so.12" "$links/libmpich.so.12"
		settings+=("LD_LIBRARY_PATH=$links:$1/lib")
		launch=("$1/bin/mpiexec")
	fi
	launch+=(-n "$3" "$here/place" "${cpus[@]}")
	[[ $2 != hosts ]] || launch=("${launch[0]}" -hosts "$(host_list "$3")" -launcher ssh
		-launcher-exec "$here/remote-shell" -iface switch "${launch[@]:1}")
	program=("$build/bench/mpich")
}

enter_mpich() {
	enter_hydra "$(prefix_of mpich MPICH_ROOT)" "$@"
	configure_ucx "$1"
	[[ $1 != tcp ]] || settings+=(MPIR_CVAR_NOLOCAL=1)
	(($2 == 2)) || settings+=(MPIR_CVAR_CH4_PROGRESS_THROTTLE=1
		MPIR_CVAR_CH4_PROGRESS_THROTTLE_NO_PROGRESS_COUNT=1
		MPIR_CVAR_POLLS_BEFORE_YIELD=1 MPIR_CVAR_POSIX_POLL_FREQUENCY=1)
}

enter_mpich-ofi() {
	enter_mpich "$@"
	settings+=(MPIR_CVAR_CH4_NETMOD=ofi FI_PROVIDER=tcp)
	[[ -e $(prefix_of mpich MPICH_ROOT)/lib/libfabric.so.1 ]]
}

enter_impi() {
	local -A fabrics=([shm]=shm [crowded]=shm [tcp]=ofi [hosts]=shm:ofi)
	local prefix

	prefix=$(prefix_of impi I_MPI_ROOT)
	[[ -n $prefix ]] || return
	enter_hydra "$prefix" "$@"
	settings+=("I_MPI_ROOT=$prefix" "I_MPI_FABRICS=${fabrics[$1]}" I_MPI_SHM_HEAP=1
		FI_PROVIDER=tcp "FI_PROVIDER_PATH=$prefix/lib:$prefix/opt/mpi/libfabric/lib/prov")
	(($2 == 2)) || settings+=(I_MPI_THREAD_YIELD=2 I_MPI_SPIN_COUNT=1)
}

# preload MPI WIRE RANKS
preload() {
	local library=$build/libshunt-mpi-$1.so

	"enter_$1" "${@:2}"
	settings+=(SHUNT_TRANSPORTS=shm)
	launch+=(env "LD_PRELOAD=$library")
	[[ -e $library ]]
}

enter_shunt-openmpi() {
	preload openmpi "$@"
}

enter_shunt-mpich() {
	preload mpich "$@"
}

# enter CONTESTANT WIRE RANKS also sets `memories`.
enter() {
	settings=() launch=() memories=malloc
	# For the others, the library's allocator is malloc under another name.
	[[ $1 != shunt* && $1 != impi ]] || memories=alloc,malloc
	# Or glibc would map and unmap an MPI's scratch buffers in every call.
	[[ $1 == shunt* ]] || settings+=(MALLOC_MMAP_MAX_=0 MALLOC_TRIM_THRESHOLD_=$((1 << 30)))
	"enter_$1" "${@:2}" && [[ -x ${program[0]} ]] && command -v "${launch[0]-env}" >/dev/null
}
