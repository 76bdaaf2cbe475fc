"""Commits made in real sandboxes, on their way back."""

STATE = "git status --porcelain --branch; git log --format='%H %s'"


def test_the_branch_follows_and_status_is_as_it_was_inside(box):
    box.host("echo 1 | tee a b c")
    box.git_init()
    inside = box.sh(
        "echo 2 >a; git rm -q b; git commit -qam second; git tag v1; echo 3 | tee c d >a;" + STATE
    ).out
    name = box.result()["id"]
    shown = box.cordon("diff").out
    assert "1 commit on main:" in shown
    assert " second\n" in shown
    assert box.host("git for-each-ref refs/cordon").out == ""
    box.cordon("apply")
    assert box.host(STATE).out == inside
    refs = box.host("git fsck; git for-each-ref --format='%(refname)'").out.split()
    stored = [f"refs/cordon/{name}/{ref}" for ref in ("HEAD", "heads/main", "tags/v1")]
    assert refs == [*stored, "refs/heads/main"]


def test_a_branch_that_moved_stays_and_can_be_merged(user_box):
    box = user_box
    box.git_init()
    box.sh("touch guest; git add -A; git commit -qm guest")
    ref = f"refs/cordon/{box.result()['id']}/HEAD"
    box.host("touch host; git add -A; git commit -qm host")
    said = box.cordon("apply").err
    assert ref in said
    assert "the branch has moved" in said
    assert box.host("git log --format=%s; git status -s").out == "host\nfirst\n?? guest\n"
    box.host(f"git stash -qu; git merge -q --no-edit {ref}; test -e guest")


def test_a_linked_worktree_of_a_bare_repository_gets_a_new_branch(user_box):
    box = user_box
    box.git_init()
    box.host("git clone -q --bare . ../bare.git; git -C ../bare.git worktree add -q ../linked main")
    linked = box.home / "linked"
    script = "git checkout -qb fix; touch f; git add f; git commit -qm fix;"
    inside = box.sh(script + STATE, cwd=linked).out
    assert "on fix, and switched to it" in box.cordon("apply", cwd=linked).err
    assert box.host(STATE, cwd=linked).out == inside
    assert box.host("git -C ../bare.git log --format=%s HEAD").out == "first\n"


def test_a_submodule_and_a_new_repository_get_their_commits(user_box):
    box = user_box
    box.host("git init -qb main ../lib; cd ../lib; echo 1 >f; git add f; git commit -qm lib")
    box.git_init()
    box.host("git -c protocol.file.allow=always submodule add -q ../lib; git commit -qm add")
    box.host("git -C lib checkout -q --detach")
    state = f"for dir in . lib new; do (cd $dir; {STATE}); done"
    inside = box.sh(
        """
        (cd lib; echo 2 >f; git commit -qam fix); git commit -qam bump
        git init -qb trunk new; (cd new; touch n; git add n; git commit -qm born)
        """
        + state
    ).out
    box.cordon("apply")
    assert box.host(state).out == inside


def test_a_continued_set_brings_the_commits_of_both_runs(user_box):
    box = user_box
    box.git_init()
    box.sh("git checkout -qb work; echo 1 >f; git add f; git commit -qm one")
    inside = box.sh("echo 2 >f; git commit -qam two;" + STATE, "--from", box.result()["id"]).out
    name = box.result()["id"]
    box.cordon("apply", "--no-commits", name)
    assert box.host("cat f; git log --format=%s").out == "2\nfirst\n"
    box.cordon("apply", name)
    assert box.host(STATE).out == inside


def test_held_output_serves_a_later_run_without_undoing_host_edits(user_box):
    box = user_box
    box.write(".gitignore", "venv/\n")
    box.git_init()
    box.sh("mkdir venv; touch venv/tool; echo guest >f; git add f; git commit -qm guest")
    first = box.result()["id"]
    box.cordon("apply")
    box.host("echo host >f; git commit -qam host")
    script = "cat f venv/tool; echo more >>f; git commit -qam more;"
    inside = box.sh(script + STATE, "--from", first).out
    box.cordon("apply")
    assert "host\n" + box.host(STATE).out == inside
    assert box.host("ls; cat f").out == "f\nhost\nmore\n"
