#include "cli/result.h"

#include <fcntl.h>

#include "cli/json.h"

#define RESULT_VERSION 1

int result_open(const char *path, struct err *err)
{
	int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NOCTTY, 0666);

	return fd < 0 ? err_sys(err, "cannot write --result %s", path) : fd;
}

static json_t *describe_changes(const struct set_summary *summary)
{
	return json_pack("{sI sI sI sI sb sb}", "changed", (json_int_t)summary->changed,
			 "sensitive", (json_int_t)summary->sensitive, "ignored",
			 (json_int_t)summary->ignored, "repositories",
			 (json_int_t)summary->repositories, "complete", summary->complete,
			 "pending", summary->pending);
}

int result_write(int fd, const struct result *result, struct err *err)
{
	const struct engine_plan *engine = &result->plan->engine;
	const struct outcome *outcome = &result->outcome;
	AUTO_JSON json_t *object = json_pack("{si}", "version", RESULT_VERSION);

	json_set_text(object, "id", result->id);
	json_set_text(object, "tier", result->tier);
	json_set_text(object, "engine", engine->engine);
	json_set_text(object, "engine_version", engine->version);
	json_set_text(object, "kernel", engine->kernel);
	json_set_text(object, "boundary", engine->engine ? boundary_name(engine->boundary) : NULL);
	json_set_text(object, "workspace", result->plan->view.workspace);
	json_object_set_new(object, "exit_code", json_integer(outcome->exit_code));
	json_set_text(object, "reason", reason_name(outcome->reason));
	json_object_set_new(object, "signal",
			    outcome->signal ? json_integer(outcome->signal) : json_null());
	json_set_text(object, "message", *outcome->message ? outcome->message : NULL);
	json_object_set_new(object, "duration_ms", json_integer((json_int_t)result->duration_ms));
	json_object_set_new(object, "changes",
			    result->staged ? describe_changes(&result->summary) : json_null());
	return json_write_line(fd, object, err) < 0 ? err_wrap(err, "--result") : 0;
}
