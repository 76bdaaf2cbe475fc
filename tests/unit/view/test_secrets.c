#include "unit.h"
#include "view/secrets.h"

static void assert_scrubs_to(const char *config, const char *expected)
{
	AUTO(buf_free) struct buf out = { 0 };

	assert_int_equal(secrets_scrub(span_of_text(config), &out), expected != NULL);
	assert_string_equal(buf_text(&out), expected ?: "");
}

static void a_clean_configuration_is_left_alone(void **state)
{
	assert_scrubs_to("", NULL);
	assert_scrubs_to("[remote \"o\"]\nurl = ssh://git@h/x\nurl = git@h:x\nurl = https://h/@x\n",
			 NULL);
}

static void credentials_go_however_they_are_spelled(void **state)
{
	assert_scrubs_to("\xef\xbb\xbf[Remote \"o\"]\r\n URL = https://me:p@ss@h/x \r\n",
			 "[remote \"o\"]\n\turl = \"https://h/x\"\n");
	assert_scrubs_to("[a]\nurl = \"https://to\"\\\nken@h\n", "[a]\n\turl = \"https://h\"\n");
	assert_scrubs_to("[a]\nurl = ssh://me:word@h\n", "[a]\n\turl = \"ssh://h\"\n");
	assert_scrubs_to("[url \"https://token@h/\"]\n", "[url \"https://h/\"]\n");
	assert_scrubs_to("[http] extraHeader = x\nproxy = me:word@h\n", "[http]\n");
	assert_scrubs_to("[a]\n# url = https://token@h\n", "[a]\n");
	assert_scrubs_to("[a]\n= broken\ntoken = x\n", "[a]\n");
}

static void paths_are_judged_by_name_place_and_policy(void **state)
{
	static const struct {
		const char *path;
		bool is_dir;
		enum secrecy secrecy;
	} cases[] = {
		{ "/w/.env", false, SECRECY_HIDDEN },
		{ "/w/a/.ENV.local", false, SECRECY_HIDDEN },
		{ "/w/.env", true, SECRECY_NONE },
		{ "/w/.env.example", false, SECRECY_NONE },
		{ "/w/.env.tracked", false, SECRECY_NONE },
		{ "/usr/.env", false, SECRECY_NONE },
		{ "/w/keys", true, SECRECY_HIDDEN },
		{ "/w/a/keys", true, SECRECY_NONE },
		{ "/w/.git/config", false, SECRECY_GIT_CONFIG },
		{ "/w/a/.git/modules/m/config", false, SECRECY_GIT_CONFIG },
		{ "/bare.git/worktrees/w/config.worktree", false, SECRECY_GIT_CONFIG },
		{ "/w/.git/refs/heads/config", false, SECRECY_NONE },
		{ "/w/config", false, SECRECY_NONE },
	};
	AUTO(view_free) struct view view = { strdup("/w") };
	AUTO(secrets_free) struct secrets secrets;

	view_add_tree(&view, TREE_GIT_DIR, "/bare.git", NULL);
	strv_add(&view.hide, "/keys/");
	strv_add_all(&view.spared, "/w/.env.tracked", "/w/keys");
	secrets_init(&secrets, &view);
	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		view.hide_secrets = true;
		if (secrets_judge(&secrets, cases[i].path, cases[i].is_dir) != cases[i].secrecy)
			fail_msg("%s", cases[i].path);
		view.hide_secrets = false;
		assert_int_equal(secrets_judge(&secrets, cases[i].path, cases[i].is_dir),
				 SECRECY_NONE);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_clean_configuration_is_left_alone),
		cmocka_unit_test(credentials_go_however_they_are_spelled),
		cmocka_unit_test(paths_are_judged_by_name_place_and_policy),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
