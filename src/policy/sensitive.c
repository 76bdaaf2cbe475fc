/* Reads a guest's paths. */
#include "policy/sensitive.h"

#include <fnmatch.h>

#include "base/alloc.h"
#include "base/path.h"
#include "base/text.h"

#define NAMES(...) ((const char *const[]){ __VA_ARGS__, NULL })

/* In lower case. Each is NAME or PARENT/NAME, and NAME may hold a '*'. */
/* clang-format off */
static const struct {
	const char *kind;
	const char *const *names;
} groups[] = {
	{ SENSITIVE_GIT, NAMES(
		".git", "git~1", ".gitmodules", ".gitconfig", ".lfsconfig", ".githooks", ".git-hooks",
		".husky", ".huskyrc*", "husky.config.*", ".pre-commit-config.y*ml", "prek.toml",
		".lefthook*", "lefthook.*", "lefthook-local.*", ".config/lefthook*",
		".lintstagedrc*", "lint-staged.config.*", ".simple-git-hooks.*", ".overcommit.yml",
		".hg", ".jj", ".sl") },
	{ "shell environment", NAMES(
		".envrc", ".envrc.*", ".direnv", ".autoenv*", ".rvmrc", ".rtx.*toml", ".mise",
		".mise.*toml", "mise.*toml", "mise/config.*toml", "mise/conf.d", ".config/mise",
		".config/mise.*toml") },
	{ "editor settings", NAMES(
		".vscode", ".idea", ".run", ".zed", ".fleet", ".helix", ".theia", ".devcontainer",
		".devcontainer.json", "*.code-workspace", "*.sublime-project", ".exrc", ".vimrc",
		".gvimrc", ".lvimrc", ".vim", ".nvimrc", ".nvim.lua", ".lazy.lua", ".neoconf.json",
		".dir-locals*.el") },
	{ "agent or MCP settings", NAMES(
		".claude", ".claude.json", ".codex", ".gemini", ".cursor", ".mcp.json", "opencode.json*",
		".opencode", ".agents", ".aider.conf.y*ml", ".amazonq", ".amp", ".clinerules",
		".continue", ".crush.json", "crush.json", ".factory", ".goose", ".junie", ".kilocode",
		".kiro", ".qwen", ".roo", ".windsurf", ".github/hooks", ".github/mcp.json") },
	{ "Cordon's policy", NAMES("cordon.yaml") },
};

/*
 * What Unicode's case folding turns into ASCII (CaseFolding.txt), and the invisible characters that
 * HFS+ leaves out, as ranges of the last byte.
 */
static const struct {
	const char *lead;
	uint8_t first, last;
	const char *folded;
} foldings[] = {
	{ "\xc3", 0x9f, 0x9f, "ss" },       { "\xe1\xba", 0x9e, 0x9e, "ss" },
	{ "\xc5", 0xbf, 0xbf, "s" },        { "\xe2\x84", 0xaa, 0xaa, "k" },
	{ "\xef\xac", 0x80, 0x80, "ff" },   { "\xef\xac", 0x81, 0x81, "fi" },
	{ "\xef\xac", 0x82, 0x82, "fl" },   { "\xef\xac", 0x85, 0x86, "st" },
	{ "\xe2\x80", 0x8c, 0x8f, "" },     { "\xe2\x80", 0xaa, 0xae, "" },
	{ "\xe2\x81", 0xaa, 0xaf, "" },     { "\xef\xbb", 0xbf, 0xbf, "" },
};
/* clang-format on */

/* Yields what follows the character at `at`. */
static const char *fold_character(struct buf *out, const char *at)
{
	char lower = (char)(*at >= 'A' && *at <= 'Z' ? *at - 'A' + 'a' : *at);

	for (size_t i = 0; (uint8_t)*at >= 0x80 && i < ARRAY_LEN(foldings); i++) {
		const uint8_t *last = (const uint8_t *)text_after(at, foldings[i].lead);

		if (last && *last >= foldings[i].first && *last <= foldings[i].last) {
			buf_add_text(out, foldings[i].folded);
			return (const char *)last + 1;
		}
	}
	buf_add(out, &lower, 1);
	return at + 1;
}

char *sensitive_fold(const char *path)
{
	struct buf out = { 0 };

	while (*path)
		path = fold_character(&out, path);
	return buf_take_text(&out);
}

/* What follows "PARENT/" in `pattern`, or NULL if it is not about that parent. */
static const char *after_parent(const char *pattern, const char *parent)
{
	const char *rest = pattern[0] == parent[0] ? text_after(pattern, parent) : NULL;

	return rest && *rest == '/' ? rest + 1 : NULL;
}

static bool name_matches(const char *pattern, const char *name)
{
	/* The first letter settles most, and a large set asks millions of times. */
	if (pattern[0] == '*')
		return text_ends_with(name, pattern + 1);
	return pattern[0] == name[0] && fnmatch(pattern, name, 0) == 0;
}

static const char *kind_of_name(const char *parent, const char *name)
{
	for (size_t i = 0; i < ARRAY_LEN(groups); i++)
		for (const char *const *pattern = groups[i].names; *pattern; pattern++)
			if (name_matches(after_parent(*pattern, parent) ?: *pattern, name))
				return groups[i].kind;
	return NULL;
}

const char *sensitive_kind(const char *folded)
{
	AUTO_FREE char *copy = xstrdup(folded);
	const char *parent = "", *kind = NULL;

	for (char *rest = copy, *name; !kind && (name = strsep(&rest, "/")); parent = name)
		kind = kind_of_name(parent, name);
	return kind;
}

const char *sensitive_parent_kind(const char *folded)
{
	const char *name = path_name(folded);

	for (size_t i = 0; i < ARRAY_LEN(groups); i++)
		for (const char *const *pattern = groups[i].names; *pattern; pattern++)
			if (after_parent(*pattern, name))
				return groups[i].kind;
	return NULL;
}
