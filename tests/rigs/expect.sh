# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# What the tests of the rigs share: a scratch directory with an awkward name, and one assertion.
source "$(dirname "${BASH_SOURCE[0]}")/../../scripts/common.sh"

scratch=$(mktemp --directory --tmpdir "shunt's rig, test.XXXXXX")
trap 'rm -rf "$scratch"' EXIT

# expect STATUS PATTERN COMMAND... matches all that COMMAND prints against a shell pattern.
expect() {
	local output status=0

	output=$("${@:3}" 2>&1) || status=$?
	# shellcheck disable=SC2053 # It is meant as a pattern.
	[[ $status == "$1" && $output == $2 ]] && return
	printf '%s\n' "$output" >&2
	((status == 77)) && exit 77
	say "'${*:3}' ended with status $status and the output above; expected $1 and '$2'"
	exit 1
}
