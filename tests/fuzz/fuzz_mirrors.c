/* Whatever a tool answers, its rules name single hosts, and no URL for the guest has a login. */
#include <string.h>

#include "base/alloc.h"
#include "fuzz.h"
#include "policy/mirrors.h"

static void check_no_login(const struct strv *settings)
{
	for (size_t i = 0; i < settings->len; i++)
		for (const char *at = settings->items[i]; (at = strstr(at, "://")); at++)
			CHECK(at[strcspn(at, "@\n")] != '@');
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t len)
{
	AUTO_FREE char *answer = xstrndup(len ? (const char *)data : "", len);

	for (const struct package_tool *tool = package_tools; tool->name; tool++) {
		AUTO(mirrors_free) struct mirrors mirrors = { 0 };
		struct err err;

		if (tool->read(answer, &mirrors, &err) < 0)
			continue;
		for (size_t i = 0; i < mirrors.rules.len; i++)
			CHECK(!strpbrk(mirrors.rules.items[i], "*/@"));
		check_no_login(&mirrors.env);
		check_no_login(&mirrors.files);
	}
	return 0;
}
