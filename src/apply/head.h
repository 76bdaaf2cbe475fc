/* Taking the host's HEAD, branch and index to where the guest's HEAD ended, if nothing is lost. */
#pragma once

#include "apply/git.h"
#include "wire/change.h"

/* A zeroed move is empty and ready. */
struct head_move {
	const char *branch;    /* the bundle's */
	const char *to;        /* the bundle's HEAD */
	char *from;            /* the host's HEAD; NULL before its first commit */
	char *tip;             /* of `branch` on the host; NULL if there is none */
	bool switches;         /* the host has something else checked out */
	const char *obstacle;  /* why the host stays as it is, or NULL */
	struct buf index_info; /* for `git update-index -z --index-info` */
};

void head_move_free(struct head_move *move);

/* `git` must have the bundle's objects. Leaves `index_info` to the caller. */
MUST_USE int head_plan(const struct git *git, const struct bundle *bundle, struct timespec started,
		       struct head_move *move, struct err *err);
/* Touches no file of the work tree. After an interruption, a new plan finishes the job. */
MUST_USE int head_apply(const struct git *git, const struct head_move *move, const char *reason,
			struct err *err);
