#include "engine/gvisor/gvisor.h"

#include <inttypes.h>
#include <sys/mount.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/io.h"
#include "base/memo.h"
#include "base/program.h"
#include "base/text.h"
#include "engine/gvisor/public.h"
#include "engine/gvisor/veil.h"
#include "engine/hosted.h"
#include "jail/annex.h"

/* Releases are named for their day. Debian 12's own, of 2022, cannot run in a user namespace. */
#define OLDEST_RUNSC "20240729"

/* In the jail. runsc gives the guest nothing but ROOT. */
#define RUNSC "/runsc"
#define BUNDLE "/bundle"
#define ROOT BUNDLE "/root"
#define JAIL_ROOT_SIZE (256 * MIB)

#define EVERY_CAPABILITY                                                                             \
	"[\"CAP_CHOWN\",\"CAP_DAC_OVERRIDE\",\"CAP_DAC_READ_SEARCH\",\"CAP_FOWNER\",\"CAP_FSETID\"," \
	"\"CAP_KILL\",\"CAP_SETGID\",\"CAP_SETUID\",\"CAP_SETPCAP\",\"CAP_SETFCAP\",\"CAP_MKNOD\","  \
	"\"CAP_NET_BIND_SERVICE\",\"CAP_NET_ADMIN\",\"CAP_SYS_ADMIN\",\"CAP_SYS_CHROOT\","           \
	"\"CAP_SYS_PTRACE\",\"CAP_SYS_NICE\",\"CAP_SYS_RESOURCE\"]"

/* runsc makes namespaces and roots of its own, and then filters of its own that are far narrower.
 */
static const char *const calls_runsc[] = { "unshare",    "setns",  "umount2",
					   "pivot_root", "chroot", NULL };

/* The machine's kept_fds, until it is bound. */
enum {
	KEPT_USER_NAMESPACE,
	KEPT_MOUNT_NAMESPACE,
	KEPT_DOOR_COUNT
};

/* runsc takes longer to say it than a container takes to start. */
static int ask_version(const char *runsc, struct capture *capture, struct err *err)
{
	AUTO(launch_free) struct launch launch = { 0 };
	AUTO(memo_free) struct memo memo = { 0 };

	strv_add_all(&launch.argv, runsc, "--version");
	memo_begin(&memo, &launch);
	if (memo_recall(&memo, &capture->out))
		return 0;
	if (child_run(&launch, NULL, capture, err) < 0 || capture_check(capture, runsc, err) < 0)
		return err_result(err);
	memo_keep(&memo, buf_span(&capture->out));
	return 0;
}

static int find_runsc(const struct policy *policy, char **path, char **version, struct err *err)
{
	AUTO(capture_free) struct capture capture = { 0 };
	AUTO_FREE char *found =
		policy->runsc ? realpath(policy->runsc, NULL) : program_find_file("runsc");
	const char *fix = "install runsc " OLDEST_RUNSC " or later (Debian 12: from backports)";

	if (!found && policy->runsc)
		return err_sys(err, "cannot run %s, which engines.gvisor.binary names",
			       policy->runsc);
	if (!found)
		return err_set(err, ENOTSUP, "gVisor is not installed; %s", fix);
	if (ask_version(found, &capture, err) < 0)
		return engine_unfit(err);

	/* "runsc version release-20240729.0", or Debian's "runsc version 0.0~20240729.0". */
	char *line = buf_text(&capture.out);

	line[strcspn(line, "\n")] = '\0';

	const char *name = text_after(line, "runsc version ") ?: line, *day = strstr(name, "20");

	if (!day || strverscmp(day, OLDEST_RUNSC) < 0)
		return err_set(err, ENOTSUP, "%s is too old (%s); %s", found, name, fix);
	*version = xstrdup(name);
	*path = TAKE(found);
	return 0;
}

static int prepare(const struct policy *policy, enum boundary boundary, bool quiet,
		   struct engine_plan *plan, struct err *err)
{
	AUTO_FREE char *runsc = NULL;

	if (find_runsc(policy, &runsc, &plan->version, err) < 0)
		return err_result(err);
	plan->boundary = boundary;
	env_set(&plan->details, DETAIL_PROGRAM, runsc);
	return hosted_prepare(policy, "gvisor", plan, err);
}

