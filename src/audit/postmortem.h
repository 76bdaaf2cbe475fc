/* The story of an incident, from the records of its sandboxes. */
#pragma once

#include "audit/incident.h"
#include "audit/refusals.h"

/* A zeroed one is empty and ready. */
struct story {
	struct strv sandboxes; /* the latest few */
	/*
	 * What those did, other incidents included, sandbox after sandbox. Each has a bounded share
	 * of network events; `omitted` counts the lines that are left out.
	 */
	json_t *timeline;
	uint64_t omitted;
	struct refusals refusals; /* of this incident */
};

void story_free(struct story *story);
MUST_USE int story_gather(struct index *index, const struct incident *incident, struct story *story,
			  struct err *err);

/* Appends the timeline, indented. Fit for a terminal, and a code block in Markdown. */
void story_timeline(struct buf *out, const struct incident *incident, const struct story *story);
/* Appends a post-mortem draft in Markdown. It verifies the records that it quotes. */
void story_postmortem(struct buf *out, const char *dir, const struct incident *incident,
		      const struct story *story);
