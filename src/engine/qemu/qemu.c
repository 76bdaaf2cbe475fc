#include "engine/qemu/qemu.h"

#include <sys/socket.h>

#include "base/alloc.h"
#include "base/text.h"
#include "engine/cpu.h"
#include "engine/fetch.h"
#include "engine/qemu/prepare.h"
#include "engine/qemu/snapshot.h"
#include "engine/scratch.h"

static int start(const struct engine_plan *plan, const struct view *view,
		 const struct guest_setup *setup, struct machine *machine, struct err *err)
{
	struct hardware hardware;
	const char *template = qemu_planned(plan, &hardware);

	return snapshot_restore(&hardware, template, machine, err);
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

static void examine_program(const struct policy *policy, struct findings *findings)
{
	AUTO(launch_free) struct launch launch = { 0 };
	AUTO(capture_free) struct capture capture = { 0 };
	AUTO_FREE char *path = NULL;
	struct err err;

	if (qemu_find(policy, &path, &err) == 0) {
		strv_add_all(&launch.argv, path, "--version");
		if (child_run(&launch, NULL, &capture, &err) == 0 &&
		    capture_check(&capture, path, &err) == 0) {
			const char *text = buf_text(&capture.out);

			text = text_after(text, "QEMU emulator version ") ?: text;
			findings_add(findings, "qemu", VERDICT_OK, NULL, "%s, %.*s", path,
				     (int)strcspn(text, "\n"), text);
			return;
		}
	}
	findings_add_failure(findings, "qemu", VERDICT_MISSING, &err);
}

static bool examine_kvm(struct findings *findings)
{
	AUTO(cpu_free) struct cpu cpu = { 0 };
	struct err why;
	bool usable = cpu_describe(&cpu, &why) == 0 && kvm_looks_usable(&cpu, KVM_DEVICE, &why);

	if (usable)
		findings_add(findings, "kvm", VERDICT_OK, NULL, "you may open " KVM_DEVICE);
	else
		findings_add_failure(findings, "kvm", VERDICT_LIMITED, &why);
	return usable;
}

static void examine_kernel(const struct policy *policy, struct findings *findings)
{
	AUTO(kernel_free) struct kernel kernel = { 0 };
	struct err err, unfetched;
	int r = kernel_find_local(policy, &kernel, &err);

	if (r == 0 || (r == -ENOENT && kernel_find_fetched(&kernel, &unfetched) == 0))
		findings_add(findings, "guest-kernel", VERDICT_OK, NULL, "Linux %s, %s: %s",
			     kernel.release, kernel.origin, kernel.image);
	else if (r == -ENOENT && kernel_can_fetch())
		findings_add(findings, "guest-kernel", VERDICT_OK, NULL,
			     "the first run fetches the distribution's with apt, without root");
	else
		findings_add(findings, "guest-kernel", VERDICT_MISSING,
			     "name a readable kernel with engines.qemu.kernel in your policy", "%s",
			     err.text);
}

static unsigned examine(const struct policy *policy, struct findings *findings)
{
	AUTO_FREE char *formatter = scratch_formatter();
	AUTO_FREE char *fix = install_command("e2fsprogs", "e2fsprogs");
	size_t first = findings->len;
	bool kvm = examine_kvm(findings);

	examine_program(policy, findings);
	examine_kernel(policy, findings);
	if (formatter)
		findings_add(findings, "mke2fs", VERDICT_OK, NULL, "%s", formatter);
	else
		findings_add(findings, "mke2fs", VERDICT_MISSING, fix, "mke2fs is not installed");

	const struct findings ours = { findings->items + first, findings->len - first };

	if (findings_include(&ours, VERDICT_MISSING))
		return 0;
	return BOUNDARY_BIT(BOUNDARY_EMULATED) | (kvm ? BOUNDARY_BIT(BOUNDARY_HARDWARE) : 0);
}

const struct engine engine_qemu = {
	.name = "qemu",
	.boundaries = BOUNDARY_BIT(BOUNDARY_HARDWARE) | BOUNDARY_BIT(BOUNDARY_EMULATED),
	.prepare = qemu_prepare,
	.start = start,
	.news = news,
	.resume = resume,
	.examine = examine,
};
