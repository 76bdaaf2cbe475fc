#include "view/system.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/path.h"
#include "view/expose.h"

/* clang-format off */
static const char *const tops[] = {
	"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", NULL
};

/*
 * Nothing here holds credentials or says which machine this is. That rules out pip.conf, npmrc,
 * gitconfig, environment, profile.d, apt, ssh, hosts and machine-id.
 */
static const char *const etc_names[] = {
	/* The loader, the C library and the system's identity. */
	"alternatives", "ld.so.cache", "ld.so.conf", "ld.so.conf.d", "locale.alias", "localtime",
	"timezone", "protocols", "services", "rpc", "os-release", "*-release", "debian_version",
	/* Shells, terminals and common tools. */
	"inputrc", "shells", "terminfo", "magic", "mime.types", "fonts", "groff", "manpath.config",
	"vim", "nanorc", "xml", "sgml", "ImageMagick-*", "papersize", "texmf",
	/* Languages. */
	"python[23]", "python[23].*", "perl", "java-*", "R", "mono", "tcltk", "matplotlibrc",
	/* Trust anchors. */
	"ca-certificates", "crypto-policies",
	NULL
};

static const char *const etc_paths[] = {
	"/etc/ssl/certs", "/etc/ssl/cert.pem", "/etc/ssl/openssl.cnf", "/etc/pki/ca-trust",
	"/etc/pki/tls/certs", "/etc/pki/tls/cert.pem", "/etc/pki/tls/openssl.cnf",
	"/etc/maven/m2.conf", "/etc/maven/logging",
	NULL
};

static const char *const credentials[] = {
	"{,local/}etc/{npmrc,gitconfig,pip.conf}", "{,local/}pip.conf",
	"local/cargo/{credentials,config}{,.toml}", "lib/R/etc/Renviron.site",
	NULL
};
/* clang-format on */

/* A link stays a link: where it leads is in the view only if that is listed too. */
static void add_public(struct view *view, const char *path)
{
	AUTO_FREE char *parent = path_parent(path);
	AUTO_FREE char *real_parent = view_resolve(view, parent);
	char text[PATH_MAX] = "";

	if (!real_parent || strcmp(parent, real_parent) != 0 || view_tree_of(view, path))
		return;
	if (readlink(path, text, sizeof(text) - 1) > 0)
		view_add_tree(view, TREE_LINK, path, text);
	else if (file_exists(path))
		view_add_tree(view, TREE_PUBLIC, path, NULL);
}

static bool is_allowed(const char *name)
{
	for (const char *const *pattern = etc_names; *pattern; pattern++)
		if (fnmatch(*pattern, name, 0) == 0)
			return true;
	return false;
}

void view_add_system(struct view *view)
{
	AUTO(strv_free) struct strv names = { 0 };
	struct err ignored;

	for (const char *const *path = tops; *path; path++)
		add_public(view, *path);
	for (const char *const *path = etc_paths; *path; path++)
		add_public(view, *path);
	(void)!dir_list(AT_FDCWD, "/etc", &names, &ignored);
	for (size_t i = 0; i < names.len; i++) {
		AUTO_FREE char *path = path_join("/etc", names.items[i]);

		if (is_allowed(names.items[i]))
			add_public(view, path);
	}
	view_mask(view, "/usr", credentials);
}
