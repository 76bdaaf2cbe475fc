/* Policy text that comes with Cordon. */
#pragma once

/* The first layer: it only defines profiles. */
extern const char policy_shipped_profiles[];

/* What `cordon init` writes. A line that starts "# " is prose; any other comment is a setting. */
extern const char policy_starter_project[];
extern const char policy_starter_user[];
