#include "policy/mirrors.h"

#include "base/alloc.h"
#include "base/text.h"
#include "policy/mirror_url.h"

#define SETTINGS_MAX 4096
#define NPMRC_PATH "/etc/cordon-npmrc"

void mirrors_free(struct mirrors *mirrors)
{
	strv_free(&mirrors->rules);
	strv_free(&mirrors->host_ports);
	strv_free(&mirrors->defaults);
	strv_free(&mirrors->env);
	strv_free(&mirrors->files);
}

static void read_defaults(const char *answer, struct mirrors *mirrors)
{
	AUTO(strv_free) struct strv lines = { 0 };

	strv_split(&lines, answer, "\n");
	for (size_t i = 0; i < lines.len && mirrors->defaults.len < MIRRORS_MAX; i++)
		if (text_after(lines.items[i], "#default https://"))
			strv_add(&mirrors->defaults, text_after(lines.items[i], "#default "));
}

/* For a host that a tool uses without being told to. */
static int add_implied(struct mirrors *mirrors, const char *url, struct err *err)
{
	AUTO_FREE char *clean = NULL;

	return mirror_add_url(mirrors, url, &clean, err);
}

static int add_defaults(struct mirrors *mirrors, struct err *err)
{
	if (!mirrors->defaults.len)
		return err_set(
			err, ENOENT,
			"the tool has no mirror, and did not say which registry it has built in; allow the hosts by name");
	for (size_t i = 0; i < mirrors->defaults.len; i++)
		if (add_implied(mirrors, mirrors->defaults.items[i], err) < 0)
			return err_result(err);
	return 0;
}

/* Lines of KEY = "VALUE" or KEY='VALUE', as pip, npm and Cargo print them, for env_get(). */
static int read_settings(const char *answer, struct strv *settings, struct err *err)
{
	AUTO(strv_free) struct strv lines = { 0 };

	strv_split(&lines, answer, "\n");
	if (lines.len > SETTINGS_MAX)
		return err_set(err, E2BIG, "it has more than %d lines of settings", SETTINGS_MAX);
	for (size_t i = 0; i < lines.len; i++) {
		char *value = lines.items[i], *key = text_trim(strsep(&value, "="));
		char *end = NULL;

		if (value && *(value = text_trim(value)) && strchr("'\"", *value))
			end = strchr(value + 1, *value);
		if (end && *key != ';')
			strv_addf(settings, "%s=%.*s", key, (int)(end - value - 1), value + 1);
	}
	return 0;
}

/* The words of the setting that `pip install` would go by. */
static void pip_words(const struct strv *settings, const char *name, struct strv *words)
{
	static const char *const sections[] = { ":env:", "install", "global" };
	const char *value = NULL;

	for (size_t i = 0; !value && i < ARRAY_LEN(sections); i++) {
		AUTO_FREE char *key = xasprintf("%s.%s", sections[i], name);

		value = env_get(settings, key);
	}

	AUTO_FREE char *text = xstrdup(value ?: "");

	/* Python's escapes for white space. */
	for (char *at = text; (at = strchr(at, '\\')); at++)
		if (at[1] && strchr("nrt", at[1]))
			at[0] = at[1] = ' ';
	strv_split(words, text, " ");
}

static int read_pip_urls(const struct strv *settings, const char *name, const char *variable,
			 struct mirrors *mirrors, struct err *err)
{
	AUTO(strv_free) struct strv urls = { 0 };
	AUTO(strv_free) struct strv kept = { 0 };

	pip_words(settings, name, &urls);
	for (size_t i = 0; i < urls.len; i++) {
		char *clean;

		if (mirror_add_url(mirrors, urls.items[i], &clean, err) < 0)
			return err_result(err);
		if (clean)
			strv_take(&kept, clean);
	}

	AUTO_FREE char *value = strv_join(&kept, " ");

	if (kept.len) {
		strv_addf(&mirrors->env, "PIP_%s=%s", variable, value);
		strv_addf(&mirrors->env, "UV_%s=%s", variable, value);
	}
	return 0;
}

