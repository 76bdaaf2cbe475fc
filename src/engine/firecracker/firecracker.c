#include "engine/firecracker/firecracker.h"

#include <sys/socket.h>

#include "base/alloc.h"
#include "base/program.h"
#include "engine/firecracker/api.h"
#include "engine/firecracker/boot.h"
#include "engine/firecracker/clone.h"
#include "engine/firecracker/program.h"
#include "engine/firecracker/spawn.h"

#define CPUS_MAX 32

static int find(const struct policy *policy, char **path, struct err *err)
{
	if (policy->firecracker)
		return hypervisor_configured("firecracker", policy->firecracker, path, err);
	if ((*path = program_find_file("firecracker")))
		return 0;
	return err_set(
		err, ENOTSUP,
		"firecracker is not installed; put a release's binary in /usr/local/bin, or name it with engines.firecracker.binary in your policy");
}

static int prepare(const struct policy *policy, enum boundary boundary, bool quiet,
		   struct engine_plan *plan, struct err *err)
{
	static const struct hypervisor firecracker = {
		.name = "firecracker",
		.cpus_max = CPUS_MAX,
		.find = find,
		.make = firecracker_make,
	};

	return hypervisor_prepare(&firecracker, policy, boundary, quiet, plan, err);
}

static int start(const struct engine_plan *plan, const struct view *view,
		 const struct guest_setup *setup, struct machine *machine, struct err *err)
{
	struct hardware hardware;
	const char *template = hypervisor_planned(plan, &hardware);

	return clone_template(&hardware, template, machine, err);
}

/*
 * A save resumes the VM itself unless its client dies, and resuming one that runs hangs its vsock
 * in 1.16. So this only asks, and news() acts on the answer.
 */
static void resume(struct machine *machine)
{
	api_send_query(machine->control_fd);
}

static enum machine_news news(struct machine *machine)
{
	static const char paused[] = "\"Paused\"";
	char answers[4 * KIB];
	ssize_t len = recv(machine->control_fd, answers, sizeof(answers), MSG_DONTWAIT);

	if (len > 0 && memmem(answers, (size_t)len, paused, strlen(paused)))
		api_send_resume(machine->control_fd);
	return len == 0 || (len < 0 && errno != EAGAIN) ? MACHINE_SILENT : MACHINE_FINE;
}

static bool examine_program(const struct policy *policy, struct findings *findings)
{
	AUTO_FREE char *path = NULL;
	AUTO_FREE char *version = NULL;
	struct err err;
	int filtered;

	if (find(policy, &path, &err) < 0 || firecracker_version(path, &version, &err) < 0 ||
	    (filtered = firecracker_has_filter(path, &err)) < 0) {
		/* QEMU gives the same boundary, so only a program that policy names is missed. */
		findings_add_failure(findings, "firecracker",
				     policy->firecracker ? VERDICT_MISSING : VERDICT_LIMITED, &err);
		return false;
	}
	if (filtered)
		findings_add(findings, "firecracker", VERDICT_OK, NULL,
			     "%s, %s, with its seccomp filter", path, version);
	else
		findings_add(
			findings, "firecracker", VERDICT_LIMITED,
			"install a release's binary; debug builds and those for glibc have none",
			"%s, %s, was built without its seccomp filter, so only Cordon's holds it",
			path, version);
	return true;
}

static unsigned examine(const struct policy *policy, struct findings *findings)
{
	/* The qemu engine reports these. */
	AUTO(findings_free) struct findings shared = { 0 };

	if (!examine_program(policy, findings))
		return 0;
	return hypervisor_examine(policy, &shared) & BOUNDARY_BIT(BOUNDARY_HARDWARE);
}

const struct engine engine_firecracker = {
	.name = "firecracker",
	.boundaries = BOUNDARY_BIT(BOUNDARY_HARDWARE),
	.starts_blank = true,
	.prepare = prepare,
	.start = start,
	.filter = firecracker_filter,
	.news = news,
	.resume = resume,
	.save = clone_save,
	.restore = clone_restore,
	.examine = examine,
};
