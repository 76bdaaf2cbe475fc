/* Checks single values from policy files and flags. A new key is a new row of the table. */
#include "policy/keys.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>

#include "base/alloc.h"
#include "base/text.h"
#include "base/units.h"
#include "policy/glob.h"

#define SECOND_MS ((uint64_t)1000)
#define DAY_MS (86400 * SECOND_MS)

static int take_version(struct policy *policy, const struct policy_key *key, const char *value,
			size_t index, struct err *err)
{
	if (!text_equal(value, "1"))
		return err_set(err, EINVAL, "this Cordon reads version 1, not '%s'", value);
	return 0;
}

static int take_tier(struct policy *policy, const struct policy_key *key, const char *value,
		     size_t index, struct err *err)
{
	return tier_parse(value, &policy->tier, err);
}

static int take_boundary(struct policy *policy, const struct policy_key *key, const char *value,
			 size_t index, struct err *err)
{
	enum boundary boundary;

	if (boundary_parse(value, &boundary, err) < 0)
		return err_result(err);
	if (boundary == BOUNDARY_SHARED_KERNEL && key->tier != TIER_REVIEWED)
		return err_set(err, EINVAL,
			       "only the reviewed tier may share the host's kernel; remove '%s'",
			       value);
	if (index == 0)
		policy->boundaries[key->tier] = 0;
	policy->boundaries[key->tier] |= BOUNDARY_BIT(boundary);
	policy->boundaries_set[key->tier] = true;
	return 0;
}

static struct unit_text format_count(uint64_t count)
{
	struct unit_text out;

	snprintf(out.text, sizeof(out.text), "%" PRIu64, count);
	return out;
}

static int take_number(struct policy *policy, const struct policy_key *key, const char *value,
		       int (*parse)(const char *text, uint64_t *number, struct err *err),
		       struct unit_text (*format)(uint64_t number), struct err *err)
{
	uint64_t *field = policy_field(policy, key);
	uint64_t number;

	if (parse(value, &number, err) < 0)
		return err_result(err);
	if (number < key->min || number > key->max)
		return err_set(err, ERANGE, "'%s' is out of range; give %s to %s", value,
			       format(key->min).text, format(key->max).text);
	*field = number;
	return 0;
}

static int take_count(struct policy *policy, const struct policy_key *key, const char *value,
		      size_t index, struct err *err)
{
	return take_number(policy, key, value, parse_count, format_count, err);
}

static int take_size(struct policy *policy, const struct policy_key *key, const char *value,
		     size_t index, struct err *err)
{
	return take_number(policy, key, value, parse_size, format_size, err);
}

static int take_duration(struct policy *policy, const struct policy_key *key, const char *value,
			 size_t index, struct err *err)
{
	return take_number(policy, key, value, parse_duration, format_duration, err);
}

static int take_path(struct policy *policy, const struct policy_key *key, const char *value,
		     size_t index, struct err *err)
{
	char **field = policy_field(policy, key);

	if (strlen(value) >= PATH_MAX)
		return err_set(err, ENAMETOOLONG, "the path is longer than the limit of %d bytes",
			       PATH_MAX - 1);
	if (value[0] != '/')
		return err_set(err, EINVAL, "'%s' is not an absolute path; start it with /", value);
	free(*field);
	*field = xstrdup(value);
	return 0;
}

/* Git passes over a pattern that can match nothing. Here that would leave a secret in view. */
static int take_glob(struct policy *policy, const struct policy_key *key, const char *value,
		     size_t index, struct err *err)
{
	AUTO(globs_free) struct globs globs = { 0 };

	globs_add(&globs, value);
	if (globs.len == 0 || strchr(value, '\n'))
		return err_set(
			err, EINVAL,
			"'%s' is not one gitignore pattern; put \\ before a literal #, [ or \\",
			value);
	if (text_after(value, "./") || text_after(value, "../") || text_after(value, "~/"))
		return err_set(
			err, EINVAL,
			"'%s' would match nothing; patterns start at the workspace, which is /",
			value);
	strv_add(policy_field(policy, key), value);
	return 0;
}

#define FIELD(member) offsetof(struct policy, member)

const struct policy_key policy_keys[] = {
	{ "version", KEY_SCALAR, take_version },
	{ "tier", KEY_SCALAR, take_tier },
	{ "boundaries.reviewed", KEY_SET, take_boundary, .tier = TIER_REVIEWED },
	{ "boundaries.agent", KEY_SET, take_boundary, .tier = TIER_AGENT },
	{ "boundaries.adversarial", KEY_SET, take_boundary, .tier = TIER_ADVERSARIAL },
	{ "lifetime", KEY_SCALAR, take_duration, FIELD(lifetime_ms), SECOND_MS, 30 * DAY_MS },
	{ "cpus", KEY_SCALAR, take_count, FIELD(cpus), 1, 64 },
	{ "memory", KEY_SCALAR, take_size, FIELD(memory), 128 * MIB, 1024 * GIB },
	{ "disk", KEY_SCALAR, take_size, FIELD(disk), 64 * MIB, 4096 * GIB },
	{ "files.hide", KEY_LIST, take_glob, FIELD(hide) },
	{ "engines.qemu.binary", KEY_SCALAR, take_path, FIELD(qemu) },
	{ "engines.qemu.kernel", KEY_SCALAR, take_path, FIELD(kernel) },
	{ "engines.qemu.modules", KEY_SCALAR, take_path, FIELD(kernel_modules) },
	{ 0 },
};
