#include "cli/json.h"

#include "base/alloc.h"
#include "base/io.h"

int json_write_line(int fd, const json_t *value, struct err *err)
{
	AUTO_FREE char *text = json_dumps(value, JSON_COMPACT | JSON_ENSURE_ASCII);

	CHECK(text);

	AUTO_FREE char *line = xasprintf("%s\n", text);

	return write_all(fd, line, strlen(line)) < 0 ? err_sys(err, "cannot write JSON") : 0;
}