static int read_pip(const char *answer, struct mirrors *mirrors, struct err *err)
{
	AUTO(strv_free) struct strv settings = { 0 };
	AUTO(strv_free) struct strv index = { 0 };
	AUTO(strv_free) struct strv trusted = { 0 };

	if (read_settings(answer, &settings, err) < 0)
		return err_result(err);
	read_defaults(answer, mirrors);
	pip_words(&settings, "index-url", &index);

	/* The built-in index keeps its files on a second host, also when it is named outright. */
	bool built_in = !index.len;

	pip_words(&settings, "extra-index-url", &index);
	for (size_t i = 0; mirrors->defaults.len && i < index.len; i++)
		built_in |= text_after(index.items[i], mirrors->defaults.items[0]) != NULL;
	if ((built_in && add_defaults(mirrors, err) < 0) ||
	    read_pip_urls(&settings, "index-url", "INDEX_URL", mirrors, err) < 0 ||
	    read_pip_urls(&settings, "extra-index-url", "EXTRA_INDEX_URL", mirrors, err) < 0)
		return err_result(err);
	pip_words(&settings, "trusted-host", &trusted);

	AUTO_FREE char *hosts = strv_join(&trusted, " ");

	if (mirror_word_is_plain(hosts, " -._:[]"))
		env_set(&mirrors->env, "PIP_TRUSTED_HOST", hosts);
	return 0;
}

/* As npm's global file, so that a project's own .npmrc still comes first. */
static int read_npm(const char *answer, struct mirrors *mirrors, struct err *err)
{
	AUTO(strv_free) struct strv settings = { 0 };
	AUTO(buf_free) struct buf file = { 0 };

	read_defaults(answer, mirrors);
	if (read_settings(answer, &settings, err) < 0 ||
	    (!env_get(&settings, "registry") && add_defaults(mirrors, err) < 0))
		return err_result(err);
	for (size_t i = 0; i < settings.len; i++) {
		char *url = settings.items[i], *key = strsep(&url, "=");
		AUTO_FREE char *clean = NULL;

		if (!text_equal(key, "registry") &&
		    !(*key == '@' && text_ends_with(key, ":registry") &&
		      mirror_word_is_plain(key + 1, "-._:")))
			continue;
		if (mirror_add_url(mirrors, url, &clean, err) < 0)
			return err_result(err);
		if (clean)
			buf_printf(&file, "%s=%s\n", key, clean);
	}
	if (file.len) {
		env_set(&mirrors->files, NPMRC_PATH, buf_text(&file));
		env_set(&mirrors->env, "NPM_CONFIG_GLOBALCONFIG", NPMRC_PATH);
	}
	return 0;
}

static int read_cargo_setting(const char *key, const char *value, struct buf *file,
			      struct mirrors *mirrors, struct err *err)
{
	bool is_source = text_after(key, "source.");
	const char *sparse = text_after(value, "sparse+");
	AUTO_FREE char *clean = NULL;

	if (!mirror_word_is_plain(key, "-._"))
		return 0;
	if (is_source && text_ends_with(key, ".replace-with") && mirror_word_is_plain(value, "-_"))
		buf_printf(file, "%s = \"%s\"\n", key, value);
	if (!(is_source && text_ends_with(key, ".registry")) &&
	    !(text_after(key, "registries.") && text_ends_with(key, ".index")))
		return 0;
	if (mirror_add_url(mirrors, sparse ?: value, &clean, err) < 0)
		return err_result(err);
	if (clean)
		buf_printf(file, "%s = \"%s%s\"\n", key, sparse ? "sparse+" : "", clean);
	return 0;
}

/* Cargo looks for settings in every directory above the project, so it finds those at the root. */
static int read_cargo(const char *answer, struct mirrors *mirrors, struct err *err)
{
	AUTO(strv_free) struct strv settings = { 0 };
	AUTO(buf_free) struct buf file = { 0 };

	if (read_settings(answer, &settings, err) < 0)
		return err_result(err);
	read_defaults(answer, mirrors);
	if (!env_get(&settings, "source.crates-io.replace-with") && add_defaults(mirrors, err) < 0)
		return err_result(err);
	for (size_t i = 0; i < settings.len; i++) {
		char *value = settings.items[i], *key = strsep(&value, "=");

		if (read_cargo_setting(key, value, &file, mirrors, err) < 0)
			return err_result(err);
	}
	if (file.len)
		env_set(&mirrors->files, "/.cargo/config.toml", buf_text(&file));
	return 0;
}

