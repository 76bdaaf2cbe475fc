/* Which boundary a tier gets, and which cgroup a sandbox's goes in. */
#include "engine/cgroup.h"
#include "engine/engine.h"
#include "scratch.h"

static void only_reviewed_code_gets_a_shared_kernel_and_the_rest_the_strongest(void **state)
{
	const unsigned shared = BOUNDARY_BIT(BOUNDARY_SHARED_KERNEL);

	for (unsigned tier = 0; tier < TIER_COUNT; tier++) {
		for (unsigned set = 0; set < BOUNDARY_BIT(BOUNDARY_COUNT); set++) {
			unsigned usable = tier == TIER_REVIEWED ? set : set & ~shared;
			enum boundary chosen;

			assert_int_equal(boundary_choose(tier, set, &chosen), usable != 0);
			if (usable & shared)
				assert_int_equal(chosen, BOUNDARY_SHARED_KERNEL);
			else if (usable)
				assert_int_equal(usable >> chosen, 1);
		}
	}
}

static void assert_parent(const char *membership, const char *expected)
{
	AUTO_FREE char *parent = NULL;
	struct err err;

	assert_ok(cgroup_find("top", membership, &parent, &err), err);
	assert_string_equal(parent, expected);
}

static void a_cgroup_goes_beside_ours_unless_that_would_lift_a_limit(void **state)
{
	char *parent = NULL;
	struct err err;

	scratch_write("top/slice/cgroup.procs", "");
	scratch_write("top/slice/cgroup.subtree_control", "cpu memory pids\n");
	scratch_write("top/slice/free/memory.max", "max\n");
	scratch_write("top/slice/limited/memory.max", "1000000\n");
	assert_parent("0::/slice/free\n", "top/slice");
	assert_refused(cgroup_find("top", "0::/slice/limited\n", &parent, &err), err,
		       "systemd-run");
	assert_refused(cgroup_find("top", "0::/../top/slice/free\n", &parent, &err), err,
		       "delegated");
}

static void a_cgroup_needs_version_2_and_the_memory_controller(void **state)
{
	char *parent = NULL;
	struct err err;

	scratch_write("top/cgroup.procs", "");
	scratch_write("top/cgroup.subtree_control", "cpu pids\n");
	assert_refused(cgroup_find("top", "0::/\n", &parent, &err), err, "delegated");
	scratch_write("top/cgroup.subtree_control", "memory\n");
	assert_parent("0::/\n", "top");
	assert_refused(cgroup_find("top", "4:memory:/\n0::/\n", &parent, &err), err, "version 2");
	assert_refused(cgroup_find("top", "", &parent, &err), err, "version 2");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(
			only_reviewed_code_gets_a_shared_kernel_and_the_rest_the_strongest),
		scratch_test(a_cgroup_goes_beside_ours_unless_that_would_lift_a_limit),
		scratch_test(a_cgroup_needs_version_2_and_the_memory_controller),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
