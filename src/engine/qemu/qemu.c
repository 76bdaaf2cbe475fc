#include "engine/qemu/qemu.h"

#include <sys/socket.h>

#include "base/alloc.h"
#include "base/program.h"
#include "base/text.h"
#include "engine/qemu/clone.h"
#include "engine/qemu/save.h"

static int find(const struct policy *policy, char **path, struct err *err)
{
	if (policy->qemu)
		return hypervisor_configured("qemu", policy->qemu, path, err);
	if ((*path = program_find_file(QEMU_PROGRAM)))
		return 0;

	AUTO_FREE char *fix = install_command(QEMU_PACKAGE, QEMU_PROGRAM);

	return err_set(err, ENOTSUP, QEMU_PROGRAM " is not installed; %s", fix);
}

static int prepare(const struct policy *policy, enum boundary boundary, bool quiet,
		   struct engine_plan *plan, struct err *err)
{
	static const struct hypervisor qemu = {
		.name = "qemu",
		.warms = true,
		.find = find,
		.describe = qemu_describe,
		.make = qemu_make_template,
	};

	return hypervisor_prepare(&qemu, policy, boundary, quiet, plan, err);
}

static int start(const struct engine_plan *plan, const struct view *view,
		 const struct guest_setup *setup, struct machine *machine, struct err *err)
{
	struct hardware hardware;
	const char *template = hypervisor_planned(plan, &hardware);

	return qemu_clone(&hardware, template, machine, err);
}

/*
 * By now QEMU may be the guest's, so its words are not parsed. It writes each event whole, and the
 * worst that a false one can do is to have a running guest resumed.
 */
static enum machine_news news(struct machine *machine)
{
	static const char event[] = "\"BLOCK_IO_ERROR\"";
	char text[64 * KIB];
	ssize_t len = recv(machine->control_fd, text, sizeof(text), MSG_DONTWAIT);

	if (len == 0 || (len < 0 && errno != EAGAIN))
		return MACHINE_SILENT;
	return len > 0 && memmem(text, (size_t)len, event, strlen(event)) ? MACHINE_STALLED
									  : MACHINE_FINE;
}

static void resume(struct machine *machine)
{
	static const char command[] = "{\"execute\":\"cont\"}\n";

	send(machine->control_fd, command, strlen(command), MSG_DONTWAIT | MSG_NOSIGNAL);
}

static bool examine_program(const struct policy *policy, struct findings *findings)
{
	AUTO(launch_free) struct launch launch = { 0 };
	AUTO(capture_free) struct capture capture = { 0 };
	AUTO_FREE char *path = NULL;
	struct err err;

	if (find(policy, &path, &err) == 0) {
		strv_add_all(&launch.argv, path, "--version");
		if (child_run(&launch, NULL, &capture, &err) == 0 &&
		    capture_check(&capture, path, &err) == 0) {
			const char *text = buf_text(&capture.out);

			text = text_after(text, "QEMU emulator version ") ?: text;
			findings_add(findings, "qemu", VERDICT_OK, NULL, "%s, %.*s", path,
				     (int)strcspn(text, "\n"), text);
			return true;
		}
	}
	findings_add_failure(findings, "qemu", VERDICT_MISSING, &err);
	return false;
}

static unsigned examine(const struct policy *policy, struct findings *findings)
{
	bool installed = examine_program(policy, findings);
	unsigned offered = hypervisor_examine(policy, findings);

	return installed ? offered : 0;
}

const struct engine engine_qemu = {
	.name = "qemu",
	.boundaries = BOUNDARY_BIT(BOUNDARY_HARDWARE) | BOUNDARY_BIT(BOUNDARY_EMULATED),
	.starts_blank = true,
	.prepare = prepare,
	.start = start,
	.news = news,
	.resume = resume,
	.save = qemu_save,
	.restore = qemu_restore,
	.filter = qemu_filter,
	.examine = examine,
};
