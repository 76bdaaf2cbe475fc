/* Running the jailed git for diff and apply, and the empty repositories that it works in. */
#pragma once

#include <sys/stat.h>

#include "base/buf.h"
#include "view/workspace.h"

/* For all that one command asks of git about a set's commits, or for one patch. */
#define GIT_TIME_LIMIT_MS (5 * 60 * 1000)
#define GIT_FILE_SIZE_LIMIT (4 * GIB)
/* Where the jail has the git directory of `quarantine`. */
#define GIT_QUARANTINE "/quarantine"

struct git {
	const struct workspace *repository;
	/* NULL, or a repository that takes the place of the other's index and new objects. */
	const struct workspace *quarantine;
	bool writable;
	/* Killed with us, git would leave its lock files in the user's repository. */
	bool outlives_us;
	uint64_t deadline_ms;
};

/* A zeroed call has no input, and keeps the output. */
struct git_call {
	struct span input;
	const int *input_fd; /* in place of `input` */
	bool may_decline;    /* a status other than 0 is an answer, and no failure */
	int status;
	struct buf out;
};

void git_call_free(struct git_call *call);

MUST_USE int git_run_array(const struct git *git, struct git_call *call, struct err *err,
			   const char *const *args);
#define git_run(git, call, err, ...)                                                               \
	git_run_array(git, call, err, (const char *const[]){ __VA_ARGS__, NULL })

/* `*answer` becomes the line that git prints, or NULL if git says no. */
MUST_USE int git_ask_array(const struct git *git, char **answer, struct err *err,
			   const char *const *args);
#define git_ask(git, answer, err, ...)                                                             \
	git_ask_array(git, answer, err, (const char *const[]){ __VA_ARGS__, NULL })

/* Takes the next field from the front of `*rest`, up to `end` or a NUL. NULL when none is left. */
MUST_USE char *git_next_field(struct span *rest, char end);

/* One path of `git diff-tree -z --raw`. */
struct git_change {
	char old_mode[7], new_mode[7];
	char new_oid[65];
	char *path; /* one that a change may have; for the caller to free, after a failure too */
};

/* Takes the next from the front of `*rest`, into a zeroed `change`. */
MUST_USE int git_next_change(struct span *rest, struct git_change *change, struct err *err);

struct git_init {
	bool sha256;
	const struct stat *owner; /* whose it becomes, if the caller is root */
};

/* Makes an empty git directory, with no hooks and no settings but its format. */
MUST_USE int git_dir_make(int dir_fd, const char *name, const struct git_init *init,
			  struct err *err);

/* An empty repository in a set's directory, for as long as one command runs. */
struct scratch {
	struct workspace repository;
	int fd; /* of its git directory, locked */
};

/* Fills a zeroed `scratch`, and removes those that a killed command left. */
MUST_USE int scratch_make(const char *set_dir, const struct git_init *init, struct scratch *scratch,
			  struct err *err);
void scratch_remove(struct scratch *scratch);

/* Gives an open file to the owner of `like`, if the caller is root. Fails with -1 and errno. */
MUST_USE int owner_follow(int fd, const struct stat *like);
