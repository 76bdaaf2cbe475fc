/* The distribution's part of a view: /usr, and the part of /etc that its programs need. */
#pragma once

#include "view/view.h"

void view_add_system(struct view *view);
