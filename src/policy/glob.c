/*
 * Reads patterns that a guest may have written. Each is compiled once, in linear time, and is
 * matched without recursion in at most (length of pattern) x (length of path) steps.
 */
#include "policy/glob.h"

#include <ctype.h>

#include "base/alloc.h"
#include "base/text.h"

/* A token below 256 is that byte. */
enum {
	TOKEN_STAR = 256, /* any bytes within one component */
	TOKEN_DIRS,       /* any number of whole components, each with its slash */
	TOKEN_ANY,        /* one byte but a slash */
	TOKEN_SET,        /* TOKEN_SET + i is sets[i] */
};

struct byte_set {
	uint8_t bits[32];
	bool inverted;
};

struct glob {
	uint32_t *tokens;
	size_t len;
	struct byte_set *sets;
	size_t set_count;
	size_t shortest; /* no shorter text can match */
	bool negated;
	bool dirs_only;
	bool anchored; /* matches the whole path, not its last component */
};

static void glob_free(struct glob *glob)
{
	free(glob->tokens);
	free(glob->sets);
}

void globs_free(struct globs *globs)
{
	for (size_t i = 0; i < globs->len; i++)
		glob_free(&globs->items[i]);
	free(globs->items);
	globs->items = NULL;
	globs->len = 0;
}

static void set_add(struct byte_set *set, unsigned first, unsigned last)
{
	for (unsigned byte = first; byte <= last; byte++)
		set->bits[byte / 8] |= (uint8_t)(1U << byte % 8);
}

static bool set_has(const struct byte_set *set, uint8_t byte)
{
	return set->bits[byte / 8] & 1U << byte % 8;
}

/* Git counts neither \v nor \f. */
static int is_git_space(int byte)
{
	return byte == ' ' || byte == '\t' || byte == '\n' || byte == '\r';
}

static bool set_add_class(struct byte_set *set, struct span name)
{
	static const struct {
		const char *name;
		int (*has)(int byte);
	} classes[] = {
		{ "alnum", isalnum },      { "alpha", isalpha }, { "blank", isblank },
		{ "cntrl", iscntrl },      { "digit", isdigit }, { "graph", isgraph },
		{ "lower", islower },      { "print", isprint }, { "punct", ispunct },
		{ "space", is_git_space }, { "upper", isupper }, { "xdigit", isxdigit },
	};

	for (size_t i = 0; i < ARRAY_LEN(classes); i++) {
		if (!span_equal(name, span_of_text(classes[i].name)))
			continue;
		for (unsigned byte = 0; byte < 128; byte++)
			if (classes[i].has((int)byte))
				set_add(set, byte, byte);
		return true;
	}
	return false;
}

/* Takes one byte, which a backslash may escape. Yields 0, and stays there, at the end. */
static uint8_t take_byte(const char **at)
{
	if (**at == '\\')
		(*at)++;
	return **at ? (uint8_t) * (*at)++ : 0;
}

/* Takes what follows a '[', with its ']'. False if it is malformed. */
static bool take_set(const char **cursor, struct byte_set *set)
{
	const char *at = *cursor;
	const char *bracket = at; /* the next ']'; kept, so that "[:[:[:" takes linear time */
	uint8_t range_start = 0;

	set->inverted = *at == '!' || *at == '^';
	at += set->inverted;
	do {
		bool opens_class = at[0] == '[' && at[1] == ':';

		if (opens_class && bracket <= at)
			bracket = strchrnul(at, ']');
		if (opens_class && *bracket && bracket > at + 2 && bracket[-1] == ':') {
			if (!set_add_class(set, span_of(at + 2, (size_t)(bracket - at - 3))))
				return false;
			at = bracket + 1;
			range_start = 0;
		} else if (at[0] == '-' && range_start && at[1] != ']') {
			at++;
			set_add(set, range_start, take_byte(&at));
			range_start = 0;
		} else {
			range_start = take_byte(&at);
			set_add(set, range_start, range_start);
		}
	} while (*at && *at != ']');
	*cursor = at + 1;
	return *at == ']';
}

static bool is_stretchy(uint32_t token)
{
	return token == TOKEN_STAR || token == TOKEN_DIRS;
}

static void add_token(struct glob *glob, uint32_t token)
{
	if (is_stretchy(token) && glob->len > 0 && glob->tokens[glob->len - 1] == token)
		return;
	*ARRAY_PUSH(glob->tokens, glob->len) = token;
	glob->shortest += !is_stretchy(token);
}

/* Two stars or more cross directories only where they are a whole component. */
static void take_stars(const char **at, bool starts_component, struct glob *glob)
{
	size_t count = strspn(*at, "*");
	bool deep = count > 1 && starts_component;

	*at += count;
	if (deep && (**at == '/' || **at == '\0' || text_after(*at, "\\/")))
		add_token(glob, TOKEN_DIRS);
	if (deep && **at == '/')
		(*at)++;
	else
		add_token(glob, TOKEN_STAR);
}

/* False for a malformed pattern, which in git matches nothing. */
static bool compile(const char *pattern, struct glob *glob)
{
	for (const char *at = pattern; *at;) {
		if (*at == '*') {
			take_stars(&at, at == pattern || at[-1] == '/', glob);
		} else if (*at == '?') {
			at++;
			add_token(glob, TOKEN_ANY);
		} else if (*at == '[') {
			at++;
			add_token(glob, TOKEN_SET + (uint32_t)glob->set_count);
			if (!take_set(&at, ARRAY_PUSH(glob->sets, glob->set_count)))
				return false;
		} else {
			uint8_t byte = take_byte(&at);

			if (!byte)
				return false;
			add_token(glob, byte);
		}
	}
	return glob->len > 0;
}

