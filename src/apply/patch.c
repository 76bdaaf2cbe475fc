/* The jailed git imports both sides into an empty repository, and compares them. */
#include "apply/patch.h"

#include "apply/git.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"

enum side {
	OLD,
	NEW,
	SIDE_COUNT,
};

enum group {
	PLAIN,
	ENCODED,
	GROUP_COUNT,
};

/* Input for git-fast-import(1): the blobs, and for each of four commits, its files. */
struct import {
	struct buf blobs;
	struct buf files[GROUP_COUNT][SIDE_COUNT];
	size_t marks;
	uint64_t bytes;
	bool swaps; /* something takes the place of another type */
};

struct version {
	const char *mode; /* NULL where git would see nothing */
	struct buf content;
};

static void import_free(struct import *import)
{
	buf_free(&import->blobs);
	for (enum group group = PLAIN; group < GROUP_COUNT; group++)
		for (enum side side = OLD; side < SIDE_COUNT; side++)
			buf_free(&import->files[group][side]);
}

static void version_free(struct version *version)
{
	buf_free(&version->content);
}

bool patch_text_acts(struct span text)
{
	for (size_t i = 0; i < text.len; i++) {
		uint8_t byte = text.data[i];
		uint8_t second = i + 1 < text.len ? text.data[i + 1] : 0;
		uint8_t third = i + 2 < text.len ? text.data[i + 2] : 0;

		if (byte == '\t' || byte == '\n' || byte == '\f' ||
		    (byte == '\r' && second == '\n'))
			continue;
		/* C0, DEL, C1, and the bidirectional controls U+202A-202E and U+2066-2069. */
		if (byte < ' ' || byte == 0x7f ||
		    (byte == 0xc2 && second >= 0x80 && second <= 0x9f) ||
		    (byte == 0xe2 && second == 0x80 && third >= 0xaa && third <= 0xae) ||
		    (byte == 0xe2 && second == 0x81 && third >= 0xa6 && third <= 0xa9))
			return true;
	}
	return false;
}

static const char *git_mode(enum entry_type type, mode_t mode)
{
	if (type == ENTRY_FILE)
		return mode & S_IXUSR ? "100755" : "100644";
	return type == ENTRY_SYMLINK ? "120000" : NULL;
}

static void add_version(struct import *import, struct buf *files, const char *path,
			const struct version *version)
{
	if (!version->mode)
		return;
	buf_printf(&import->blobs, "blob\nmark :%zu\ndata %zu\n", ++import->marks,
		   version->content.len);
	buf_add(&import->blobs, version->content.data, version->content.len);
	buf_printf(files, "M %s :%zu \"", version->mode, import->marks);
	for (const uint8_t *at = (const uint8_t *)path; *at; at++)
		if (*at < ' ' || *at == '"' || *at == '\\')
			buf_printf(files, "\\%03o", *at);
		else
			buf_add(files, at, 1);
	buf_add_text(files, "\"\n");
}

static int add_change(struct import *import, const struct review *review,
		      const struct change *change, enum patch_style style, struct err *err)
{
	AUTO(version_free) struct version old = { 0 };
	AUTO(version_free)
	struct version new = { git_mode(change->after.type, change->after.mode) };
	struct stat st;

	if (entry_stat(review->tree.fd, change->path, &st, err) < 0)
		return err_result(err);
	old.mode = git_mode(entry_type_of(st.st_mode), st.st_mode);
	import->swaps |=
		st.st_mode && change->after.type && entry_type_of(st.st_mode) != change->after.type;
	import->bytes += old.mode ? MIN((uint64_t)st.st_size, PATCH_BYTES_MAX + 1) : 0;
	import->bytes += new.mode ? MIN(change->content.size, PATCH_BYTES_MAX + 1) : 0;
	if (import->bytes > PATCH_BYTES_MAX)
		return err_set(
			err, EFBIG,
			"with %s the files pass a patch's limit of %s; `cordon apply` has none",
			change->path, format_size(PATCH_BYTES_MAX).text);
	if (old.mode && tree_read(&review->tree, change->path, PATCH_BYTES_MAX, &old.content) < 0)
		return err_sys(err, "cannot read %s", change->path);
	if (new.mode &&
	    set_read_content(&review->set, change->content, PATCH_BYTES_MAX, &new.content, err) < 0)
		return err_wrap(err, "%s", change->path);

	bool encoded = style == PATCH_EXACT && (patch_text_acts(buf_span(&old.content)) ||
						patch_text_acts(buf_span(&new.content)));
	struct buf *files = import->files[encoded ? ENCODED : PLAIN];

	add_version(import, &files[OLD], change->path, &old);
	add_version(import, &files[NEW], change->path, &new);
	return 0;
}

