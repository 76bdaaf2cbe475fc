/* Whatever a subverted stage process writes, a set that can be read holds only sound changes. */
#include "base/alloc.h"
#include "changes/control.h"
#include "changes/journal.h"
#include "changes/origin.h"
#include "fuzz.h"
#include "wire/change_check.h"

#define DATA_SIZE MIB

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t len)
{
	AUTO(set_close)
	struct change_set set = { .id = xstrdup("a"), .data_fd = -1, .lock_fd = -1 };
	struct reader log = reader_of(span_of(data, len));
	struct stage_report report;
	struct commit commits[2];
	struct err err;

	if (stage_report_parse(log.rest, &report))
		CHECK(memchr(report.text, '\0', sizeof(report.text)));
	if (journal_read_front(log.rest, commits, &err) > 0)
		CHECK(commits[0].log_size <= JOURNAL_LOG_MAX);
	if (origin_parse(log.rest, &set, &err) == 0)
		CHECK(set.workspace[0] == '/');
	if (journal_read_items(&log, DATA_SIZE, &set, &err) < 0)
		return 0;
	for (size_t i = 0; i < set.change_count; i++) {
		const struct change *change = &set.changes[i];

		CHECK(!change_path_fault(change->path) && set_find(&set, change->path) == change);
		CHECK(change->after.type != ENTRY_OTHER && change->after.mode <= ACCESSPERMS);
		CHECK(change->content.offset <= DATA_SIZE &&
		      change->content.size <= DATA_SIZE - change->content.offset);
	}
	return 0;
}
