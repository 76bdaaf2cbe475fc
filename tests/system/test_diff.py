"""cordon diff, on what real sandboxes staged."""

import os
import pty
import subprocess

from harness import wait_until

FILES = r"find . -name .git -prune -o ! -type d -printf '%p %m %l\n' -type f -exec cksum {} + |sort"
ODD = b"a\n\xff\x1b[2J"


def on_a_terminal(box, *args):
    ours, theirs = pty.openpty()
    process = box.popen([box.program, *args], stdout=theirs)
    os.close(theirs)
    shown = b""
    try:
        while piece := os.read(ours, 4096):
            shown += piece
    except OSError:  # how a terminal says that the other end has closed
        pass
    os.close(ours)
    assert process.wait() == 0
    return shown.decode()


def test_one_set_as_a_summary_as_json_and_as_a_patch(box):
    box.host("echo 1 | tee edit gone run.sh; seq 50 >old; echo out/ >.gitignore")
    box.git_init()
    inside = box.sh(
        r"""
        echo 2 >edit; rm gone; chmod +x run.sh; mv old new; ln -s edit link; touch .envrc
        head -c 5000 /dev/urandom >binary; printf '\033[8mhidden\n' >"$(printf 'a\n\377\033[2J')"
        """
        + FILES
        + "; mkdir out; touch out/a.o out/b.o"
    ).out

    summary = box.cordon("diff").out
    for line in (
        "! added     .envrc  [sensitive: shell environment]",
        r"  added     a\n\xff\x1b[2J",
        "  modified  edit",
        "  removed   gone",
        "  added     link -> edit",
        "  mode      run.sh  (mode 644 to 755)",
        "2 ignored paths, held back until --ignored: out/",
    ):
        assert line in summary.splitlines()
    assert "a.o" not in summary
    assert "out/a.o" in box.cordon("diff", "--ignored").out

    head, *changes = box.cordon("diff", "--json").json_lines()
    assert (head["id"], head["changed"], head["ignored"]) == (box.result()["id"], len(changes), 2)
    assert [c["path_hex"] for c in changes if "path_hex" in c] == [ODD.hex()]

    readable = on_a_terminal(box, "diff", "--patch")
    patch = box.cordon("diff", "--patch").out
    assert r"+\x1b[8mhidden" in readable
    assert "\x1b" not in readable + patch
    box.call(["git", "apply"], input=patch)
    assert box.host(FILES).out == inside


def test_the_set_of_a_running_sandbox_is_neither_applied_nor_discarded(user_box):
    box = user_box
    box.sh("touch file")
    first = box.result()["id"]
    process = box.start("echo ready; read _", "--from", first, stdin=subprocess.PIPE)

    def running():
        return [s for s in box.cordon("diff", "--list", "--json").json_lines() if s["running"]]

    name = wait_until(running, "a running set")[0]["id"]
    assert "is still running" in box.cordon("diff", name).out
    for command in ("apply", "discard"):
        assert "still running" in box.cordon(command, name, status=125).err
    process.communicate(b"\n")
    box.cordon("apply", name)
    assert (box.workspace / "file").exists()
