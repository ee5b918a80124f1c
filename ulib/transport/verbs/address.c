// SPDX-License-Identifier: MIT
/* What two ports' addresses say about the way between them. */
#include <string.h>

#include "transport/ip/ip.h"
#include "verbs.h"

enum gid_class shunt_verbs_classify(const uint8_t gid[16], unsigned int type)
{
	struct in6_addr ip;

	if (type != IBV_GID_TYPE_ROCE_V2)
		return type == IBV_GID_TYPE_IB ? GID_INFINIBAND : GID_ROCE_V1;
	memcpy(&ip, gid, sizeof(ip));
	if (IN6_IS_ADDR_V4MAPPED(&ip))
		return gid[12] == 169 && gid[13] == 254 ? GID_IPV4_LINK : GID_IPV4;
	return IN6_IS_ADDR_LINKLOCAL(&ip) ? GID_IPV6_LINK : GID_IPV6;
}

static bool share_partition(const struct verbs_address *one, const struct verbs_address *other)
{
	return !((one->pkey ^ other->pkey) & ~FULL_MEMBER) &&
	       (one->pkey | other->pkey) & FULL_MEMBER;
}

static int reach_over_ip(const struct verbs_address *ours, const struct verbs_address *theirs)
{
	struct ip_card own = { .host = 0, .count = 1, .prefixes = { ours->prefix } };
	struct ip_card their = { .host = 1, .count = 1, .prefixes = { theirs->prefix } };

	memcpy(own.ips, ours->gid, sizeof(ours->gid));
	memcpy(their.ips, theirs->gid, sizeof(theirs->gid));
	return shunt_ip_reach(&own, &their);
}

/*
 * A port that two ranks share is never SHUNT_REACH_LOCAL: their traffic crosses
 * its adapter's bus, so a second port adds as much as it does between hosts.
 */
int shunt_verbs_reaches(struct shunt_rail *base, const void *address, size_t len)
{
	const struct verbs_address *ours = &verbs_rail(base)->port.address;
	struct verbs_address theirs;

	if (len != sizeof(theirs))
		return SHUNT_REACH_NONE;
	memcpy(&theirs, address, len);
	if (class_of(ours) != class_of(&theirs) || !share_partition(ours, &theirs))
		return SHUNT_REACH_NONE;
	if (!memcmp(ours->gid, theirs.gid, sizeof(ours->gid)))
		return memcmp(ours->node, theirs.node, sizeof(ours->node)) ? SHUNT_REACH_TWIN
									   : SHUNT_REACH_DIRECT;
	switch (class_of(ours)) {
	case GID_INFINIBAND:
		/* A GID opens with its subnet's prefix, and LIDs mean nothing outside it. */
		return memcmp(ours->gid, theirs.gid, 8) ? SHUNT_REACH_NONE : SHUNT_REACH_DIRECT;
	case GID_IPV4:
	case GID_IPV6:
		return reach_over_ip(ours, &theirs);
	default:
		/* These stay on one Ethernet segment, and do not say which. */
		return SHUNT_REACH_ROUTED;
	}
}

struct ibv_ah_attr shunt_verbs_route(const struct verbs_rail *rail, const struct verbs_address *to)
{
	struct ibv_ah_attr route = {
		.grh.sgid_index = rail->port.gid_index,
		.grh.hop_limit = UINT8_MAX,
		.grh.traffic_class = (uint8_t)rail->host->settings->traffic_class,
		.dlid = to->lid,
		.sl = (uint8_t)rail->host->settings->service_level,
		.is_global = (rail->port.address.needs | to->needs) & NEEDS_ROUTE_HEADER,
		.port_num = rail->port.number,
	};

	memcpy(route.grh.dgid.raw, to->gid, sizeof(to->gid));
	return route;
}
