/* Making programs in the guest trust the sandbox's certificate authority. */
#pragma once

#include "base/err.h"
#include "wire/setup.h"

/* Does nothing if there is no authority. */
MUST_USE int trust_install(const struct guest_trust *trust, struct err *err);
