/* Walks a policy file along the table of keys, and remembers where each value came from. */
#include "policy/policy.h"

#include <ctype.h>

#include "base/alloc.h"
#include "base/text.h"
#include "policy/document.h"
#include "policy/keys.h"

/* One file on its way into a policy. */
struct layer {
	struct policy *policy;
	const char *name;
	struct map seen; /* each full key, to its node */
};

void policy_init(struct policy *policy)
{
	unsigned own_kernel = BOUNDARY_BIT(BOUNDARY_HARDWARE) |
			      BOUNDARY_BIT(BOUNDARY_USERSPACE_KERNEL) |
			      BOUNDARY_BIT(BOUNDARY_EMULATED);

	*policy = (struct policy){
		.tier = TIER_AGENT,
		.boundaries[TIER_REVIEWED] = own_kernel | BOUNDARY_BIT(BOUNDARY_SHARED_KERNEL),
		.boundaries[TIER_AGENT] = own_kernel,
		.boundaries[TIER_ADVERSARIAL] = BOUNDARY_BIT(BOUNDARY_HARDWARE),
		.lifetime_ms = (uint64_t)60 * 60 * 1000,
		.memory = 2 * GIB,
		.disk = 8 * GIB,
	};
}

void policy_free(struct policy *policy)
{
	strv_free(&policy->hide);
	free(policy->kernel);
	free(policy->kernel_modules);
	free(policy->qemu);
	map_clear(&policy->origins, free);
	*policy = (struct policy){ 0 };
}

static char *item_name(const char *key, size_t index)
{
	return xasprintf("%s[%zu]", key, index);
}

const char *policy_origin(const struct policy *policy, const char *key)
{
	return map_get(&policy->origins, key);
}

const char *policy_item_origin(const struct policy *policy, const char *key, size_t index)
{
	AUTO_FREE char *name = item_name(key, index);

	return policy_origin(policy, name);
}

static void note_origin(struct layer *layer, const char *name, const struct node *node)
{
	free(map_put(&layer->policy->origins, name, xasprintf("%s:%zu", layer->name, node->line)));
}

static const struct policy_key *find_key(const char *name)
{
	for (const struct policy_key *key = policy_keys; key->name; key++)
		if (text_equal(key->name, name))
			return key;
	return NULL;
}

/* The words that may stand in a section. `prefix` is empty, or a section's name and a dot. */
static void list_members(const char *prefix, struct strv *words)
{
	for (const struct policy_key *key = policy_keys; key->name; key++) {
		const char *rest = text_after(key->name, prefix);
		AUTO_FREE char *word = rest ? xstrndup(rest, strcspn(rest, ".")) : NULL;

		if (word && !strv_contains(words, word))
			strv_add(words, word);
	}
}

/* Puts the file, the line and the key before a failure. */
static int blame(const struct layer *layer, const struct node *node, const char *name,
		 struct err *err)
{
	return err_wrap(err, "%s:%zu: %s", layer->name, node->line, name);
}

static int take_value(struct layer *layer, const struct policy_key *key, const struct node *node,
		      size_t index, struct err *err)
{
	if (node->kind == NODE_EMPTY)
		err_describe(err, EINVAL, "the value is missing; give one or remove the line");
	else if (node->kind != NODE_TEXT)
		err_describe(err, EINVAL, "expected a single value, not a %s",
			     node->kind == NODE_LIST ? "list" : "mapping");
	else if (key->take(layer->policy, key, node->text, index, err) == 0)
		return 0;
	return blame(layer, node, key->name, err);
}

static int take_items(struct layer *layer, const struct policy_key *key, const struct node *list,
		      struct err *err)
{
	if (list->kind == NODE_TEXT || list->kind == NODE_MAP) {
		err_describe(err, EINVAL, "expected a list, such as [%s]",
			     list->text ? list->text : "one, two");
		return blame(layer, list, key->name, err);
	}
	if (key->shape == KEY_SET && list->child_count == 0) {
		err_describe(err, EINVAL, "the list is empty; give a value or remove the line");
		return blame(layer, list, key->name, err);
	}
	for (size_t i = 0; i < list->child_count; i++) {
		if (take_value(layer, key, &list->children[i], i, err) < 0)
			return err_result(err);
		if (key->shape == KEY_LIST) {
			const struct strv *all = policy_field(layer->policy, key);
			AUTO_FREE char *name = item_name(key->name, all->len - 1);

			note_origin(layer, name, &list->children[i]);
		}
	}
	return 0;
}

static int refuse_unknown(const char *word, const struct strv *members, struct err *err)
{
	const char *nearest = text_nearest(word, (const char *const *)strv_array(members));
	AUTO_FREE char *list = strv_join(members, ", ");

	if (nearest)
		return err_set(err, EINVAL, "unknown key; did you mean '%s'?", nearest);
	return err_set(err, EINVAL, "unknown key; %sthe keys here are %s",
		       strchr(word, '.') ? "nest keys instead of joining them with dots; " : "",
		       list);
}

static char *full_name(const char *prefix, const char *word)
{
	char *name = xasprintf("%s%s", prefix, word);

	for (char *at = name; *at; at++)
		*at = (char)tolower((unsigned char)*at);
	return name;
}

/* A key must be known, and must not have come before. */
static int admit_member(struct layer *layer, const char *prefix, const char *full,
			struct node *member, struct err *err)
{
	AUTO(strv_free) struct strv members = { 0 };
	const struct node *earlier = map_put(&layer->seen, full, member);
	const char *word = full + strlen(prefix);

	list_members(prefix, &members);
	if (earlier)
		err_describe(err, EINVAL, "repeats the key of line %zu; keep one", earlier->line);
	else if (!strv_contains(&members, word))
		refuse_unknown(word, &members, err);
	else
		return 0;
	return blame(layer, member, full, err);
}

/* `name` is empty for the whole file. */
static int take_section(struct layer *layer, const char *name, struct node *node, struct err *err)
{
	AUTO_FREE char *prefix = xasprintf("%s%s", name, name[0] ? "." : "");

	if (node->kind == NODE_TEXT || node->kind == NODE_LIST) {
		err_describe(err, EINVAL, "expected lines of the form 'key: value'");
		return blame(layer, node, name[0] ? name : "not a policy", err);
	}
	for (size_t i = 0; i < node->child_count; i++) {
		struct node *member = &node->children[i];
		AUTO_FREE char *full = full_name(prefix, member->key);
		int r = admit_member(layer, prefix, full, member, err);

		if (r < 0)
			return r;

		const struct policy_key *key = find_key(full);

		if (!key)
			r = take_section(layer, full, member, err);
		else if (key->shape == KEY_SCALAR)
			r = take_value(layer, key, member, 0, err);
		else
			r = take_items(layer, key, member, err);
		if (r < 0)
			return r;
		note_origin(layer, full, member);
	}
	return 0;
}

int policy_add_file(struct policy *policy, const char *name, struct span text, struct err *err)
{
	AUTO(node_free) struct node root = { 0 };
	struct layer layer = { .policy = policy, .name = name };
	int r = document_parse(name, text, &root, err);

	if (r == 0)
		r = take_section(&layer, "", &root, err);
	map_clear(&layer.seen, NULL);
	return r;
}

int policy_set(struct policy *policy, const char *key, const char *value, struct err *err)
{
	const struct policy_key *row = find_key(key);

	CHECK(row && row->shape == KEY_SCALAR);
	if (row->take(policy, row, value, 0, err) < 0)
		return err_wrap(err, "--%s", key);
	free(map_put(&policy->origins, key, xasprintf("--%s", key)));
	return 0;
}
