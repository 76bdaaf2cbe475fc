#include "image/unpack.h"

#include <signal.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/io.h"
#include "base/path.h"
#include "base/program.h"
#include "base/say.h"
#include "base/text.h"
#include "base/units.h"
#include "jail/jail.h"

#define MEMORY_MAX (2 * GIB)
#define STREAMED "streamed"
/* Below this, unpacking is too quick to mention. */
#define NOTABLE_SIZE (32 * MIB)

void unpack_list_layers(const struct manifest *manifest, struct strv *names)
{
	for (size_t i = 0; i < manifest->layer_count; i++)
		strv_add(names, manifest->layers[i].digest.text);
}

/* Without capabilities root could not read what is private to another account. */
static void read_as_owner(const char *path, struct jail *jail)
{
	struct stat st;

	if (geteuid() == 0 && stat(path, &st) == 0) {
		jail->uid = st.st_uid;
		jail->gid = st.st_gid;
	}
}

int unpack_run(const struct task *task, const struct task_places *places,
	       struct task_report *report, struct err *err)
{
	AUTO(jail_free)
	struct jail jail = { .filter = &filter_layers,
			     .memory_limit = MEMORY_MAX,
			     .file_size_limit = 2 * task->max_size };
	AUTO(capture_free) struct capture capture = { 0 };
	AUTO_FREE char *blobs = places->image ? path_join(places->image, STORE_BLOBS) : NULL;
	AUTO(buf_free) struct buf bytes = { 0 };

	task_put(&bytes, task);

	AUTO_CLOSE int task_fd = memory_file(buf_span(&bytes));

	if (task_fd < 0)
		return err_sys(err, "cannot start cordon-layers");
	if (jail_add_helper(&jail, "cordon-layers", err) < 0)
		return err_result(err);
	if (blobs)
		jail_mount(&jail, JAIL_READ, blobs, TASK_BLOBS);
	if (places->from)
		jail_mount(&jail, JAIL_READ, places->from, TASK_FROM);
	if (places->out)
		jail_mount(&jail, JAIL_WRITE, places->out, TASK_OUT);
	if (places->from && task->kind == TASK_CONTEXT)
		read_as_owner(places->from, &jail);
	if (places->stream_fd > 0)
		launch_pass_fd(&jail.launch, places->stream_fd, TASK_STREAM_FD);
	launch_pass_fd(&jail.launch, task_fd, STDIN_FILENO);
	if (jail_run(&jail, &capture, err) < 0)
		return err_result(err);

	AUTO_FREE char *words = capture_errors(&capture);

	if (capture.status == EXIT_CORDON_FAILED && text_after(words, "cordon: "))
		return err_set(err, EBADMSG, "%s", text_after(words, "cordon: "));
	if (capture_check(&capture, "cordon-layers", err) < 0)
		return err_result(err);
	return report ? task_report_parse(buf_span(&capture.out), report, err) : 0;
}

