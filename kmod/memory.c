// SPDX-License-Identifier: GPL-2.0 OR MIT
/* The sysfs directory memory/: ceilings for each user, and counts over all of them. */
#include "kmod/module.h"

#include <linux/sysfs.h>

struct number_file {
	struct device_attribute attribute;
	atomic64_t *value;
	enum shunt_syntax syntax;
};

static ssize_t show_number(struct device *device, struct device_attribute *attribute, char *page)
{
	struct number_file *file = container_of(attribute, struct number_file, attribute);

	return sysfs_emit(page, "%lld\n", atomic64_read(file->value));
}

static ssize_t store_ceiling(struct device *device, struct device_attribute *attribute,
			     const char *text, size_t length)
{
	struct number_file *file = container_of(attribute, struct number_file, attribute);
	char room[SHUNT_VALUE_ROOM];
	u64 value;
	int error;

	text = shunt_parse_write(room, text, length);
	error = text ? shunt_parse_number(text, file->syntax, 0, S64_MAX, &value) : -EINVAL;
	if (error) {
		pr_warn_ratelimited("memory/%s takes a whole number%s\n", attribute->attr.name,
				    file->syntax == SHUNT_SIZE ? " of bytes, such as 64 GiB" : "");
		return error;
	}
	atomic64_set(file->value, value);
	return length;
}

#define NUMBER_FILE(...) (&((struct number_file){ __VA_ARGS__ }).attribute.attr)
#define COUNT(name, value) NUMBER_FILE(__ATTR(name, 0444, show_number, NULL), &(value))
#define CEILING(name, resource, syntax)                                                        \
	NUMBER_FILE(__ATTR(name, 0644, show_number, store_ceiling), &shunt_ceilings[resource], \
		    syntax)

static struct attribute *files[] = {
	CEILING(max_opens_per_user, SHUNT_OPENS, SHUNT_COUNT),
	CEILING(max_regions_per_user, SHUNT_REGIONS, SHUNT_COUNT),
	CEILING(max_bytes_per_user, SHUNT_BYTES, SHUNT_SIZE),
	COUNT(opens, shunt_totals[SHUNT_OPENS]),
	COUNT(regions, shunt_totals[SHUNT_REGIONS]),
	COUNT(bytes, shunt_totals[SHUNT_BYTES]),
	COUNT(invalidations, shunt_invalidations),
	COUNT(refusals, shunt_refusals),
	NULL,
};

const struct attribute_group shunt_memory_group = {
	.name = "memory",
	.attrs = files,
};
