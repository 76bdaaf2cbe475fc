/* User namespaces: who is who inside one, and why a host might refuse to make one. */
#pragma once

#include <sys/types.h>

#include "base/err.h"

/*
 * Maps the caller's IDs to themselves in the namespace of `pid`. Root maps every ID, so that files
 * show their real owners; for anybody else, other owners show as the overflow ID (65534).
 */
MUST_USE int userns_map_ids(pid_t pid, struct err *err);

struct id_pair {
	uid_t uid;
	gid_t gid;
};

/* Gives the namespace of `pid` one account. */
MUST_USE int userns_map_one(pid_t pid, struct id_pair inside, struct id_pair outside,
			    struct err *err);
/* Yields a descriptor of a new namespace with that one account and no process. */
MUST_USE int userns_open(struct id_pair inside, struct id_pair outside, struct err *err);

/* A host setting that forbids user namespaces, and how to mend it. */
struct userns_obstacle {
	const char *setting; /* a file under /proc/sys */
	const char *value;   /* that forbids */
	bool spares_root;
	const char *cause;
	const char *fix;
};

/* The first that holds under `sysctl_dir`, normally /proc/sys; or NULL. */
const struct userns_obstacle *userns_find_obstacle(const char *sysctl_dir, bool is_root);

/* Adds the obstacle, if there is one that fits, to a jail's failure. Yields its negative code. */
MUST_USE int userns_explain(struct err *err);