int unpack_to_blob(const struct task *task, struct task_places places, const struct draft *draft,
		   struct blob *blob, struct task_report *report, struct err *err)
{
	AUTO_CLOSE int fd =
		openat(draft->fd, STREAMED, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

	if (fd < 0)
		return err_sys(err, "cannot write in %s", draft->dir);
	places.stream_fd = fd;
	if (unpack_run(task, &places, report, err) < 0)
		return err_result(err);
	lseek(fd, 0, SEEK_SET);
	if (digest_copy(fd, -1, UINT64_MAX, &blob->digest, &blob->size, err) < 0)
		return err_result(err);
	return draft_keep(draft, STREAMED, &blob->digest, err);
}

/* It is not compressed: an emulated guest would spend its start on that, and any kernel reads it.
 */
static int plan_squashing(const char *out, struct jail *jail, struct err *err)
{
	AUTO_FREE char *program = program_find_file("mksquashfs");

	if (!program)
		return err_set(
			err, ENOTSUP,
			"a VM needs mksquashfs to run an image; install squashfs-tools 4.5 or later");
	jail_add_system(jail);
	jail_mount(jail, JAIL_WRITE, out, TASK_OUT);
	strv_add_all(&jail->launch.argv, program, "-", TASK_OUT "/" IMAGE_DISK, "-tar", "-quiet",
		     "-no-progress", "-exit-on-error", "-noI", "-noD", "-noF", "-noX",
		     "-no-duplicates", "-mem", "128M", "-processors", "1", "-root-mode", "755",
		     "-root-uid", "0", "-root-gid", "0");
	return 0;
}

static int make_disk(const struct task *task, const char *dir, const char *out, struct err *err)
{
	AUTO(jail_free)
	struct jail jail = { .filter = &filter_tool, .memory_limit = 2 * MEMORY_MAX };
	AUTO(capture_free) struct capture ending = { 0 };
	AUTO(child_kill) struct child squasher = { 0 };
	AUTO_CLOSE int errors_fd = memory_file(span_of("", 0));
	AUTO_CLOSE int read_fd = -1;
	AUTO_CLOSE int write_fd = -1;

	if (errors_fd < 0 || pipe_pair(&read_fd, &write_fd) < 0)
		return err_sys(err, "cannot start mksquashfs");
	launch_pass_fd(&jail.launch, read_fd, STDIN_FILENO);
	launch_pass_fd(&jail.launch, errors_fd, STDERR_FILENO);
	if (plan_squashing(out, &jail, err) < 0 || jail_start(&jail, &squasher, err) < 0)
		return err_result(err);
	fd_close(&read_fd);

	int r = unpack_run(task, &(struct task_places){ dir, .stream_fd = write_fd }, NULL, err);

	fd_close(&write_fd);
	ending.status = child_wait(&squasher);
	lseek(errors_fd, 0, SEEK_SET);
	(void)!read_to_end(errors_fd, KIB, &ending.errors);
	/* Whichever fails first takes the other with it. */
	if (r < 0 && !strstr(err->text, strerror(EPIPE)))
		return r;
	return capture_check(&ending, "mksquashfs", err) ?: r;
}

static int make_form(const struct image *image, const char *form, const char *path, struct err *err)
{
	AUTO(draft_close) struct draft draft = { 0 };
	bool as_disk = text_equal(form, IMAGE_DISK);
	/* Its size was held to policy when it came into the store, and again for this sandbox. */
	AUTO(task_free) struct task task = { as_disk ? TASK_FLATTEN : TASK_TREE, IMAGE_SIZE_MAX };
	struct statvfs disk;
	struct stat st;

	if (draft_open(&draft, err) < 0)
		return err_result(err);
	if (fstatvfs(draft.fd, &disk) == 0 && (uint64_t)disk.f_bavail * disk.f_frsize < image->size)
		return err_set(err, ENOSPC, "it needs %s, and the cache's disk has %s free",
			       format_size(image->size).text,
			       format_size((uint64_t)disk.f_bavail * disk.f_frsize).text);

	AUTO_FREE char *out = path_join(draft.dir, "out");
	AUTO_FREE char *made = as_disk ? path_join(out, IMAGE_DISK) : xstrdup(out);

	unpack_list_layers(&image->manifest, &task.layers);
	if (dir_make_all(AT_FDCWD, out, 0700, err) < 0 ||
	    (as_disk ? make_disk(&task, image->dir, out, err)
		     : unpack_run(&task, &(struct task_places){ image->dir, .out = out }, NULL,
				  err)) < 0)
		return err_result(err);
	/* The jail could have left a link to any file of the host. */
	if (lstat(made, &st) < 0 || (as_disk && !S_ISREG(st.st_mode)))
		return err_set(err, EIO, "mksquashfs made no disk");
	/* A draft's is thrown away, and need not outlast a loss of power. */
	if (chmod(made, as_disk ? 0444 : 0755) < 0 ||
	    (image->lock_fd > 0 && syncfs(draft.fd) < 0) || rename(made, path) < 0)
		return err_sys(err, "cannot make %s", path);
	return 0;
}

int image_realise(const struct image *image, bool as_disk, bool quiet, struct err *err)
{
	const char *form = as_disk ? IMAGE_DISK : IMAGE_TREE;
	AUTO_FREE char *path = path_join(image->dir, form);
	AUTO_FREE char *blobs = path_join(image->dir, STORE_BLOBS);

	if (file_exists(path))
		return 0;
	if (!quiet && image->size >= NOTABLE_SIZE)
		say("unpacking %s for this kind of engine, once: %s", image->name,
		    format_size(image->size).text);

	/* Of several that start at once, one does the work. */
	AUTO_CLOSE int lock_fd = images_lock_dir(blobs, LOCK_EX, err);

	if (lock_fd < 0)
		return lock_fd;
	if (!file_exists(path) && make_form(image, form, path, err) < 0)
		return err_wrap(err, "cannot unpack %s", image->name);
	return 0;
}
