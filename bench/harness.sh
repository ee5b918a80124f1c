# SPDX-License-Identifier: MIT
# shellcheck shell=bash disable=SC2034,SC2153,SC2154 # The calling script shares the variables.
# Runs contestants in interleaved rounds, keeps their raw results, and reports. A script sets
# PARTS (all), `parts` (the default) and OPERATIONS, defines run_round, and calls main, which sets `failed`.
here=$(realpath -- "$(dirname "${BASH_SOURCE[0]}")")
# shellcheck source=../scripts/common.sh
source "$here/../scripts/common.sh"
# shellcheck source=contestants.sh
source "$here/contestants.sh"

readonly TIME_LIMIT=120
suite=$(basename "$0")
build=$here/../build peers=${PEERS-} contestants=("${CONTESTANTS[@]}") operations=() cpus=()
rounds=3 worst=12 sizes='' memory=() cell_time='' pool=false all=false forget=false inside=false
failed=false
# Options for tests/net/hosts, if there are to be hosts; and their rails' Mbit/s, if those set the pace.
layout=() rates=()

show_help() {
	usage
	cat <<-EOF

		  --parts LIST        ${PARTS[*]}
		  --operations LIST   ${OPERATIONS[*]}
		  --sizes LIST        in place of each part's own, as for \`shunt bench\`
		  --memory KIND       alloc or malloc alone
		  --contestants LIST  ${CONTESTANTS[*]}
		  --rounds N          ($rounds)
		  --time TIME         for each cell, in place of each part's own
		  --cpus A,B          the two CPUs (the first two that are on different cores)
		  --peers DIRECTORY   holds the prefixes openmpi, mpich and impi (\$PEERS, else Debian's)
		  --build DIRECTORY   (build)
		  --pool              count earlier runs too; Shunt's only if they are of this build
		  --report            run nothing, and report on earlier runs
		  --forget            delete earlier runs first
		  --worst N           list the N worst cells ($worst)
		  --all               list every figure; implied by --operations and --sizes

		The status is 1 if a run failed, or a target was missed or could not be judged.
	EOF
}

among() {
	[[ " ${*:2} " == *" $1 "* ]]
}

# choose ARRAY LIST ALLOWED... fills the array that has the option's name.
choose() {
	local -n chosen=$1
	local list=${2,,} word

	list=${list//_/-}
	read -ra chosen <<<"${list//[,$'\r\n']/ }"
	[[ ${chosen[*]} != all ]] || chosen=("${@:3}")
	for word in "${chosen[@]-}"; do
		among "$word" "${@:3}" || die "--$1 takes a list out of '${*:3}', not '$word'"
	done
}

read_options() {
	parse_options "parts:,operations:,sizes:,memory:,contestants:,rounds:,time:,cpus:,peers:,\
build:,pool,report,forget,worst:,all,inside" "$@"
	set -- "${options[@]}"
	while [[ $1 != -- ]]; do
		case $1 in
		--parts) choose parts "$2" "${PARTS[@]}" && shift ;;
		--operations) choose operations "$2" "${OPERATIONS[@]}" && all=true && shift ;;
		--contestants) choose contestants "$2" "${CONTESTANTS[@]}" && shift ;;
		--memory) choose memory "$2" alloc malloc && shift ;;
		--sizes) sizes=$2 all=true && shift ;;
		--time) cell_time=$2 && shift ;;
		--rounds) rounds=$2 && shift ;;
		--worst) worst=$2 && shift ;;
		--cpus) IFS=', ' read -ra cpus <<<"$2" && shift ;;
		--peers) peers=$2 && shift ;;
		--build) build=$2 && shift ;;
		--report) rounds=0 pool=true ;;
		--pool) pool=true ;;
		--forget) forget=true ;;
		--all) all=true ;;
		--inside) inside=true ;;
		*) show_help && exit ;;
		esac
		shift
	done
	(($# == 1)) || die "'$2' is not an option; --help lists them"
	need_number --rounds "$rounds" 0 1000
	need_number --worst "$worst" 0 100000
	[[ -z $peers || -d $peers ]] || die "the peers' directory '$peers' does not exist"
	[[ -f $build/build.ninja ]] || die "nothing is built in '$build'; run make first"
	build=$(realpath -- "$build")
	((${#operations[@]})) || operations=("${OPERATIONS[@]}")
	((${#memory[@]} == 1)) || memory=()
}

# Confines this script, and so every contestant, to two CPUs.
take_cpus() {
	local cpu core last=

	if ((${#cpus[@]} == 0)); then
		while IFS=, read -r cpu core && ((${#cpus[@]} < 2)); do
			if [[ $core != "$last" ]] && taskset --cpu-list "$cpu" true 2>/dev/null; then
				cpus+=("$cpu") last=$core
			fi
		done < <(lscpu --parse=CPU,CORE | grep -v '^#')
	fi
	((${#cpus[@]} == 2)) || die "two cores are needed; name them with --cpus A,B"
	need_number --cpus "${cpus[0]}" 0 1023
	need_number --cpus "${cpus[1]}" $((cpus[0] + 1)) 1023
	taskset --pid --cpu-list "${cpus[0]},${cpus[1]}" $$ >/dev/null
}

# Bytes that have crossed loopback, or between hosts the switches.
wire_bytes() {
	local device=lo

	! among "$1" hosts rails || device='port[0-9.]+'
	awk -v device="^$device:" '$1 ~ device { sum += $2 } END { printf "%.0f", sum }' /proc/net/dev
}

# record PART CONTESTANT [JQ_OPTION]... FILTER adds the JSON on its input to the raw results.
record() {
	jq --compact-output --exit-status --arg part "$1" --arg contestant "$2" \
		--arg run "$run" --arg build "$build_sum" "${@:3:$# - 3}" \
		"${*: -1}"' + {$part, $contestant, $run, $build}' >>"$results"
}

# run_one PART WIRE RANKS CONTESTANT BENCH_ARGUMENT...
run_one() {
	local before output log=$build/bench/$suite-$1-$4.log

	if ! enter "$4" "$2" "$3"; then
		record "$1" "$4" --null-input '{absent: true}'
		return
	fi
	[[ $memories == malloc ]] || memories=${memory[0]:-$memories}
	before=$(wire_bytes "$2")
	# shellcheck disable=SC2016 # They are jq's variables.
	if ! output=$(env "${settings[@]}" timeout --kill-after=2 "$TIME_LIMIT" "${launch[@]}" \
		"${program[@]}" --json --memory "$memories" "${@:5}" 2>"$log" </dev/null) ||
		! grep '^{' <<<"$output" | record "$1" "$4" -L "$here" --arg wire "$2" \
			--argjson bytes $(($(wire_bytes "$2") - before)) \
			--argjson cpus "[${cpus[0]},${cpus[1]}]" \
			--arg rates "${rates[*]}" \
			'include "check"; shaped($rates) | checked($contestant; $wire; $bytes; $cpus)' 2>>"$log"; then
		echo "$output" >>"$log"
		say "$4 failed in part $1; $log begins:"
		head -n 5 "$log" >&2
		failed=true
	fi
}

# heat PART WIRE RANKS CONTESTANTS OPERATIONS BENCH_ARGUMENT... runs, one after another, those of
# the contestants that were chosen, on those of the operations that were. Each round reverses
# the order.
heat() {
	local name wanted=() order=()

	among "$1" "${parts[@]}" || return 0
	for name in $5; do
		! among "$name" "${operations[@]}" || wanted+=("$name")
	done
	for name in $4; do
		among "$name" "${contestants[@]}" || continue
		if ((round % 2)); then order+=("$name"); else order=("$name" "${order[@]}"); fi
	done
	((${#wanted[@]})) || return 0
	for name in "${order[@]}"; do
		run_one "$1" "$2" "$3" "$name" "${wanted[@]}" "${@:6}" ${cell_time:+--time "$cell_time"}
	done
}

# Peers listen on every interface, so they only ever run in a network of their own.
restart_in_private() {
	local network=("$here/../tests/net/private") refusal

	ninja -C "$build" --quiet | sed '/^ninja: \(Entering\|no work\)/d' >&2
	# The floor refuses bad sizes and times as every contestant would, and else stops at "put".
	refusal=$("$build/bench/floor-shm" put ${sizes:+--sizes "$sizes"} \
		${cell_time:+--time "$cell_time"} 2>&1) || [[ $refusal == *put ]] || die "$refusal"
	! among hosts "${parts[@]}" || layout=(--hosts "$HOSTS")
	((${#layout[@]} == 0)) || network=("$here/../tests/net/hosts" "${layout[@]}" --)
	exec "${network[@]}" "$0" --inside "$@"
}

# Where the default is BBR, its pacing would set the time of long messages.
prepare_network() {
	local unpaced='echo reno >/proc/sys/net/ipv4/tcp_congestion_control'

	[[ ! -d /sys/class/net/switch && $(ip -brief link | wc -l) != 1 ]] &&
		die "--inside is only for this script's own use"
	sh -c "$unpaced"
	if [[ -d /sys/class/net/switch ]]; then
		# Launchers reach the hosts from here.
		ip address add 10.0.1.254/24 dev switch
		ip -all netns exec sh -c "$unpaced" >/dev/null
	fi
}

report() {
	jq --slurp --raw-output --unbuffered -L "$here" --arg suite "$suite" --arg run "$run" \
		--arg build "$build_sum" --argjson pool "$pool" --argjson all "$all" \
		--argjson worst "$worst" --arg parts "${parts[*]}" --arg operations "${operations[*]}" \
		--from-file "$here/report.jq" "$results"
}

main() {
	read_options "$@"
	need_programs jq
	if ((rounds)); then
		$inside || restart_in_private "$@"
		prepare_network
		take_cpus
	fi
	results=$build/bench/$suite.jsonl run=$EPOCHREALTIME
	build_sum=$(cat "$build"/libshunt*.so "$build/tools/shunt" | cksum)
	! $forget || rm -f "$results"
	touch "$results"
	for ((round = 1; round <= rounds; round++)); do
		say "round $round of $rounds"
		run_round
	done
	report || failed=true
}
