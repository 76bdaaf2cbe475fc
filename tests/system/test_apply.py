"""cordon apply and discard, on what real sandboxes staged."""

import fcntl
import os
import signal
import subprocess

import pytest
from harness import wait_until

TREE = r"find . -name .git -prune -o -printf '%p %y %m %l\n' -type f -exec cksum {} + | sort"


def test_every_kind_of_change_arrives_as_it_was_inside(box):
    box.host("mkdir -p old/sub gone; echo 1 | tee old/sub/f gone/f edit run.sh dated swap")
    before = box.host(TREE).out
    inside = box.sh(
        r"""
        echo 2 >>edit; chmod +x run.sh; touch -d @1000000000 dated; mv old new; rm -r gone swap
        mkdir empty swap; ln -s new/sub dir-link; ln -s nowhere dangling; truncate -s 200M sparse
        echo odd >"$(printf 'a\nb\377\033')"
        """
        + TREE.replace("-type f", "-type f -size -9999")
    ).out
    assert box.host(TREE).out == before
    box.cordon("apply")
    assert box.host(TREE.replace("-type f", "-type f -size -9999")).out == inside
    assert (box.workspace / "dated").stat().st_mtime == 1000000000
    sparse = (box.workspace / "sparse").stat()
    assert (sparse.st_size, sparse.st_blocks) == (200 << 20, 0)
    assert box.cordon("diff", "--list").out == ""
    assert "no changes are staged" in box.cordon("apply").err


def test_a_conflict_changes_nothing_until_the_edit_is_set_aside(user_box):
    box = user_box
    box.host("seq 20 >shared")
    box.git_init()
    box.sh("sed -i 1s/1/guest/ shared; touch other")
    box.host("sed -i 20s/20/host/ shared")
    before = box.host(TREE).out
    assert "conflict: shared: changed on the host" in box.cordon("apply", status=1).err
    assert "\nC modified  shared" in box.cordon("diff", status=1).out
    assert box.host(TREE).out == before
    box.host("git stash -q")
    box.cordon("apply")
    merged = box.host("git add -A; git stash pop >&2; sed -n '1p;$p' shared; ls").out
    assert merged == "guest\nhost\nother\nshared\n"


def test_an_edit_made_while_the_sandbox_runs_is_a_conflict(user_box):
    box = user_box
    box.write("file", "first\n")
    process = box.start("echo guest >file; echo ready; read _", stdin=subprocess.PIPE)
    box.write("file", "host\n")
    process.communicate(b"\n")
    box.cordon("apply", status=1)
    assert (box.workspace / "file").read_text() == "host\n"


def test_output_and_sensitive_paths_wait_for_their_options(box):
    box.write(".gitignore", "build/\n")
    box.git_init()
    ran = box.sh("mkdir -p build/obj; touch build/obj/a build/b main.c .envrc; ln -s /etc out")
    assert "3 changed paths (2 sensitive), 2 ignored paths" in ran.err
    said = box.cordon("apply").err
    assert "held back .envrc" in said
    assert "held back out: link that leaves" in said
    assert "2 ignored paths (build/)" in said
    assert box.host("ls -A").out.split() == [".git", ".gitignore", "main.c"]
    box.cordon("apply", "--sensitive")
    assert os.readlink(box.workspace / "out") == "/etc"
    assert not (box.workspace / "build").exists()
    (left,) = box.cordon("diff", "--list", "--json").json_lines()
    assert (left["pending"], left["ignored"]) == (False, 2)
    box.cordon("apply", "--ignored")
    assert (box.workspace / "build/obj/a").exists()
    assert box.cordon("diff", "--list").out == ""


def test_ids_are_needed_only_to_choose_among_pending_sets(user_box):
    box = user_box
    box.write(".gitignore", "*.o\n")
    ids = []
    for name in ("one", "two", "three.o"):
        box.run("--", "touch", name)
        ids.append(box.result()["id"])
    listed = box.cordon("diff", "--list", "--json").json_lines()
    assert [s["id"] for s in listed] == ids
    assert [s["pending"] for s in listed] == [True, True, False]
    for command in ("diff", "apply", "discard"):
        assert f"{ids[0]}, {ids[1]}" in box.cordon(command, status=125).err
        assert "no staged changes with the ID" in box.cordon(command, "../x", status=125).err
    elsewhere = box.account.make_dir(box.home / "elsewhere")
    assert box.cordon("diff", "--list", cwd=elsewhere).out == ""
    assert ids[0] in box.cordon("diff", "--all", cwd=elsewhere).out
    box.cordon("discard", "--all", cwd=elsewhere)
    box.cordon("discard", ids[0][:8], cwd=elsewhere)
    box.cordon("apply")
    assert box.host("ls").out == "two\n"
    assert box.cordon("discard", "--all", "--json").json_lines()[0]["id"] == ids[2]
    assert not list((box.state / "changes").iterdir())