static int run_import(const struct git *git, struct import *import, struct err *err)
{
	AUTO(git_call_free) struct git_call call = { 0 };

	for (enum group group = PLAIN; group < GROUP_COUNT; group++)
		for (enum side side = OLD; side < SIDE_COUNT; side++) {
			const struct buf *files = &import->files[group][side];

			buf_printf(&import->blobs,
				   "commit refs/heads/%d-%d\ncommitter <> 0 +0000\ndata 0\n", group,
				   side);
			buf_add(&import->blobs, files->data, files->len);
		}
	call.input = buf_span(&import->blobs);
	return git_run(git, &call, err, "fast-import", "--quiet", "--depth=0");
}

static void add_escaped(struct buf *out, struct span text)
{
	size_t start = 0;

	for (size_t i = 0; i < text.len; i++) {
		if (text.data[i] != '\n' && text.data[i] != '\t')
			continue;
		text_escape_into(out, span_of(text.data + start, i - start));
		buf_add(out, text.data + i, 1);
		start = i + 1;
	}
	text_escape_into(out, span_of(text.data + start, text.len - start));
}

static int compare(const struct git *git, const struct import *import, enum group group,
		   enum patch_style style, struct buf *out, struct err *err)
{
	AUTO(git_call_free) struct git_call call = { 0 };
	AUTO_FREE char *old = xasprintf("refs/heads/%d-%d", group, OLD);
	AUTO_FREE char *new = xasprintf("refs/heads/%d-%d", group, NEW);
	/* `git apply` cannot always follow a rename out of a place that changes its type. */
	const char *renames = import->swaps ? "--no-renames" : "--find-renames";

	/* Unlike an attribute, this covers the texts of links too. */
	if (git_run(git, &call, err, "-c",
		    group == ENCODED ? "diff.default.binary=true" : "diff.default.binary=auto",
		    "diff-tree", "-r", "--patch", renames,
		    style == PATCH_EXACT ? "--binary" : "--abbrev", old, new) < 0)
		return err_result(err);
	if (style == PATCH_EXACT)
		buf_add(out, call.out.data, call.out.len);
	else if (call.out.len)
		add_escaped(out, buf_span(&call.out));
	return 0;
}

int patch_make(const struct review *review, unsigned lifted, enum patch_style style,
	       struct buf *out, struct err *err)
{
	AUTO(import_free) struct import import = { 0 };
	AUTO(scratch_remove) struct scratch scratch = { 0 };
	struct git git = { &scratch.repository, .writable = true,
			   .deadline_ms = clock_now_ms() + GIT_TIME_LIMIT_MS };

	for (size_t i = 0; i < review->set.change_count; i++) {
		const struct item *item = &review->items[i];

		if (item_is_left(item) && !(item->holds & ~lifted) &&
		    !entry_same(&item->change->before, &item->change->after) &&
		    add_change(&import, review, item->change, style, err) < 0)
			return err_result(err);
	}
	if (import.marks == 0)
		return 0;
	if (scratch_make(review->set.dir, &(struct git_init){ 0 }, &scratch, err) < 0 ||
	    run_import(&git, &import, err) < 0 ||
	    compare(&git, &import, PLAIN, style, out, err) < 0)
		return err_result(err);
	return style == PATCH_EXACT ? compare(&git, &import, ENCODED, style, out, err) : 0;
}
