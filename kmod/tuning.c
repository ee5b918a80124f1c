// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * The sysfs directory tuning/: the node's defaults for the library's settings.
 * A value that the library refused would stop every job on the node, so each is
 * checked here; tests/module/tuning.c holds this table against the library's.
 */
#include "kmod/module.h"

#include <linux/ctype.h>
#include <linux/ktime.h>
#include <linux/sizes.h>
#include <linux/string.h>
#include <linux/sysfs.h>

struct setting {
	struct device_attribute attribute;
	/* May cut `value` up. */
	int (*check)(const struct setting *setting, char *value);
	/* For the message that goes with a refusal. */
	const char *expected;
	/* Whether it may be "auto". */
	bool automatic;
	enum shunt_syntax syntax;
	u64 low;
	u64 high;
	/* Empty while unset. */
	char value[SHUNT_VALUE_ROOM];
};

static DEFINE_MUTEX(values_mutex);

static int check_number(const struct setting *setting, char *value)
{
	u64 number;

	return shunt_parse_number(value, setting->syntax, setting->low, setting->high, &number);
}

static int check_word(const char *word, const char *const *words)
{
	for (; *words; words++) {
		if (!strcasecmp(word, *words))
			return 0;
	}
	return -EINVAL;
}

static int check_switch(const struct setting *setting, char *value)
{
	static const char *const words[] = { "on", "off", "yes",  "no",	   "y", "n",
					     "1",  "0",	  "true", "false", NULL };

	return check_word(value, words);
}

static int check_transports(const struct setting *setting, char *value)
{
	static const char *const names[] = { "shm", "verbs", "tcp", NULL };
	int error = -EINVAL;
	const char *name;

	while ((name = strsep(&value, ", "))) {
		if (!*name)
			continue;
		error = check_word(name, names);
		if (error)
			break;
	}
	return error;
}

static int check_devices(const struct setting *setting, char *value)
{
	for (; *value; value++) {
		if (!isascii(*value) || !(isalnum(*value) || strchr("_-.:, ", *value)))
			return -EINVAL;
	}
	return 0;
}

static int check_ports(const struct setting *setting, char *value)
{
	u16 low, high;
	char *first;

	if (!strcasecmp(value, "any") || !strcmp(value, "0"))
		return 0;
	if (strchr(value, '+'))
		return -EINVAL;
	first = strim(strsep(&value, "-"));
	if (kstrtou16(first, 10, &low) || kstrtou16(value ? strim(value) : first, 10, &high))
		return -EINVAL;
	return low && low <= high ? 0 : -ERANGE;
}

static int check_value(const struct setting *setting, const char *value)
{
	char copy[SHUNT_VALUE_ROOM];

	if (!*value || (setting->automatic && !strcasecmp(value, "auto")))
		return 0;
	strscpy(copy, value, sizeof(copy));
	return setting->check(setting, copy);
}

static ssize_t show_setting(struct device *device, struct device_attribute *attribute, char *page)
{
	struct setting *setting = container_of(attribute, struct setting, attribute);
	ssize_t length;

	mutex_lock(&values_mutex);
	length = sysfs_emit(page, "%s\n", setting->value);
	mutex_unlock(&values_mutex);
	return length;
}

static ssize_t store_setting(struct device *device, struct device_attribute *attribute,
			     const char *text, size_t length)
{
	struct setting *setting = container_of(attribute, struct setting, attribute);
	char room[SHUNT_VALUE_ROOM];
	const char *value = shunt_parse_write(room, text, length);
	int error = value ? check_value(setting, value) : -EINVAL;

	if (error) {
		pr_warn_ratelimited("tuning/%s takes %s%s\n", attribute->attr.name,
				    setting->expected, setting->automatic ? ", or auto" : "");
		return error;
	}
	mutex_lock(&values_mutex);
	strscpy(setting->value, value, sizeof(setting->value));
	mutex_unlock(&values_mutex);
	shunt_clients_retune();
	return length;
}

#define SETTING_FILE(...) (&((struct setting){ __VA_ARGS__ }).attribute.attr)
#define SETTING(name, ...) \
	SETTING_FILE(__ATTR(name, 0644, show_setting, store_setting), __VA_ARGS__)
#define NUMBER(name, ...) SETTING(name, check_number, __VA_ARGS__)

static struct attribute *files[] = {
	SETTING(transports, check_transports, "a list out of shm, verbs and tcp", true),
	SETTING(rails, check_devices, "a list of device names"),
	SETTING(exclude, check_devices, "a list of device names"),
	NUMBER(max_rails, "a number from 1 to 16", false, SHUNT_COUNT, 1, 16),
	SETTING(mix_transports, check_switch, "on or off"),
	NUMBER(rail_timeout, "a whole number of ns, us, ms or s, up to 3600 s", false, SHUNT_TIME,
	       0, 3600ULL * NSEC_PER_SEC),
	SETTING(rail_report, check_switch, "on or off"),
	SETTING(strict, check_switch, "on or off"),
	NUMBER(eager_limit, "a whole size up to 1 GiB", true, SHUNT_SIZE, 0, SZ_1G),
	NUMBER(unexpected_limit, "a whole size from 64 KiB to 1 TiB", false, SHUNT_SIZE, SZ_64K,
	       BIT_ULL(40)),
	NUMBER(max_requests, "a number from 1 to 16777216", false, SHUNT_COUNT, 1, SZ_16M),
	NUMBER(pinned_limit, "a whole size up to 1024 TiB", true, SHUNT_SIZE, 0, BIT_ULL(50)),
	NUMBER(spin_time, "a whole number of ns, us, ms or s, up to 3600 s", false, SHUNT_TIME, 0,
	       3600ULL * NSEC_PER_SEC),
	NUMBER(partition_key, "a number from 1 to 0xffff", true, SHUNT_COUNT, 1, 0xffff),
	NUMBER(gid_index, "a number up to 255", true, SHUNT_COUNT, 0, 255),
	NUMBER(service_level, "a number up to 15", false, SHUNT_COUNT, 0, 15),
	NUMBER(traffic_class, "a number up to 255", false, SHUNT_COUNT, 0, 255),
	SETTING(port_range, check_ports, "LOW-HIGH within 1-65535, or any", true),
	SETTING(mpi_report, check_switch, "on or off"),
	NULL,
};

const struct attribute_group shunt_tuning_group = {
	.name = "tuning",
	.attrs = files,
};
