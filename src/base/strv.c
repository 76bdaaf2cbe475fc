#include "base/strv.h"

#include "base/alloc.h"
#include "base/buf.h"

void strv_free(struct strv *strv)
{
	for (size_t i = 0; i < strv->len; i++)
		free(strv->items[i]);
	free(strv->items);
	*strv = (struct strv){ 0 };
}

void strv_take(struct strv *strv, char *text)
{
	if (!strv->items)
		strv->items = array_grow(NULL, 0, sizeof(char *));
	strv->items = array_grow(strv->items, strv->len + 1, sizeof(char *));
	strv->items[strv->len++] = text;
}

void strv_add(struct strv *strv, const char *text)
{
	strv_take(strv, xstrdup(text));
}

void strv_addf(struct strv *strv, const char *format, ...)
{
	struct buf text = { 0 };
	va_list args;

	va_start(args, format);
	buf_vprintf(&text, format, args);
	va_end(args);
	strv_take(strv, buf_take_text(&text));
}

void strv_add_array(struct strv *strv, const char *const *texts)
{
	for (; texts && *texts; texts++)
		strv_add(strv, *texts);
}

void strv_extend(struct strv *strv, const struct strv *more)
{
	strv_add_array(strv, (const char *const *)more->items);
}

void strv_split(struct strv *strv, const char *text, const char *separators)
{
	for (text += strspn(text, separators); *text; text += strspn(text, separators)) {
		size_t len = strcspn(text, separators);

		strv_take(strv, xstrndup(text, len));
		text += len;
	}
}

char *strv_join(const struct strv *strv, const char *separator)
{
	struct buf text = { 0 };

	for (size_t i = 0; i < strv->len; i++) {
		buf_add_text(&text, i ? separator : "");
		buf_add_text(&text, strv->items[i]);
	}
	return buf_take_text(&text);
}

bool strv_contains(const struct strv *strv, const char *text)
{
	for (size_t i = 0; i < strv->len; i++)
		if (strcmp(strv->items[i], text) == 0)
			return true;
	return false;
}

static int compare_items(const void *a, const void *b)
{
	return strcmp(*(char *const *)a, *(char *const *)b);
}

void strv_sort(struct strv *strv)
{
	if (strv->len)
		qsort(strv->items, strv->len, sizeof(char *), compare_items);
}

char *const *strv_array(const struct strv *strv)
{
	static char *const empty[] = { NULL };

	return strv->items ? strv->items : empty;
}

static char **env_find(const struct strv *env, const char *name)
{
	size_t len = strlen(name);

	for (size_t i = 0; i < env->len; i++)
		if (strncmp(env->items[i], name, len) == 0 && env->items[i][len] == '=')
			return &env->items[i];
	return NULL;
}

const char *env_get(const struct strv *env, const char *name)
{
	char **entry = env_find(env, name);

	return entry ? *entry + strlen(name) + 1 : NULL;
}

void env_set(struct strv *env, const char *name, const char *value)
{
	char *assignment = xasprintf("%s=%s", name, value);
	char **entry = env_find(env, name);

	if (!entry) {
		strv_take(env, assignment);
		return;
	}
	free(*entry);
	*entry = assignment;
}