static int read_go_proxies(const char *list, struct mirrors *mirrors, struct err *err)
{
	AUTO(buf_free) struct buf kept = { 0 };

	for (size_t len; *list; list += len + (list[len] != '\0')) {
		len = strcspn(list, ",|");

		AUTO_FREE char *item = xstrndup(list, len);
		bool is_word = !len || text_equal(item, "direct") || text_equal(item, "off");
		AUTO_FREE char *url =
			xasprintf("%s%s", strstr(item, "://") ? "" : "https://", item);
		AUTO_FREE char *clean = NULL;

		if (!is_word && mirror_add_url(mirrors, url, &clean, err) < 0)
			return err_result(err);
		if (is_word || clean)
			buf_printf(&kept, "%s%.1s", clean ?: item, list + len);
	}
	if (kept.len)
		env_set(&mirrors->env, "GOPROXY", buf_text(&kept));
	return 0;
}

/* One line for each variable of the question. */
static int read_go(const char *answer, struct mirrors *mirrors, struct err *err)
{
	static const char *const patterns[] = { "GOPRIVATE", "GONOPROXY", "GONOSUMDB" };
	AUTO_FREE char *copy = xstrdup(answer);
	char *rest = copy;

	read_defaults(answer, mirrors);
	if (read_go_proxies(strsep(&rest, "\n"), mirrors, err) < 0)
		return err_result(err);

	const char *sums = strsep(&rest, "\n") ?: "";
	AUTO_FREE char *sums_url = xasprintf("https://%s", sums);

	if (text_equal(sums, "off"))
		env_set(&mirrors->env, "GOSUMDB", sums);
	else if (mirror_word_is_plain(sums, "-.") && add_implied(mirrors, sums_url, err) < 0)
		return err_result(err);
	for (size_t i = 0; rest && i < ARRAY_LEN(patterns); i++) {
		const char *value = strsep(&rest, "\n");

		if (mirror_word_is_plain(value, "-._/*,"))
			env_set(&mirrors->env, patterns[i], value);
	}
	return 0;
}

/* The text of the next <name> from `*at`, which moves past it; or NULL. */
static char *next_element(const char **at, const char *name)
{
	AUTO_FREE char *opening = xasprintf("<%s>", name);
	AUTO_FREE char *closing = xasprintf("</%s>", name);
	const char *start = strstr(*at, opening);
	const char *end = start ? strstr(start, closing) : NULL;

	if (!end)
		return NULL;
	*at = end;
	start += strlen(opening);

	AUTO_FREE char *text = xstrndup(start, (size_t)(end - start));

	return xstrdup(text_trim(text));
}

static char *element(const char *xml, const char *name)
{
	return next_element(&xml, name) ?: xstrdup("");
}

static char *without_comments(const char *xml)
{
	struct buf out = { 0 };

	for (const char *start; (start = strstr(xml, "<!--"));) {
		buf_add(&out, xml, (size_t)(start - xml));
		xml = strstr(start, "-->") ?: "-->";
		xml += strlen("-->");
	}
	buf_add_text(&out, xml);
	return buf_take_text(&out);
}

/* Yields whether the mirror stands in for Maven's central repository. */
static int read_maven_mirror(const char *xml, struct buf *file, struct mirrors *mirrors,
			     struct err *err)
{
	AUTO_FREE char *id = element(xml, "id");
	AUTO_FREE char *of = element(xml, "mirrorOf");
	AUTO_FREE char *url = element(xml, "url");
	AUTO_FREE char *blocked = element(xml, "blocked");
	AUTO_FREE char *clean = NULL;
	AUTO(strv_free) struct strv covered = { 0 };

	if (text_equal(blocked, "true") || !mirror_word_is_plain(of, "-._*,!: "))
		return false;
	if (mirror_add_url(mirrors, url, &clean, err) < 0)
		return err_result(err);
	if (!clean)
		return false;
	buf_printf(file, "<mirror><id>%s</id><mirrorOf>%s</mirrorOf><url>%s</url></mirror>\n",
		   mirror_word_is_plain(id, "-._") ? id : "mirror", of, clean);
	strv_split(&covered, of, ", ");
	return !strv_contains(&covered, "!central") &&
	       (strv_contains(&covered, "central") || strv_contains(&covered, "*") ||
		strv_contains(&covered, "external:*"));
}

