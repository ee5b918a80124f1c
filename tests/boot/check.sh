# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# What the tests of the command and of the launchers share.
set -uo pipefail
export LC_ALL=C

failures=0
output=
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

fail() {
	printf 'FAILED at line %s: %s\n' "${BASH_LINENO[-2]}" "$*" >&2
	failures=$((failures + 1))
}

# expect STATUS PATTERN COMMAND...: the shell pattern must match all that the command prints.
expect() {
	local status=0

	output=$(timeout --kill-after 5 30 "${@:3}" 2>&1) || status=$?
	# shellcheck disable=SC2053
	[[ $status == $1 && $output == $2 ]] ||
		fail "${*:3}"$'\n'"wanted status $1 and: $2"$'\n'"got status $status and: $output"
}

# eventually COMMAND...
eventually() {
	local try

	for ((try = 0; try < 500; try++)); do
		"$@" && return
		sleep 0.02
	done
	fail "never true: $*"
}

finish() {
	exit $((failures > 0))
}
