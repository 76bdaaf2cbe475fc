#include "audit/notifier.h"

#include <unistd.h>

#include "audit/entry.h"
#include "base/child.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/say.h"

#define PACKET_MAX (64 * KIB)
#define PATIENCE_MS 60000

static int notify(const struct strv *command, struct span line, struct err *err)
{
	AUTO(launch_free) struct launch launch = { 0 };
	AUTO(capture_free) struct capture capture = { .deadline_ms = clock_now_ms() + PATIENCE_MS };
	AUTO_CLOSE int input_fd = memory_file(line);

	if (input_fd < 0)
		return err_sys(err, "cannot hold the incident");
	strv_extend(&launch.argv, command);
	strv_add_array(&launch.env, (const char *const *)environ);
	launch_pass_fd(&launch, input_fd, STDIN_FILENO);
	if (child_run(&launch, NULL, &capture, err) < 0)
		return err_result(err);
	return capture_check(&capture, command->items[0], err);
}

void notifier_serve(int fd, const struct strv *command)
{
	static uint8_t packet[PACKET_MAX];
	struct err err;

	for (ssize_t len; (len = read_some(fd, packet, sizeof(packet))) > 0;)
		if (notify(command, span_of(packet, (size_t)len), &err) < 0)
			say("%s: the notifier failed: %s", time_format_short(time_now_us()).text,
			    err.text);
}
