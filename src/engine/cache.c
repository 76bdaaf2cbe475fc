#include "engine/cache.h"

#include <sys/file.h>

#include "base/alloc.h"
#include "base/dirs.h"
#include "base/fs.h"
#include "base/io.h"
#include "base/path.h"

int cache_lock(bool quiet, struct err *err)
{
	AUTO_FREE char *dir = NULL;

	if (cordon_subdir(DIR_CACHE, "templates", &dir, err) < 0)
		return err_result(err);

	AUTO_FREE char *path = path_join(dir, ".lock");
	AUTO_CLOSE int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);

	if (fd < 0)
		return err_sys(err, "cannot open %s", path);
	if (flock(fd, LOCK_EX | LOCK_NB) == 0)
		return fd_take(&fd);
	progress(quiet, "waiting for another cordon that is preparing a VM");
	while (flock(fd, LOCK_EX) < 0)
		if (errno != EINTR)
			return err_sys(err, "cannot lock %s", path);
	return fd_take(&fd);
}

int file_stamp(int dir_fd, const char *path, struct buf *out, struct err *err)
{
	struct stat st;

	if (fstatat(dir_fd, path, &st, 0) < 0)
		return err_sys(err, "cannot find %s", path);
	/* No program can set the change time, so no write goes unseen. */
	buf_printf(out, "%s %jd %jd.%09ld %jd.%09ld\n", path, (intmax_t)st.st_size,
		   (intmax_t)st.st_mtim.tv_sec, st.st_mtim.tv_nsec, (intmax_t)st.st_ctim.tv_sec,
		   st.st_ctim.tv_nsec);
	return 0;
}
