#include "changes/warden.h"

#include <sys/socket.h>

#include "base/io.h"
#include "changes/control.h"
#include "view/serve.h"

static const char *const calls_watching[] = { "inotify_init1", "inotify_add_watch", NULL };

const struct filter filter_warden = {
	.calls = { calls_read_files, calls_write_files, calls_held_sockets, calls_watching },
};

int warden_start(const struct view *view, struct stager *stager, struct err *err)
{
	AUTO(jail_free) struct jail jail = { .filter = &filter_warden };
	AUTO_CLOSE int view_fd = view_jail_helper(view, "cordon-warden", &jail, err);
	AUTO_CLOSE int ours = -1;
	AUTO_CLOSE int theirs = -1;

	if (view_fd < 0)
		return view_fd;
	if (socket_pair(SOCK_SEQPACKET, &ours, &theirs) < 0)
		return err_sys(err, "cannot make the warden's socket");
	launch_pass_fd(&jail.launch, theirs, STAGE_CONTROL_FD);
	if (jail_start(&jail, &stager->child, err) < 0)
		return err_wrap(err, "cannot start the warden");
	stager->control_fd = fd_take(&ours);
	stager->started = true;
	return 0;
}
