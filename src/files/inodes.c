#include "files/inodes.h"

#include "base/alloc.h"

static char *key_of(const struct stat *st)
{
	return xasprintf("%jx:%jx", (uintmax_t)st->st_dev, (uintmax_t)st->st_ino);
}

void inodes_free(struct inodes *inodes)
{
	map_clear(&inodes->holders, free);
	map_clear(&inodes->linked, NULL);
}

void inodes_hold(struct inodes *inodes, const struct stat *st)
{
	AUTO_FREE char *key = key_of(st);
	size_t *count = map_get(&inodes->holders, key) ?: xcalloc(1, sizeof(*count));

	++*count;
	map_put(&inodes->holders, key, count);
}

void inodes_release(struct inodes *inodes, const struct stat *st)
{
	AUTO_FREE char *key = key_of(st);
	size_t *count = map_get(&inodes->holders, key);

	if (count && --*count == 0)
		free(map_remove(&inodes->holders, key));
}

int64_t inodes_bury(struct inodes *inodes, const struct stat *st)
{
	AUTO_FREE char *key = key_of(st);

	if (map_get(&inodes->holders, key))
		return 0;
	map_remove(&inodes->linked, key);
	return st->st_size;
}

void inodes_note_link(struct inodes *inodes, const struct stat *st)
{
	AUTO_FREE char *key = key_of(st);

	if (S_ISREG(st->st_mode) && st->st_nlink == 1)
		map_put(&inodes->linked, key, inodes);
}

bool inodes_is_shared(const struct inodes *inodes, const struct stat *st, nlink_t names)
{
	if (!S_ISREG(st->st_mode) || st->st_nlink <= names)
		return false;

	AUTO_FREE char *key = key_of(st);

	return !map_get(&inodes->linked, key);
}
