/*
 * Where in the records each entry is. It holds nothing that they do not, is brought up to date by
 * queries and never by a sandbox, and is built anew whenever it is missing or damaged.
 */
#pragma once

#include <sqlite3.h>
#include <time.h>

#include "audit/filter.h"
#include "audit/reader.h"

struct index {
	sqlite3 *db;
	const char *dir;
	struct timespec listed; /* the directory's time when it was last listed, or zero */
};

/* Opens it and catches up. Where it cannot be written, it is made in memory. */
MUST_USE int index_open(struct index *index, const char *dir, bool rebuild, struct err *err);
MUST_USE int index_sync(struct index *index, struct err *err);
void index_close(struct index *index);

struct index_query {
	const struct entry_filter *filter;
	const char *workspace; /* or NULL */
	uint64_t limit;        /* the newest so many, or 0 for all */
	uint64_t seen; /* each query moves it on, so that the next yields only what is new */
	void (*visit)(const struct record_line *line, void *context);
	void *context;
};

/* Oldest first. */
MUST_USE int index_query(struct index *index, struct index_query *query, struct err *err);

/* For the other queries of this folder. */
void statement_close(sqlite3_stmt **statement);
#define AUTO_STATEMENT AUTO(statement_close) sqlite3_stmt *

/*
 * Prepares `sql` unless `*statement` holds it already, and binds the parameters that `types` lists:
 * t for text or NULL, which must outlast the statement's use, and n for uint64_t.
 */
MUST_USE int index_bind(struct index *index, sqlite3_stmt **statement, struct err *err,
			const char *sql, const char *types, ...);
/* Describes what SQLite last refused. */
int index_fail(struct index *index, struct err *err);
/* Yields 1 for a row, and 0 at the end. */
MUST_USE int index_step(struct index *index, sqlite3_stmt *statement, struct err *err);
/* The empty string for NULL. */
const char *column_text(sqlite3_stmt *statement, int column);
uint64_t column_count(sqlite3_stmt *statement, int column);