def test_a_damaged_set_is_refused_and_can_be_discarded(user_box):
    box = user_box
    box.sh("echo 1 >file")
    name = box.result()["id"]
    (box.state / "changes" / name / "log/journal").write_bytes(b"rubbish")
    assert f"cordon discard {name}" in box.cordon("apply", name, status=125).err
    box.cordon("discard", name)
    assert box.host("ls").out == ""


def test_a_killed_apply_is_finished_by_the_next(user_box):
    box = user_box
    box.host("for n in $(seq 400); do echo old >$n; done")
    inside = box.sh("for n in $(seq 400); do echo new >$n; done;" + TREE).out
    name = box.result()["id"]
    box.host(f"cp -a {box.state}/changes/{name} ../set; cp -a . ../before")
    # Wherever the kill falls, the outcome must be the same; these aim at each phase.
    for begun in (
        lambda: any(box.workspace.glob(".cordon-draft-*")),
        lambda: (box.workspace / "99").read_text() == "new\n",
    ):
        box.host(f"cp -aT ../before .; cp -aT ../set {box.state}/changes/{name}")
        process = box.popen([box.program, "apply"], start_new_session=True)
        while process.poll() is None and not begun():
            pass
        if process.returncode is None:
            os.killpg(process.pid, signal.SIGKILL)
        process.communicate()
        assert {p.read_text() for p in box.workspace.glob("[0-9]*")} <= {"old\n", "new\n"}
        wait_until(lambda: "is using it" not in box.cordon("apply", status=None).err, "its end")
        assert box.host(TREE).out == inside


def test_a_full_disk_loses_nothing(user_box):
    box = user_box
    box.write("kept", "old\n")
    box.sh("echo new >kept; head -c 600K /dev/urandom >large")
    script = f"""
        mount -t tmpfs -o size=1m none "$PWD"; cd "$PWD"; echo old >kept
        head -c 600K /dev/zero >filler
        {box.program} apply || echo $?; ls -A; cat kept
        rm filler; {box.program} apply; ls -A; cat kept
    """
    done = box.call(["unshare", "-Urm", "sh", "-ec", script])
    assert done.out.split() == ["125", "filler", "kept", "old", "kept", "large", "new"]
    assert "No space left on device; nothing was changed" in done.err


def test_root_leaves_another_accounts_project_that_accounts(make_box):
    box = make_box("root")
    box.write("edit", "1\n")
    box.git_init()
    box.host("git config --global safe.directory '*'; chown -R games: .; chmod 700 .")
    ran = box.sh("mkdir dir; echo 2 | tee edit dir/new; git add -A; git commit -qm second")
    assert "2 changed paths, commits in 1 repository" in ran.err
    box.cordon("apply")
    assert box.host("find . ! -user games").out == ""
    assert box.host("git status -s; git log -1 --format=%s").out == "second\n"


@pytest.mark.parametrize("command", ["diff", "apply", "discard"])
def test_help_has_examples(make_box, command):
    box = make_box(warm=False)
    assert f"Examples:\n  cordon {command}" in box.cordon(command, "--help").out
    assert "did you mean --json" in box.cordon(command, "--jsn", status=125).err


def test_root_reads_a_set_with_no_power_over_accounts_that_own_nothing_there(make_box):
    box = make_box("root", "container")
    theirs = box.write("theirs", "old")
    box.sh("echo new >theirs; echo new >made")
    os.chown(box.write("third/file"), 4323, 4323)
    os.chown(theirs, 4321, 4322)
    os.chown(box.workspace, 4321, 4321)
    turn = os.open(box.workspace, os.O_RDONLY)
    fcntl.flock(turn, fcntl.LOCK_EX)
    apply = box.popen([box.program, "apply"])
    assert b"waiting for another" in apply.stderr.readline()
    with open(f"/proc/{apply.pid}/uid_map") as mapped:
        assert {line.split()[1]: line.split()[2] for line in mapped} == dict.fromkeys(
            ("0", "4321", "4323"), "1"
        )
    os.close(turn)
    assert apply.wait() == 0
    assert box.host("cat theirs; stat -c %u:%g theirs made").out == "new\n4321:4322\n4321:4321\n"
