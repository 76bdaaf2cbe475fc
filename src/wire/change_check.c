/* The names here are a hostile guest's. */
#include "wire/change_check.h"

#include <limits.h>
#include <strings.h>

#include "base/map.h"
#include "base/path.h"
#include "base/text.h"

#define REF_NAME_MAX 1024
#define SHA1_DIGITS 40
#define SHA256_DIGITS 64

/* NTFS drops trailing dots and spaces, reads ":" as a stream's name, and has short names. */
static bool is_dot_git_on_ntfs(const char *name, size_t len)
{
	size_t at;

	if (len >= 4 && strncasecmp(name, ".git", 4) == 0)
		at = 4;
	else if (len >= 5 && strncasecmp(name, "git~1", 5) == 0)
		at = 5;
	else
		return false;
	while (at < len && (name[at] == '.' || name[at] == ' '))
		at++;
	return at == len || name[at] == ':' || name[at] == '\\';
}

/* Apple's Technical Note TN1150: U+200C-200F, U+202A-202E, U+206A-206F and U+FEFF. */
static bool hfs_ignores(const uint8_t *at, size_t left)
{
	uint32_t bytes = left < 3 ? 0 : (uint32_t)(at[0] << 16 | at[1] << 8 | at[2]);

	return (bytes >= 0xe2808c && bytes <= 0xe2808f) ||
	       (bytes >= 0xe280aa && bytes <= 0xe280ae) ||
	       (bytes >= 0xe281aa && bytes <= 0xe281af) || bytes == 0xefbbbf;
}

static bool is_dot_git_on_hfs(struct span name)
{
	char kept[4];
	size_t count = 0;

	for (size_t at = 0; at < name.len;) {
		if (hfs_ignores(name.data + at, name.len - at))
			at += 3;
		else if (count == sizeof(kept))
			return false;
		else
			kept[count++] = (char)name.data[at++];
	}
	return count == sizeof(kept) && strncasecmp(kept, ".git", sizeof(kept)) == 0;
}

bool name_is_dot_git(struct span name)
{
	const char *text = (const char *)name.data;

	/* Windows also divides paths at a backslash. */
	for (size_t at = 0; at < name.len; at++)
		if ((at == 0 || text[at - 1] == '\\') &&
		    is_dot_git_on_ntfs(text + at, name.len - at))
			return true;
	return is_dot_git_on_hfs(name);
}

const char *change_path_fault(const char *path)
{
	if (strlen(path) > CHANGE_PATH_MAX)
		return "its path is longer than 4095 bytes";
	if (!path_is_plain(path))
		return "its path is not a plain one beneath the workspace";
	for (size_t depth = 1;; depth++) {
		size_t len = strcspn(path, "/");

		if (depth > CHANGE_DEPTH_MAX)
			return "its path is more than 256 levels deep";
		if (len > NAME_MAX)
			return "a name in its path is longer than 255 bytes";
		if (name_is_dot_git(span_of(path, len)))
			return ".git never comes back as files";
		if (!path[len])
			return NULL;
		path += len + 1;
	}
}

const char *link_text_fault(struct span text)
{
	if (text.len == 0 || text.len > CHANGE_PATH_MAX || memchr(text.data, '\0', text.len))
		return "no link can have its text";
	return NULL;
}

/* git-check-ref-format(1). */
const char *ref_name_fault(const char *name)
{
	static const char *const forbidden[] = { "..", "//", "/.", ".lock/", "@{" };
	static const char *const forbidden_ends[] = { "/", ".", ".lock" };
	bool bad = strlen(name) > REF_NAME_MAX || strpbrk(name, " ~^:?*[\\\x7f");

	if (!text_after(name, "refs/heads/") && !text_after(name, "refs/tags/"))
		return "a ref is neither a branch nor a tag";
	for (const char *at = name; *at; at++)
		bad |= (unsigned char)*at < ' ';
	for (size_t i = 0; i < ARRAY_LEN(forbidden); i++)
		bad |= strstr(name, forbidden[i]) != NULL;
	for (size_t i = 0; i < ARRAY_LEN(forbidden_ends); i++)
		bad |= text_ends_with(name, forbidden_ends[i]);
	return bad ? "a ref has a name that git forbids" : NULL;
}

static bool is_oid(const char *text, size_t digits)
{
	return (digits == SHA1_DIGITS || digits == SHA256_DIGITS) && strlen(text) == digits &&
	       strspn(text, "0123456789abcdef") == digits && strspn(text, "0") < digits;
}

static const char *refs_fault(const struct bundle *bundle, struct map *names)
{
	for (size_t i = 0; i < bundle->ref_count; i++) {
		struct bundle_ref *ref = &bundle->refs[i];
		size_t digits = strlen(bundle->refs[0].new_oid);
		const char *fault =
			text_equal(ref->name, "HEAD") ? NULL : ref_name_fault(ref->name);

		if (fault)
			return fault;
		if (!is_oid(ref->new_oid, digits) ||
		    (ref->old_oid && !is_oid(ref->old_oid, digits)))
			return "a ref has a bad object ID";
		if (map_put(names, ref->name, ref))
			return "a ref is listed twice";
	}
	return map_get(names, "HEAD") ? NULL : "HEAD is not among its refs";
}

const char *bundle_fault(const struct bundle *bundle)
{
	const char *fault = *bundle->repository ? change_path_fault(bundle->repository) : NULL;
	struct map names = { 0 };

	if (fault)
		return fault;
	if (bundle->ref_count > BUNDLE_REFS_MAX)
		return "more than 8192 refs moved";
	if (bundle->branch &&
	    (!text_after(bundle->branch, "refs/heads/") || ref_name_fault(bundle->branch)))
		return "its branch has a name that git forbids";
	fault = refs_fault(bundle, &names);
	map_clear(&names, NULL);
	return fault;
}
