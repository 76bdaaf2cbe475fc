#include "engine/findings.h"

#include <unistd.h>

#include "base/alloc.h"
#include "base/buf.h"
#include "base/program.h"

void findings_free(struct findings *findings)
{
	for (size_t i = 0; i < findings->len; i++) {
		free(findings->items[i].detail);
		free(findings->items[i].fix);
	}
	free(findings->items);
	*findings = (struct findings){ 0 };
}

void findings_add(struct findings *findings, const char *check, enum verdict verdict,
		  const char *fix, const char *format, ...)
{
	struct buf detail = { 0 };
	va_list args;

	va_start(args, format);
	buf_vprintf(&detail, format, args);
	va_end(args);
	*ARRAY_PUSH(findings->items, findings->len) =
		(struct finding){ check, verdict, buf_take_text(&detail),
				  fix ? xstrdup(fix) : NULL };
}

void findings_add_failure(struct findings *findings, const char *check, enum verdict verdict,
			  const struct err *err)
{
	const char *remedy = strstr(err->text, "; ");
	int len = (int)(remedy ? (size_t)(remedy - err->text) : strlen(err->text));

	findings_add(findings, check, verdict, remedy ? remedy + 2 : NULL, "%.*s", len, err->text);
}

bool findings_include(const struct findings *findings, enum verdict verdict)
{
	for (size_t i = 0; i < findings->len; i++)
		if (findings->items[i].verdict == verdict)
			return true;
	return false;
}

char *install_command(const char *apt_package, const char *other_package)
{
	static const char *const managers[][2] = {
		{ "apt-get", "install --no-install-recommends" },
		{ "dnf", "install" },
		{ "zypper", "install" },
		{ "pacman", "-S" },
	};

	for (size_t i = 0; i < ARRAY_LEN(managers); i++) {
		AUTO_FREE char *found = program_find(managers[i][0]);

		if (found)
			return xasprintf("run `%s%s %s %s`", geteuid() ? "sudo " : "",
					 managers[i][0], managers[i][1],
					 i == 0 ? apt_package : other_package);
	}
	return xasprintf("install the package %s", other_package);
}
