#include "guest/trust.h"

#include <sys/mount.h>
#include <unistd.h>

#include "base/fs.h"

/* The toolchains are read-only, so their stores are covered and not changed. */
static int install(const char *path, const struct buf *contents, const struct strv *covered,
		   struct err *err)
{
	if (contents->len && file_write(AT_FDCWD, path, buf_span(contents), 0644, err) < 0)
		return err_result(err);
	for (size_t i = 0; i < covered->len; i++)
		if (mount(path, covered->items[i], NULL, MS_BIND, NULL) < 0 && errno != ENOENT &&
		    errno != EACCES && errno != ENOTDIR)
			return err_sys(err, "cannot cover %s", covered->items[i]);
	return 0;
}

int trust_install(const struct guest_trust *trust, struct err *err)
{
	if (!trust->authority.len)
		return 0;
	if (dir_make_all(AT_FDCWD, GUEST_TRUST_DIR, 0755, err) < 0 ||
	    install(GUEST_AUTHORITY, &trust->authority, &(struct strv){ 0 }, err) < 0 ||
	    install(GUEST_BUNDLE, &trust->bundle, &trust->bundle_paths, err) < 0)
		return err_result(err);
	/* Where a program with an OpenSSL of its own looks, such as Node or uv's Python. */
	if (symlink(GUEST_BUNDLE, "/etc/ssl/cert.pem") < 0 && errno != EEXIST && errno != ENOENT &&
	    errno != EROFS)
		return err_sys(err, "cannot make /etc/ssl/cert.pem");
	return install(GUEST_JAVA_STORE, &trust->java_store, &trust->java_store_paths, err);
}
