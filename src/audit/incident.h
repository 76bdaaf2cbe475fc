/*
 * An incident is the unexplained refusals of one destination, in any sandbox, up to the moment that
 * somebody closes it. The next one opens another. All of that follows from the records.
 */
#pragma once

#include "audit/index.h"
#include "policy/policy.h"

struct incident {
	char *id, *destination;
	uint64_t first_us, last_us;
	uint64_t refusals, sandboxes;
	uint64_t closed_us; /* 0 while it is open */
	char *reason;
};

struct incidents {
	struct incident *items;
	size_t len;
};

void incidents_free(struct incidents *incidents);
/* Closed ones too, by their last refusal. With a `sandbox`, only those that it had a part in. */
MUST_USE int incidents_list(struct index *index, const char *sandbox, struct incidents *incidents,
			    struct err *err);
/* By the start of its ID, or the latest of a destination. */
MUST_USE int incidents_find(const struct incidents *incidents, const char *typed,
			    const struct incident **found, struct err *err);

/* The latest `limit`, oldest first. */
MUST_USE int incident_sandboxes(struct index *index, const struct incident *incident,
				uint64_t limit, struct strv *ids, struct err *err);
bool incident_includes(const struct incident *incident, const json_t *entry);
MUST_USE json_t *incident_json(const struct incident *incident);

/* Writes a record of its own. */
MUST_USE int incident_close(const char *dir, const struct incident *incident, const char *reason,
			    enum record_forward forward, struct err *err);
