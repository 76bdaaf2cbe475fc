#include "audit/store.h"

#include <time.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/dirs.h"
#include "base/fs.h"
#include "base/io.h"
#include "base/path.h"
#include "base/random.h"
#include "base/text.h"

#define LOG_SUFFIX ".jsonl"
#define KEY_PREFIX "cordon record key 1 "
#define ID_CHARACTERS "abcdefghijklmnopqrstuvwxyz0123456789-"
#define DAY_S 86400

int store_dir(char **dir, struct err *err)
{
	return cordon_subdir(DIR_STATE, "records", dir, err);
}

char *store_log_path(const char *dir, const char *id)
{
	return xasprintf("%s/%s" LOG_SUFFIX, dir, id);
}

char *store_mark_path(const char *dir, const char *id)
{
	return xasprintf("%s/%s.mark", dir, id);
}

char *store_index_path(const char *dir)
{
	return path_join(dir, "index.sqlite");
}

/* Of several first runs at once, one wins, and nobody sees half a key. */
static int create_user_key(const char *path, struct err *err)
{
	AUTO_FREE char *seed = random_hex(crypto_sign_SEEDBYTES);
	AUTO_FREE char *text = xasprintf(KEY_PREFIX "%s\n", seed);
	AUTO_FREE char *suffix = random_hex(6);
	AUTO_FREE char *draft = xasprintf("%s.%s", path, suffix);
	int r = file_replace(AT_FDCWD, draft, span_of_text(text), 0600, err);

	if (r == 0 && link(draft, path) < 0 && errno != EEXIST)
		r = err_sys(err, "cannot write %s", path);
	unlink(draft);
	return r;
}

static int load_user_key(const char *dir, bool create, struct secret_key *key, struct err *err)
{
	AUTO_FREE char *path = path_join(dir, "key");
	AUTO(buf_free) struct buf text = { 0 };
	uint8_t seed[crypto_sign_SEEDBYTES];
	struct public_key public;

	if (sodium_init() < 0)
		return err_set(err, EIO, "cannot start libsodium");
	if ((create && !file_exists(path) && create_user_key(path, err) < 0) ||
	    file_read(AT_FDCWD, path, KIB, &text, err) < 0)
		return err_result(err);

	const char *digits = text_after(text_trim(buf_text(&text)), KEY_PREFIX);

	if (!digits || !hex_decode(span_of_text(digits), seed, sizeof(seed)))
		return err_set(
			err, EBADMSG,
			"the key %s is damaged; restore it, or remove it and give up verifying the records that it signed",
			path);
	crypto_sign_seed_keypair(public.bytes, key->bytes, seed);
	return 0;
}

int store_make_key(const char *dir, const char *id, struct record_key *key, struct err *err)
{
	struct secret_key user;

	if (load_user_key(dir, true, &user, err) < 0)
		return err_result(err);
	record_key_make(&user, id, key);
	return 0;
}

int store_user_key(const char *dir, struct public_key *key, struct err *err)
{
	struct secret_key user;

	if (load_user_key(dir, false, &user, err) < 0)
		return err_result(err);
	*key = public_key_of(&user);
	return 0;
}

int store_list(const char *dir, struct strv *ids, struct err *err)
{
	AUTO(strv_free) struct strv names = { 0 };

	if (dir_list(AT_FDCWD, dir, &names, err) < 0)
		return err_result(err);
	for (size_t i = 0; i < names.len; i++) {
		size_t len = strspn(names.items[i], ID_CHARACTERS);

		if (len > 0 && text_equal(names.items[i] + len, LOG_SUFFIX))
			strv_take(ids, xstrndup(names.items[i], len));
	}
	strv_sort(ids);
	return 0;
}

int store_find(const char *dir, const char *typed, char **id, struct err *err)
{
	AUTO_FREE char *path = store_log_path(dir, typed);
	AUTO(strv_free) struct strv ids = { 0 };
	const char *found = NULL;

	if (!*typed || typed[strspn(typed, ID_CHARACTERS)])
		return err_set(err, EINVAL, "'%s' is not the ID of a sandbox", typed);
	if (file_exists(path))
		found = typed;
	else if (store_list(dir, &ids, err) < 0)
		return err_result(err);
	for (size_t i = 0; i < ids.len; i++) {
		if (!text_after(ids.items[i], typed) || text_after(ids.items[i], CLOSURE_PREFIX))
			continue;
		if (found)
			return err_set(err, EINVAL, "'%s' could be %s or %s; give more of it",
				       typed, found, ids.items[i]);
		found = ids.items[i];
	}
	if (!found)
		return err_set(err, ENOENT, "there is no record of '%s' in %s", typed, dir);
	*id = xstrdup(found);
	return 0;
}

int log_lock(int fd)
{
	return fcntl(fd, F_OFD_SETLK, &(struct flock){ .l_type = F_WRLCK });
}

bool log_has_writer(int fd)
{
	struct flock probe = { .l_type = F_RDLCK };

	return fcntl(fd, F_OFD_GETLK, &probe) == 0 && probe.l_type != F_UNLCK;
}

int store_remove(const char *dir, const char *id)
{
	AUTO_FREE char *log = store_log_path(dir, id);
	AUTO_FREE char *mark = store_mark_path(dir, id);

	if (unlink(log) < 0 && errno != ENOENT)
		return -1;
	return unlink(mark) < 0 && errno != ENOENT ? -1 : 0;
}

/* Yields 1 if it removed the record. */
static int prune_one(const char *dir, const char *id, uint64_t retention_s, struct err *err)
{
	AUTO_FREE char *log = store_log_path(dir, id);
	time_t now = time(NULL);
	AUTO_CLOSE int fd = -1;
	struct stat st;

	/* A closure must outlast the refusals that it closed, whose sandbox may have run on. */
	if (text_after(id, CLOSURE_PREFIX))
		retention_s += (uint64_t)30 * DAY_S;
	if (stat(log, &st) < 0 || st.st_mtime > now || (uint64_t)(now - st.st_mtime) < retention_s)
		return 0;
	fd = open(log, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	if (fd >= 0 && log_has_writer(fd))
		return 0;
	return store_remove(dir, id) < 0 ? err_sys(err, "cannot remove %s", log) : 1;
}

int store_prune(const char *dir, uint64_t retention_ms, uint64_t *removed, struct err *err)
{
	AUTO(strv_free) struct strv ids = { 0 };

	*removed = 0;
	if (store_list(dir, &ids, err) < 0)
		return err_result(err);
	for (size_t i = 0; i < ids.len; i++) {
		int r = prune_one(dir, ids.items[i], retention_ms / 1000, err);

		if (r < 0)
			return r;
		*removed += (uint64_t)r;
	}
	return 0;
}

bool store_prune_is_due(const char *dir)
{
	AUTO_FREE char *path = path_join(dir, "pruned");
	AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
	struct stat st;

	return fd >= 0 && log_lock(fd) == 0 && fstat(fd, &st) == 0 &&
	       llabs(time(NULL) - st.st_mtime) >= DAY_S && futimens(fd, NULL) == 0;
}
