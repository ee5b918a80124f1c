# SPDX-License-Identifier: MIT
# shellcheck shell=bash disable=SC2034 # The callers read the variables.
# What the parts of the test hosts' network are called.
source "$(dirname "${BASH_SOURCE[0]}")/../../scripts/common.sh"

readonly RATE_MAX=100000

# name_link HOST RAIL sets `host`, its `device`, and the `port` and `switch` that this is joined to.
name_link() {
	host=host$1 device=eth$2 port=port$1 switch=switch
	(($2 == 0)) || port+=.$2 switch+=$2
}

# shape MBITS limits both directions of the link that was last named.
shape() {
	local bucket=(root tbf rate "$1mbit" burst 20k latency 200ms)

	tc -netns "$host" qdisc replace dev "$device" "${bucket[@]}"
	tc -netns switches qdisc replace dev "$port" "${bucket[@]}"
}
