/* What a live guest has done to files as such, whatever their names. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

#include "base/map.h"

/* A zeroed table is empty and ready. */
struct inodes {
	struct map holders; /* how many removed names keep it open */
	struct map linked;  /* those whose further names are all the guest's work */
};

void inodes_free(struct inodes *inodes);
void inodes_hold(struct inodes *inodes, const struct stat *st);
void inodes_release(struct inodes *inodes, const struct stat *st);
/* For a file without a name. Yields the room that it gives back: none while it is held. */
int64_t inodes_bury(struct inodes *inodes, const struct stat *st);

/* `st` is from before the link was made. */
void inodes_note_link(struct inodes *inodes, const struct stat *st);
/*
 * True if it has more than `names` hard links, and the others may be anywhere: in a package
 * manager's store, in another clone, or at a sensitive path.
 */
bool inodes_is_shared(const struct inodes *inodes, const struct stat *st, nlink_t names);
