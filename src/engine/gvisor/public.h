/* Of the system's trees, a guest gets only what every account may read. */
#pragma once

#include "jail/jail.h"
#include "view/view.h"

/*
 * The kernel refuses the jail's account all the rest, except what is its own or its groups'. This
 * masks that, in the view beneath `top`. Searching all of /usr would take seconds, so it looks at
 * /etc, the first levels of /usr, and everything in the directories there that the caller may
 * write.
 */
void mask_unpublished(const struct view *view, const char *top, struct jail *jail);
