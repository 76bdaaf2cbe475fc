/* A list of strings that it owns. A zeroed list is empty and ready. */
#pragma once

#include "base/macro.h"

struct strv {
	char **items; /* NULL-terminated, once there is one */
	size_t len;
};

void strv_free(struct strv *strv);

/* Appends `text` and takes it over. */
void strv_take(struct strv *strv, char *text);
void strv_add(struct strv *strv, const char *text);
PRINTF(2, 3) void strv_addf(struct strv *strv, const char *format, ...);
/* Appends a NULL-terminated array, or nothing for NULL. */
void strv_add_array(struct strv *strv, const char *const *texts);
#define strv_add_all(strv, ...) strv_add_array(strv, (const char *const[]){ __VA_ARGS__, NULL })
void strv_extend(struct strv *strv, const struct strv *more);
/* Appends the pieces of `text` between separators, leaving out empty ones. */
void strv_split(struct strv *strv, const char *text, const char *separators);
MUST_USE char *strv_join(const struct strv *strv, const char *separator);

bool strv_contains(const struct strv *strv, const char *text);
void strv_sort(struct strv *strv);
/* For execve(): never NULL. */
char *const *strv_array(const struct strv *strv);

/* For lists of NAME=VALUE. */
const char *env_get(const struct strv *env, const char *name);
void env_set(struct strv *env, const char *name, const char *value);