static int suits(const struct policy *policy, const struct view *view, struct err *err)
{
	AUTO_FREE char *secret = NULL;

	if (!view->live && view->hide_secrets && hosted_check_overlay(view, "gvisor", err) < 0)
		return err_result(err);
	/* A mount could cover it, but would fall off as soon as an editor on the host saved it. */
	if (view->live && veil_find_secret(view, &secret, err) < 0)
		return err_result(err);
	if (secret)
		return err_set(
			err, ENOTSUP,
			"gvisor cannot keep %s out of a live workspace; move the secret elsewhere, or stage the changes",
			secret);
	return hosted_suits(policy, view, "gvisor", err);
}

static void foretell(const struct view *view, const struct guest_setup *setup,
		     struct engine_plan *plan)
{
	const struct id_pair account = hosted_account(view);

	strv_addf(&plan->details, "live=%d", view->live);
	strv_addf(&plan->details, "uid=%u", setup->uid);
	strv_addf(&plan->details, "gid=%u", setup->gid);
	strv_addf(&plan->details, "host-uid=%u", account.uid);
	strv_addf(&plan->details, "host-gid=%u", account.gid);
}

/* An OCI runtime configuration. No name goes into it, so nothing needs quoting. */
static char *describe(const struct engine_plan *plan)
{
	return xasprintf(
		"{\"ociVersion\":\"1.0.0\",\"root\":{\"path\":\"" ROOT "\",\"readonly\":%s},"
		"\"process\":{\"cwd\":\"/\",\"user\":{\"uid\":0,\"gid\":0},"
		"\"args\":[\"" HOSTED_GUEST "\",\"" GUEST_IN_GVISOR "\",\"%s\",\"%s\",\"%s\"],"
		"\"capabilities\":{\"bounding\":" EVERY_CAPABILITY
		",\"effective\":" EVERY_CAPABILITY ",\"permitted\":" EVERY_CAPABILITY "}},"
		"\"linux\":{\"rootfsPropagation\":\"rslave\","
		"\"namespaces\":[{\"type\":\"pid\"},{\"type\":\"mount\"},"
		"{\"type\":\"network\"},{\"type\":\"ipc\"},{\"type\":\"uts\"}]}}",
		hosted_number(plan, "live") ? "false" : "true", env_get(&plan->details, "uid"),
		env_get(&plan->details, "gid"), env_get(&plan->details, "disk"));
}

/*
 * runsc tells the guest the size that it reads here, which would be the host's. Its own mounts of
 * /proc are allowed only while one is mounted with nothing covered.
 */
