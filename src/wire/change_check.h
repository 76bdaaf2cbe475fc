/* Which paths and refs may be staged. Each *_fault() yields the reason why not, or NULL. */
#pragma once

#include "wire/change.h"

/* Whether some file system would take this one component for ".git". */
bool name_is_dot_git(struct span name);

const char *change_path_fault(const char *path);
const char *link_text_fault(struct span text);
/* For a branch or a tag, with its "refs/" prefix. */
const char *ref_name_fault(const char *name);
const char *bundle_fault(const struct bundle *bundle);
