/* cordon-warden: see changes/warden.h. It reads names and links that a hostile guest has made. */
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <sys/inotify.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/io.h"
#include "base/path.h"
#include "base/random.h"
#include "base/say.h"
#include "base/text.h"
#include "changes/control.h"
#include "changes/warden.h"
#include "view/serve.h"
#include "view/walk.h"

#define NAME_PART_MAX 200

struct warden {
	struct view view;
	struct live_rules rules;
	struct map guarded;     /* to its status at the start */
	struct map known_links; /* to its text */
	bool found;             /* something, in this pass */
	struct err failure;     /* the first; the pass goes on, for the sake of the rest */
};

static void report(enum stage_report_kind kind, const char *text)
{
	AUTO(buf_free) struct buf packet = { 0 };
	struct stage_report report = { kind };

	snprintf(report.text, sizeof(report.text), "%s", text);
	stage_report_put(&packet, &report);
	if (write_all(STAGE_CONTROL_FD, packet.data, packet.len) < 0)
		_exit(EXIT_CORDON_FAILED);
}

/* A guest may close a directory, to keep us out. Yields true if it had to be opened. */
static bool make_usable(int dir_fd, mode_t rights)
{
	struct stat st;

	return fstat(dir_fd, &st) == 0 && (st.st_mode & rights) != rights &&
	       fchmod(dir_fd, (st.st_mode & 07777) | rights) == 0;
}

/* A link becomes a file that holds its text. Nothing is lost, and no tool knows the new name. */
static int set_aside(const struct live_entry *entry, struct err *err)
{
	AUTO_FREE char *tag = random_hex(6);
	AUTO_FREE char *name = xasprintf("quarantined-%s-%.*s~", tag, NAME_PART_MAX, entry->name);

	make_usable(entry->dir_fd, S_IRWXU);
	if (entry->link) {
		AUTO_CLOSE int fd =
			open_beneath(entry->dir_fd, name, O_WRONLY | O_CREAT | O_EXCL, 0644);

		(void)!write_all(fd, entry->link, strlen(entry->link));
	}
	if ((entry->link ? unlinkat(entry->dir_fd, entry->name, 0)
			 : renameat(entry->dir_fd, entry->name, entry->dir_fd, name)) < 0 &&
	    errno != ENOENT)
		return err_sys(err, "cannot quarantine %s", entry->path);
	return 0;
}

/* Another account's directory is as closed to the guest. Its own it could open again. */
static int open_up(struct warden *warden, const struct live_entry *entry, struct err *err)
{
	struct stat st;

	if (fstatat(entry->dir_fd, entry->name, &st, AT_SYMLINK_NOFOLLOW) < 0)
		return err_sys(err, "cannot check %.200s", entry->path);
	if (st.st_uid != getuid())
		return 0;
	if (!S_ISDIR(st.st_mode) || (st.st_mode & 0500) == 0500 ||
	    fchmodat(entry->dir_fd, entry->name, (st.st_mode & 07777) | 0500, 0) < 0)
		return err_set(err, EACCES, "cannot check %s", entry->path);
	warden->found = true;
	return 0;
}

static int inspect(const struct live_entry *entry, void *context, struct err *err)
{
	struct warden *warden = context;
	const char *known = entry->link ? map_get(&warden->known_links, entry->path) : NULL;
	int r;

	if (!live_is_writable(&warden->view, entry->path) ||
	    map_get(&warden->guarded, entry->path) || (known && text_equal(known, entry->link)))
		return 0;
	if (!entry->mode) {
		r = open_up(warden, entry, err);
	} else if (!S_ISREG(entry->mode) && make_usable(entry->dir_fd, S_IXUSR)) {
		warden->found = true;
		return 0;
	} else if (!live_why_forbidden(&warden->rules, entry->path, entry->mode, entry->link)) {
		return 1;
	} else if ((r = set_aside(entry, err)) == 0) {
		warden->found = true;
		report(STAGE_QUARANTINED,
		       path_within(entry->path, warden->view.workspace) ?: entry->path);
	}
	if (r < 0 && !warden->failure.code)
		warden->failure = *err;
	return 0;
}

/* What was set aside is looked at again under its new name: it may hold a repository. */
static int go_round(struct warden *warden, struct err *err)
{
	warden->failure.code = 0;
	do {
		warden->found = false;
		if (live_walk_all(&warden->rules, inspect, warden, err) < 0)
			return err_result(err);
	} while (warden->found);
	*err = warden->failure;
	return -err->code;
}

/* A mount goes with the file that it covers, and an editor saves by replacing the file. */
static int check_guarded(const struct warden *warden, struct err *err)
{
	for (size_t i = 0; i < warden->view.guarded.len; i++) {
		const char *path = warden->view.guarded.items[i];
		const struct stat *before = map_get(&warden->guarded, path);
		struct stat st;

		if (lstat(path, &st) < 0 || st.st_ino != before->st_ino ||
		    st.st_dev != before->st_dev)
			return err_set(
				err, ESTALE,
				"the host replaced %s, which on this engine ends its protection; look it over, and start a new sandbox",
				path);
	}
	return 0;
}

static int take_post(struct warden *warden, struct err *err)
{
	const struct view *view = &warden->view;

	if (view_load(&warden->view, err) < 0)
		return err_result(err);

	int watch_fd = inotify_init1(IN_CLOEXEC | IN_NONBLOCK);

	if (watch_fd < 0)
		return err_sys(err, "cannot watch the workspace (see fs.inotify in sysctl)");
	live_rules_init(&warden->rules, view, open("/", O_PATH | O_CLOEXEC));
	for (size_t i = 0; i + 1 < view->known_links.len; i += 2)
		map_put(&warden->known_links, view->known_links.items[i],
			view->known_links.items[i + 1]);
	for (size_t i = 0; i < view->guarded.len; i++) {
		const char *path = view->guarded.items[i];
		struct stat *st = xcalloc(1, sizeof(*st));

		lstat(path, st);
		free(map_put(&warden->guarded, path, st));
		if (inotify_add_watch(watch_fd, path, IN_ATTRIB | IN_DELETE_SELF | IN_MOVE_SELF) <
			    0 &&
		    errno != ENOENT && errno != EACCES)
			return err_sys(err, "cannot watch %s (see fs.inotify in sysctl)", path);
	}
	return view_confine(view, &filter_warden, err) < 0 ? err_result(err) : watch_fd;
}

int main(void)
{
	static struct warden warden;
	struct err err;
	struct pollfd sources[] = { { STAGE_CONTROL_FD, POLLIN },
				    { take_post(&warden, &err), POLLIN } };
	char ignored[4096];
	uint8_t final;

	if (sources[1].fd < 0) {
		say_failure(&err);
		report(STAGE_FAILED, err.text);
		return EXIT_CORDON_FAILED;
	}
	while (poll(sources, ARRAY_LEN(sources), -1) > 0) {
		if (sources[1].revents && read(sources[1].fd, ignored, sizeof(ignored)) > 0 &&
		    check_guarded(&warden, &err) < 0) {
			report(STAGE_FAILED, err.text);
			sources[1].fd = -1;
		}
		if (!sources[0].revents)
			continue;
		if (read(STAGE_CONTROL_FD, &final, 1) != 1)
			break;
		if (go_round(&warden, &err) < 0)
			report(STAGE_FAILED, err.text);
		report(STAGE_FLUSHED, final ? WARDEN_LAST_ROUND : "");
	}
	return 0;
}