/* Without the trailing spaces that no backslash protects. */
static size_t trimmed_len(const char *line)
{
	size_t len = 0;

	for (const char *at = line; *at;) {
		bool is_space = *at == ' ';

		take_byte(&at);
		if (!is_space)
			len = (size_t)(at - line);
	}
	return len;
}

void globs_add(struct globs *globs, const char *line)
{
	struct glob glob = { .negated = line[0] == '!' };
	const char *start = line + glob.negated;
	size_t len = trimmed_len(start);

	glob.dirs_only = len > 0 && start[len - 1] == '/';

	AUTO_FREE char *pattern = xstrndup(start, len - glob.dirs_only);

	glob.anchored = strchr(pattern, '/') != NULL;
	if (line[0] != '#' && compile(pattern + (pattern[0] == '/'), &glob))
		*ARRAY_PUSH(globs->items, globs->len) = glob;
	else
		glob_free(&glob);
}

void globs_add_file(struct globs *globs, struct span text)
{
	size_t at = text.len >= 3 && memcmp(text.data, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;

	while (at < text.len) {
		const char *start = (const char *)text.data + at;
		const char *newline = memchr(start, '\n', text.len - at);
		size_t len = newline ? (size_t)(newline - start) : text.len - at;
		AUTO_FREE char *line = xstrndup(start, len - (len > 0 && start[len - 1] == '\r'));

		globs_add(globs, line);
		at += len + 1;
	}
}

static bool token_accepts(const struct glob *glob, uint32_t token, char letter, bool fold_case)
{
	uint8_t byte = (uint8_t)letter;
	uint8_t twin = fold_case && byte < 128 && isalpha(byte) ? byte ^ ('a' - 'A') : byte;

	if (token < TOKEN_STAR)
		return token == byte || token == twin;
	if (byte == '/')
		return false;
	if (token == TOKEN_ANY)
		return true;

	const struct byte_set *set = &glob->sets[token - TOKEN_SET];

	return (set_has(set, byte) || set_has(set, twin)) != set->inverted;
}

/* What follows the last star can only match the end. This settles most names at their last byte. */
static bool tail_matches(const struct glob *glob, const char *text, size_t len, bool fold_case)
{
	if (len < glob->shortest)
		return false;
	for (size_t i = glob->len; i > 0 && !is_stretchy(glob->tokens[i - 1]); i--)
		if (!token_accepts(glob, glob->tokens[i - 1], text[--len], fold_case))
			return false;
	return true;
}

/* A place in the pattern and in the text. As a place to retry from, token 0 means none. */
struct position {
	size_t token, byte;
};

/*
 * After a mismatch only the latest star of each kind is stretched: whatever an earlier one could
 * still take, the latest can take as well.
 */
static bool glob_matches(const struct glob *glob, const char *text, size_t len, bool fold_case)
{
	struct position at = { 0 }, star = { 0 }, dirs = { 0 };

	while (at.byte < len) {
		/* No path holds a NUL, so past the end of the pattern nothing matches. */
		uint32_t token = at.token < glob->len ? glob->tokens[at.token] : '\0';

		at.token++;
		if (token == TOKEN_STAR) {
			star = at;
		} else if (token == TOKEN_DIRS) {
			dirs = at;
		} else if (token_accepts(glob, token, text[at.byte], fold_case)) {
			if (text[at.byte++] == '/')
				star.token = 0;
		} else if (star.token && text[star.byte] != '/') {
			star.byte++;
			at = star;
		} else {
			const char *slash = memchr(text + dirs.byte, '/', len - dirs.byte);

			if (!dirs.token || !slash)
				return false;
			dirs.byte = (size_t)(slash - text) + 1;
			at = dirs;
			star.token = 0;
		}
	}
	if (at.token < glob->len && glob->tokens[at.token] == TOKEN_STAR)
		at.token++;
	return at.token == glob->len;
}

/* For the first `len` bytes of `path`. */
static enum glob_verdict judge(const struct globs *globs, const char *path, size_t len, bool is_dir)
{
	const char *slash = memrchr(path, '/', len);
	size_t name_at = slash ? (size_t)(slash - path) + 1 : 0;

	for (size_t i = globs->len; i > 0 && len > 0; i--) {
		const struct glob *glob = &globs->items[i - 1];
		size_t skip = glob->anchored ? 0 : name_at;

		if ((is_dir || !glob->dirs_only) &&
		    tail_matches(glob, path + skip, len - skip, globs->fold_case) &&
		    glob_matches(glob, path + skip, len - skip, globs->fold_case))
			return glob->negated ? GLOB_NEGATED : GLOB_MATCH;
	}
	return GLOB_NONE;
}

enum glob_verdict globs_test(const struct globs *globs, const char *path, bool is_dir)
{
	return judge(globs, path, strlen(path), is_dir);
}

bool globs_cover(const struct globs *globs, const char *path, bool is_dir)
{
	for (const char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/'))
		if (judge(globs, path, (size_t)(slash - path), true) == GLOB_MATCH)
			return true;
	return globs_test(globs, path, is_dir) == GLOB_MATCH;
}
