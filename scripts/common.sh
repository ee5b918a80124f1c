# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# What the set-up scripts and the test rigs share.
set -euo pipefail

# Debian keeps ip, modprobe and depmod off the PATH of ordinary users.
PATH=$PATH:/usr/sbin:/sbin

say() {
	printf '%s: %s\n' "$0" "$*" >&2
}

# Ends with the status by which env and timeout tell their own failure from their command's.
die() {
	say "$@"
	exit 125
}

# Prints the comment that opens the calling script.
usage() {
	sed -n '3,/^[^#]/s/^# \?//p' "$0"
}

# shellcheck disable=SC2034 # The callers of parse_options read it.
options=()

# parse_options LONG_OPTIONS ARGUMENT... fills `options` with the options, "--" and the command.
parse_options() {
	local quoted

	quoted=$(getopt --name "$0" --options +h --longoptions "help,$1" -- "${@:2}") ||
		die "--help lists the options"
	eval "options=($quoted)"
}

# need_number OPTION VALUE LOWEST HIGHEST
need_number() {
	if ! [[ $2 =~ ^(0|[1-9][0-9]{0,8})$ ]] || (($2 < $3 || $2 > $4)); then
		die "$1 takes a whole number from $3 to $4, not '$2'"
	fi
}

need_programs() {
	local program

	for program; do
		command -v "$program" >/dev/null ||
			die "$program is missing; 'scripts/packages test' installs what tests need"
	done
}

on_debian() {
	grep -qsx ID=debian /etc/os-release
}