static int read_maven(const char *answer, struct mirrors *mirrors, struct err *err)
{
	AUTO_FREE char *xml = without_comments(answer);
	AUTO(buf_free) struct buf file = { 0 };
	bool replaced = false;

	read_defaults(answer, mirrors);
	for (const char *at = xml;;) {
		AUTO_FREE char *mirror = next_element(&at, "mirror");
		int r = mirror ? read_maven_mirror(mirror, &file, mirrors, err) : 0;

		if (r < 0)
			return r;
		if (!mirror)
			break;
		replaced |= r;
	}
	if (file.len)
		strv_addf(&mirrors->files,
			  ".m2/settings.xml=<settings><mirrors>\n%s</mirrors></settings>\n",
			  buf_text(&file));
	return replaced ? 0 : add_defaults(mirrors, err);
}

/* Lines of "URL SUITE COMPONENT". */
static int read_apt(const char *answer, struct mirrors *mirrors, struct err *err)
{
	AUTO(strv_free) struct strv lines = { 0 };
	AUTO(buf_free) struct buf file = { 0 };

	strv_split(&lines, answer, "\n");
	for (size_t i = 0; i < lines.len; i++) {
		char *rest = lines.items[i], *url = strsep(&rest, " ");
		/* A flat repository has no component, and apt leaves the placeholder. */
		const char *suite = rest ? text_trim(strsep(&rest, "$")) : "";
		AUTO_FREE char *clean = NULL;

		if (mirror_add_url(mirrors, url, &clean, err) < 0)
			return err_result(err);
		if (clean && mirror_word_is_plain(suite, "-._/+ "))
			buf_printf(&file, "deb %s %s\n", clean, suite);
	}
	if (!file.len)
		return err_set(err, ENOENT,
			       "apt has no HTTP sources here; allow the hosts by name");
	env_set(&mirrors->files, "/etc/apt/sources.list", buf_text(&file));
	return 0;
}

const struct package_tool package_tools[] = {
	{ "@pip",
	  "if command -v pip >/dev/null; then pip config list; else pip3 config list; fi || exit; "
	  "python3 -c 'from pip._internal.models.index import PyPI as p; print(\"#default\", p.url); "
	  "print(\"#default https://\" + p.file_storage_domain)' || :",
	  read_pip },
	{ "@npm",
	  "npm config list --no-update-notifier || exit; "
	  "npm config list --long --no-update-notifier | "
	  "sed -n '/^; \"default\"/,/^; \"[^d]/s/^[; ]*registry = \"\\([^\"]*\\)\".*/#default \\1/p'",
	  read_npm },
	/*
	 * A stable Cargo answers only when told that it is being bootstrapped. Its built-in index
	 * is no setting, so that is read from the program, and the host of its files from the
	 * cache.
	 */
	{ "@cargo",
	  "RUSTC_BOOTSTRAP=1 cargo -Z unstable-options config get || exit; "
	  "h=$(grep -aoh 'sparse+https://index[a-z.]*/' \"$(rustup which cargo || command -v cargo)\" | "
	  "head -n1 | cut -d/ -f3); [ -z \"$h\" ] || { echo \"#default https://$h\"; "
	  "grep -soh '\"dl\": *\"https://[^/\"]*' \"${CARGO_HOME:-$HOME/.cargo}/registry/index/$h\"-*/config.json | "
	  "sed 's/.*\"/#default /'; }",
	  read_cargo },
	{ "@go",
	  "export GOTOOLCHAIN=local; go env GOPROXY GOSUMDB GOPRIVATE GONOPROXY GONOSUMDB || exit; "
	  "GOENV=off GOPROXY= GOSUMDB= go env GOPROXY GOSUMDB | "
	  "sed 's/,.*//; s|^https://||; s|^|#default https://|'",
	  read_go },
	/* Maven would have to download a plugin to answer, so its files are read instead. */
	{ "@maven",
	  "m=$(command -v mvn) && m=$(readlink -f \"$m\"); m=${m%/bin/mvn}; "
	  "for f in ~/.m2/settings.xml \"$m/conf/settings.xml\"; do "
	  "[ ! -e \"$f\" ] || cat \"$f\" || exit; done; echo; "
	  "for f in \"$m\"/lib/maven-model-builder*.jar; do unzip -p \"$f\" '*/pom-4.0.0.xml'; done | "
	  "sed -n 's|.*<url>\\(https://[^<]*\\)</url>.*|#default \\1|p'",
	  read_maven },
	{ "@apt",
	  "command -v apt-get >/dev/null || exit 127; "
	  "t=$(apt-get indextargets --no-release-info --format '$(REPO_URI) $(RELEASE) $(COMPONENT)' "
	  "'Created-By: Packages') && printf '%s\\n' \"$t\" | uniq",
	  read_apt },
	{ 0 },
};
