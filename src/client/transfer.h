/* Copying files into and out of a running sandbox. */
#pragma once

#include "client/handle.h"

/* A relative path inside starts at the workspace. Both act as `cp -R` does on links and names. */
MUST_USE int transfer_in(struct handle *handle, const char *source, const char *destination,
			 struct err *err);
/* What the guest sends is read by a confined process, and appears only once it is whole. */
MUST_USE int transfer_out(struct handle *handle, const char *source, const char *destination,
			  struct err *err);
