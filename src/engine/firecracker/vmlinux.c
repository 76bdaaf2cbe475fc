/* The header is described in the kernel's Documentation/arch/x86/boot.rst. */
#include "engine/firecracker/vmlinux.h"

#include "base/alloc.h"
#include "base/child.h"
#include "base/codec.h"
#include "base/fs.h"
#include "base/io.h"
#include "base/program.h"
#include "engine/findings.h"

#define KERNEL_MAX (512 * MIB)
#define SECTOR 512

enum {
	AT_SETUP_SECTORS = 0x1f1,
	AT_MAGIC = 0x202,
	AT_PAYLOAD = 0x248, /* its offset from the end of the setup code, and its length */
};

static const struct {
	const char *magic, *tool;
	size_t trailer; /* the unpacked size follows the stream, where the format does not hold it
			 */
} formats[] = {
	{ "\x1f\x8b", "gzip", 0 },
	{ "\xfd\x37zXZ", "xz", 4 },
	{ "\x02\x21\x4c\x18", "lz4", 4 },
	{ "\x28\xb5\x2f\xfd", "zstd", 4 },
};

static struct reader reader_at(struct span image, size_t offset)
{
	struct reader reader = reader_of(image);

	read_span(&reader, offset);
	return reader;
}

int bzimage_parse(struct span image, struct payload *payload, struct err *err)
{
	struct reader magic = reader_at(image, AT_MAGIC), place = reader_at(image, AT_PAYLOAD);

	if (!span_equal(read_span(&magic, 4), span_of_text("HdrS")))
		return 0;

	size_t setup = (1 + (size_t)(image.data[AT_SETUP_SECTORS] ?: 4)) * SECTOR;
	struct reader rest = reader_at(image, setup + read_le32(&place));
	struct span bytes = read_span(&rest, read_le32(&place));

	if (place.failed || rest.failed)
		return err_set(err, ENOEXEC, "it is cut short");
	for (size_t i = 0; i < ARRAY_LEN(formats); i++) {
		size_t len = strlen(formats[i].magic);

		if (bytes.len >= len + formats[i].trailer &&
		    memcmp(bytes.data, formats[i].magic, len) == 0) {
			bytes.len -= formats[i].trailer;
			*payload = (struct payload){ bytes, formats[i].tool };
			return 1;
		}
	}
	return err_set(err, ENOEXEC, "its compression is none of gzip, xz, lz4 and zstd");
}

static int unpack(const struct payload *payload, const char *path, struct err *err)
{
	AUTO(launch_free) struct launch launch = { 0 };
	AUTO(capture_free) struct capture capture = { 0 };
	AUTO_FREE char *program = program_find(payload->tool);

	if (!program) {
		bool xz = strcmp(payload->tool, "xz") == 0;
		AUTO_FREE char *fix =
			install_command(xz ? "xz-utils" : payload->tool, payload->tool);

		return err_set(err, ENOENT, "%s is not installed; %s", payload->tool, fix);
	}

	AUTO_CLOSE int in_fd = memory_file(payload->bytes);
	AUTO_CLOSE int out_fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

	if (in_fd < 0 || out_fd < 0)
		return err_sys(err, "cannot write %s", path);
	strv_add_all(&launch.argv, program, "-dc");
	launch_pass_fd(&launch, in_fd, 0);
	launch_pass_fd(&launch, out_fd, 1);
	if (child_run(&launch, NULL, &capture, err) < 0)
		return err_result(err);
	return capture_check(&capture, payload->tool, err);
}

int vmlinux_write(const char *image, const char *path, struct err *err)
{
	AUTO(buf_free) struct buf bytes = { 0 };
	struct payload payload;
	int r;

	if (file_read(AT_FDCWD, image, KERNEL_MAX, &bytes, err) < 0)
		return err_result(err);
	r = bzimage_parse(buf_span(&bytes), &payload, err);
	if (r == 0)
		return file_write(AT_FDCWD, path, buf_span(&bytes), 0600, err);
	if (r < 0 || unpack(&payload, path, err) < 0)
		return err_wrap(err, "cannot unpack the kernel %s", image);
	return 0;
}
