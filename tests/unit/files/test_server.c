/* The file server, with the scratch directory as its root. */
#include <fcntl.h>
#include <stdio.h>

#include "base/io.h"
#include "files/server.h"
#include "scratch.h"

static struct view view;
static struct server server;

static int start(void **state)
{
	int r = scratch_enter(state);

	view = (struct view){ xstrdup("/w"), .hide_secrets = true, .uid = 4321, .byte_limit = MIB };
	view_add_tree(&view, TREE_WORKSPACE, "/w", NULL);
	view_add_tree(&view, TREE_PUBLIC, "/usr", NULL);
	scratch_write("w/file", "text");
	scratch_write("usr/tool", "text");
	scratch_write("outside", "text");
	server_init(&server, &view, open(".", O_PATH | O_CLOEXEC));
	return r;
}

static int finish(void **state)
{
	close(server.root_fd);
	server_free(&server);
	view_free(&view);
	return scratch_leave(state);
}

/* Yields the last reply's error, and leaves its body in server.out. */
static int ask(struct request request)
{
	struct fuse_out_header header = { 0 };

	buf_clear(&server.out);
	request.unique = 2;
	server_answer(&server, &request);
	while (server.out.len && !header.unique) {
		memcpy(&header, server.out.data, sizeof(header));
		buf_drain(&server.out, header.unique ? sizeof(header) : header.len);
	}
	return header.error;
}

/* A node of 0 says that there is nothing. */
static struct fuse_entry_out look_up(const char *path)
{
	AUTO(strv_free) struct strv names = { 0 };
	struct fuse_entry_out entry = { FUSE_ROOT_ID };

	strv_split(&names, path, "/");
	for (size_t i = 0; i < names.len; i++) {
		if (ask((struct request){ FUSE_LOOKUP, .node = entry.nodeid,
					  .name = names.items[i] }) < 0)
			return (struct fuse_entry_out){ 0 };
		memcpy(&entry, server.out.data, sizeof(entry));
	}
	return entry;
}

static int read_node(uint64_t node)
{
	return ask((struct request){ FUSE_READ, .node = node, .read.size = 100 });
}

static void a_file_has_the_hosts_inode_and_times_and_the_users_owner(void **state)
{
	struct fuse_entry_out entry = look_up("w/file");
	struct stat st;

	assert_int_equal(stat("w/file", &st), 0);
	assert_int_equal((uint32_t)entry.attr.ino, (uint32_t)st.st_ino);
	assert_int_equal(entry.attr.ctimensec, st.st_ctim.tv_nsec);
	assert_int_equal(entry.attr.uid, 4321);
	assert_int_equal(read_node(entry.nodeid), 0);
	assert_string_equal(buf_text(&server.out), "text");
}

static void nothing_outside_the_trees_is_found_even_through_a_link(void **state)
{
	scratch_write("w/dir/outside", "text");
	assert_int_equal(symlink("..", "w/up"), 0);
	assert_int_equal(look_up("outside").nodeid, 0);
	assert_int_equal(look_up("w/up/outside").nodeid, 0);
	assert_int_equal(read_node(look_up("w/up").nodeid), -EINVAL);
	assert_int_equal(read_node(12345), -ESTALE);

	uint64_t node = look_up("w/dir/outside").nodeid;

	assert_true(rename("w/dir", "w/old") == 0 && rename("w/up", "w/dir") == 0);
	assert_int_equal(read_node(node), -ELOOP);
}

static void a_public_tree_gives_only_what_all_may_read(void **state)
{
	scratch_write("usr/private/file", "text");
	scratch_write("usr/key", "text");
	assert_true(chmod("usr/private", 0700) == 0 && chmod("usr/key", 0600) == 0 &&
		    chmod("w/file", 0600) == 0);
	assert_int_equal(look_up("usr/private/file").nodeid, 0);
	assert_int_equal(read_node(look_up("usr/key").nodeid), -EACCES);
	assert_int_equal(read_node(look_up("usr/tool").nodeid), 0);
	assert_int_equal(read_node(look_up("w/file").nodeid), 0);
}

static void only_a_live_workspace_can_be_changed(void **state)
{
	for (int live = 0; live <= 1; live++) {
		view.live = live;
		for (int in_workspace = 0; in_workspace <= 1; in_workspace++) {
			uint64_t dir = look_up(in_workspace ? "w" : "usr").nodeid;
			uint64_t file = look_up(in_workspace ? "w/file" : "usr/tool").nodeid;
			int expected = live && in_workspace ? 0 : -EROFS;

			assert_int_equal(
				ask((struct request){ FUSE_MKDIR, .node = dir, .name = "new" }),
				expected);
			assert_int_equal(ask((struct request){ FUSE_WRITE, .node = file,
							       .data = span_of("n", 1) }),
					 expected);
		}
	}
	assert_file_holds("w/file", "next");
	assert_file_holds("usr/tool", "text");
}

static void a_listing_in_pieces_of_any_size_has_each_shown_name_once(void **state)
{
	uint64_t seed = 7, dir = look_up("w").nodeid;
	struct fuse_dirent entry = { 0 };
	struct map seen = { 0 };

	scratch_write("w/.env", "");
	for (int i = 0; i < 300; i++) {
		AUTO_FREE char *path = xasprintf("w/%0*d", (int)draw(&seed, 100) + 3, i);

		scratch_write(path, "");
	}
	for (bool more = true; more;) {
		bool plus = draw(&seed, 2);

		assert_int_equal(ask((struct request){
					 plus ? FUSE_READDIRPLUS : FUSE_READDIR, .node = dir,
					 .read = { .offset = entry.off,
						   .size = 260 + (uint32_t)draw(&seed, 4000) } }),
				 0);
		more = server.out.len > 0;
		for (struct reader reader = reader_of(buf_span(&server.out)); reader.rest.len;) {
			read_span(&reader, plus ? sizeof(struct fuse_entry_out) : 0);
			read_into(&reader, &entry, sizeof(entry));

			struct span padded = read_span(&reader, FUSE_DIRENT_ALIGN(entry.namelen));
			AUTO_FREE char *name = xstrndup((const char *)padded.data, entry.namelen);

			assert_null(map_put(&seen, name, &seen));
		}
	}
	assert_int_equal(seen.len, 300 + 3);
	assert_null(map_get(&seen, ".env"));
	map_clear(&seen, NULL);
}

static void forgotten_nodes_take_no_room(void **state)
{
	uint64_t file = look_up("w/file").nodeid, dir = look_up("w").nodeid;

	ask((struct request){ FUSE_FORGET, .node = dir, .forget = { UINT64_MAX } });
	assert_int_equal(read_node(file), 0);
	ask((struct request){ FUSE_FORGET, .node = file, .forget = { 1 } });
	ask((struct request){ FUSE_FORGET, .node = FUSE_ROOT_ID, .forget = { 1 } });
	assert_int_equal(server.nodes.count, 1);
	assert_int_equal(read_node(file), -ESTALE);
}

int main(void)
{
#define SERVER_TEST(test) cmocka_unit_test_setup_teardown(test, start, finish)
	const struct CMUnitTest tests[] = {
		SERVER_TEST(a_file_has_the_hosts_inode_and_times_and_the_users_owner),
		SERVER_TEST(nothing_outside_the_trees_is_found_even_through_a_link),
		SERVER_TEST(a_public_tree_gives_only_what_all_may_read),
		SERVER_TEST(only_a_live_workspace_can_be_changed),
		SERVER_TEST(a_listing_in_pieces_of_any_size_has_each_shown_name_once),
		SERVER_TEST(forgotten_nodes_take_no_room),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
