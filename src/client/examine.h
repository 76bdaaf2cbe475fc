/* Examining the host for all that a sandbox needs. No check depends on another's passing. */
#pragma once

#include "engine/findings.h"

/* The last findings say, for each tier, what it would run behind. */
void examine_host(struct findings *findings);
