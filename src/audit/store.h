/* The directory that holds every record, the user's key and the index. */
#pragma once

#include "audit/seal.h"
#include "base/err.h"

/* A record with such an ID holds the closing of an incident, not a sandbox. */
#define CLOSURE_PREFIX "closed-"

/* Makes it if it is missing. */
MUST_USE int store_dir(char **dir, struct err *err);
MUST_USE char *store_log_path(const char *dir, const char *id);
MUST_USE char *store_mark_path(const char *dir, const char *id);
MUST_USE char *store_index_path(const char *dir);

/* Makes a key for the record `id`, and the user's key if there is none yet. */
MUST_USE int store_make_key(const char *dir, const char *id, struct record_key *key,
			    struct err *err);
MUST_USE int store_user_key(const char *dir, struct public_key *key, struct err *err);

/* Appends every ID, sorted. */
MUST_USE int store_list(const char *dir, struct strv *ids, struct err *err);
/* The one record whose ID is, or starts with, `typed`. */
MUST_USE int store_find(const char *dir, const char *typed, char **id, struct err *err);

/* A writer holds a lock on its log until it ends. */
MUST_USE int log_lock(int fd);
bool log_has_writer(int fd);

/* Both files of a record. Fails with -1 and errno. */
int store_remove(const char *dir, const char *id);
/* Removes the records that nothing has written to for `retention_ms`, and counts them. */
MUST_USE int store_prune(const char *dir, uint64_t retention_ms, uint64_t *removed,
			 struct err *err);
/* True once a day, for one caller. */
bool store_prune_is_due(const char *dir);
