# SPDX-License-Identifier: MIT
# shellcheck shell=bash disable=SC2034 # The callers read the variables.
# What the parts of the test hosts' network are called, and how a link is made.
source "$(dirname "${BASH_SOURCE[0]}")/../../scripts/common.sh"

readonly RATE_MAX=100000

# name_link HOST RAIL sets `host`, its `device`, and the `port` and `switch` that this is joined to.
name_link() {
	host=host$1 device=eth$2 port=port$1 switch=switch
	(($2 == 0)) || port+=.$2 switch+=$2
}

# plug_in HOST RAIL MTU names a link, and makes it. The kernel reports a veth's carrier at once only
# if its two ends have different indices. Otherwise the event waits for a timer of one second that
# the whole machine shares.
plug_in() {
	name_link "$1" "$2"
	ip -netns "$host" -batch - <<-END
		link add $device index $((100 + $2)) mtu $3 type veth \
			peer name $port index $((1000 + 16 * $1 + $2)) mtu $3 netns switches
		address add 10.0.$(($2 + 1)).$(($1 + 1))/24 dev $device
		link set $device up
	END
	ip -netns switches link set "$port" master "$switch" up
}

# shape MBITS limits both directions of the link that was last named.
shape() {
	local bucket=(root tbf rate "$1mbit" burst 20k latency 200ms)

	tc -netns "$host" qdisc replace dev "$device" "${bucket[@]}"
	tc -netns switches qdisc replace dev "$port" "${bucket[@]}"
}
