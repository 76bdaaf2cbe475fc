/* Starting the file server in a jail that holds the view. */
#pragma once

#include "base/child.h"
#include "view/view.h"

/* The file server finds the view, from view_put(), in a file at this descriptor. */
#define FILES_VIEW_FD 3

/*
 * `fuse_fd` is a stream socket that carries the guest's FUSE requests and their replies. The server
 * ends when it closes. If the guest misbehaves, the server writes the reason, unescaped and without
 * a prefix, to `errors_fd` and exits. Both descriptors stay the caller's.
 */
MUST_USE int view_serve(const struct view *view, int fuse_fd, int errors_fd, struct child *server,
			struct err *err);