static int state_memory(uint64_t bytes, struct err *err)
{
	AUTO_FREE char *text = xasprintf("MemTotal: %" PRIu64 " kB\n", bytes / KIB);

	if (file_write(AT_FDCWD, "/meminfo", span_of_text(text), 0444, err) < 0)
		return err_result(err);
	if (mkdir("/whole-proc", 0755) < 0 ||
	    mount("proc", "/whole-proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL) < 0 ||
	    mount("/meminfo", "/proc/meminfo", NULL, MS_BIND, NULL) < 0)
		return err_sys(err, "cannot tell gVisor the sandbox's memory");
	return 0;
}

static int furnish(const void *context, struct err *err)
{
	static const char *const dirs[] = { "/tmp",      ROOT "/dev", ROOT "/proc",
					    ROOT "/sys", ROOT "/tmp", ROOT GUEST_VIEW };
	const struct engine_plan *plan = context;
	AUTO_FREE char *config = describe(plan);

	for (size_t i = 0; i < ARRAY_LEN(dirs); i++)
		if (dir_make_all(AT_FDCWD, dirs[i], 0755, err) < 0)
			return err_result(err);
	if (file_write(AT_FDCWD, BUNDLE "/config.json", span_of_text(config), 0600, err) < 0)
		return err_result(err);
	return state_memory(hosted_number(plan, "memory"), err);
}

static struct filter runsc_filter(bool live, const struct lease *lease)
{
	struct filter filter = hosted_filter(live, lease);

	filter.calls[ARRAY_LEN(filter.calls) - 1] = calls_runsc;
	filter.namespaces = true;
	return filter;
}

static struct filter widest_filter(enum boundary boundary)
{
	return runsc_filter(false, &(struct lease){ 0 });
}

static void add_arguments(bool live, struct strv *args)
{
	strv_add_all(args, RUNSC, "--root=/state", "--network=none", "--ignore-cgroups",
		     "--overlay2=none", "--host-uds=none", "--host-fifo=none");
	/*
	 * A mount point resists removal only by a process in its own mount namespace. runsc's file
	 * server is in that one; its kernel, which with directfs would act for itself, is not.
	 */
	if (live)
		strv_add_all(args, "--directfs=false", "--rootless");
	/* Else it would miss the pack into which the host's git has just moved an object. */
	strv_add(args, "--file-access=shared");
	strv_add_all(args, "run", "--bundle=" BUNDLE);
	strv_addf(args, "--pass-fd=%d:%d", GUEST_CHANNEL_FD, GUEST_CHANNEL_FD);
	strv_add(args, "sandbox");
}

/* With an empty view. */
static int spawn(const struct engine_plan *plan, struct machine *machine, struct err *err)
{
	const bool live = hosted_number(plan, "live");
	AUTO(door_close) struct door door = { -1, -1 };
	const struct lease lease = {
		.root_size = JAIL_ROOT_SIZE,
		.cpus = (unsigned)hosted_number(plan, "cpus"),
		.door = &door,
		.furnish = furnish,
		.context = plan,
	};
	const struct filter filter = runsc_filter(live, &lease);
	AUTO(jail_free)
	struct jail jail = {
		.filter = &filter,
		.lease = &lease,
		.uid = (uid_t)hosted_number(plan, "host-uid"),
		.gid = (gid_t)hosted_number(plan, "host-gid"),
	};

	jail_mount(&jail, JAIL_READ, env_get(&plan->details, DETAIL_PROGRAM), RUNSC);
	add_arguments(live, &jail.launch.argv);
	if (hosted_mount_guest(ROOT, &jail, err) < 0 || hosted_spawn(plan, &jail, machine, err) < 0)
		return err_result(err);
	machine->kept_fds[KEPT_USER_NAMESPACE] = fd_take(&door.user_fd);
	machine->kept_fds[KEPT_MOUNT_NAMESPACE] = fd_take(&door.mount_fd);
	machine->kept_count = KEPT_DOOR_COUNT;
	return 0;
}

static int hide_secrets(const void *context, struct err *err)
{
	const struct view *view = context;

	return view->live ? 0 : veil_lay(view, ROOT GUEST_VIEW, "/veils", err);
}

/* Closes the door behind it, so that nothing more can be mounted in the jail from outside. */
static int bind_view(const struct view *view, struct machine *machine, struct err *err)
{
	CHECK(machine->kept_count == KEPT_DOOR_COUNT);

	AUTO(door_close)
	struct door door = { machine->kept_fds[KEPT_USER_NAMESPACE],
			     machine->kept_fds[KEPT_MOUNT_NAMESPACE] };
	const struct lease lease = { .root_size = JAIL_ROOT_SIZE,
				     .furnish = hide_secrets,
				     .context = view };
	AUTO(jail_free) struct jail annex = { .lease = &lease, .is_annex = true };

	machine->kept_count = 0;
	if (hosted_mount_view(view, ROOT, &annex, err) < 0)
		return err_result(err);
	mask_unpublished(view, ROOT GUEST_VIEW, &annex);
	return jail_annex(&door, &annex, ROOT GUEST_VIEW, err);
}

/* The view is built while runsc starts. */
static int start(const struct engine_plan *plan, const struct view *view,
		 const struct guest_setup *setup, struct machine *machine, struct err *err)
{
	if (spawn(plan, machine, err) < 0 || (view && bind_view(view, machine, err) < 0))
		return err_result(err);
	return hosted_wake(plan, machine, err);
}

static unsigned examine(const struct policy *policy, struct findings *findings)
{
	AUTO(engine_plan_free) struct engine_plan plan = { 0 };
	struct err err;

	if (prepare(policy, BOUNDARY_USERSPACE_KERNEL, true, &plan, &err) < 0) {
		findings_add_failure(findings, "gvisor", VERDICT_MISSING, &err);
		return 0;
	}
	findings_add(findings, "gvisor", VERDICT_OK, NULL, "%s, %s",
		     env_get(&plan.details, DETAIL_PROGRAM), plan.version);
	return engine_gvisor.boundaries;
}

const struct engine engine_gvisor = {
	.name = "gvisor",
	.boundaries = BOUNDARY_BIT(BOUNDARY_USERSPACE_KERNEL),
	.mounts_view = true,
	.own_inodes = true,
	.starts_blank = true,
	.suits = suits,
	.prepare = prepare,
	.foretell = foretell,
	.start = start,
	.bind = bind_view,
	.filter = widest_filter,
	.examine = examine,
};
