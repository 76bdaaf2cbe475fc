/* The values of a policy, with where each came from, for people and for programs. */
#pragma once

#include "cli/json.h"
#include "policy/layers.h"

/* A zeroed table is empty and ready. */
struct policy_table {
	struct policy_row *rows;
	size_t len;
};

void policy_table_free(struct policy_table *table);

/* These borrow the values, which must outlive the table. */
void policy_table_add_in_force(struct policy_table *table, const struct policy *policy);
void policy_table_add_file(struct policy_table *table, const struct policy_file *file);

/* In columns, escaped for a terminal. */
void policy_table_print(const struct policy_table *table);
/* An array of {key, value, origin, file, line}. */
MUST_USE json_t *policy_table_json(const struct policy_table *table);
