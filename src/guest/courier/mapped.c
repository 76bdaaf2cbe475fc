#include "guest/courier/mapped.h"

#include <ctype.h>
#include <fcntl.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/path.h"

#define MAPS_SIZE_MAX (16 * MIB)

static void add_process(struct mapped *mapped, const char *pid)
{
	AUTO_FREE char *path = xasprintf("/proc/%s/maps", pid);
	AUTO(buf_free) struct buf text = { 0 };
	struct err gone;

	if (file_read(AT_FDCWD, path, MAPS_SIZE_MAX, &text, &gone) < 0)
		return;
	for (char *rest = buf_text(&text), *line; (line = strsep(&rest, "\n"));)
		if (strstr(line, "w-s ") || strstr(line, "wxs "))
			map_put(&mapped->names, path_name(line), mapped);
}

bool mapped_has(struct mapped *mapped, const char *name)
{
	AUTO(strv_free) struct strv entries = { 0 };
	struct err err;

	if (!mapped->filled && dir_list(AT_FDCWD, "/proc", &entries, &err) < 0)
		return true;
	mapped->filled = true;
	for (size_t i = 0; i < entries.len; i++)
		if (isdigit((unsigned char)*entries.items[i]))
			add_process(mapped, entries.items[i]);
	/* The kernel escapes a newline there. */
	return strchr(name, '\n') || map_get(&mapped->names, name);
}

void mapped_free(struct mapped *mapped)
{
	map_clear(&mapped->names, NULL);
}
