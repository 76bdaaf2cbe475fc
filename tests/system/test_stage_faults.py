"""Staged work outlasts a stop, a crash and a full disk."""

import os
import shlex
import signal
import subprocess
import time

import pytest
from harness import FIRST_PROCESSES, PATIENCE_S, descendants, wait_until

# The second write goes to a page that is already dirty, so it moves none of the file's times.
MAPPED_WRITER = """
import mmap, sys
with open("mapped", "w+b") as file:
    file.truncate(1)
    page = mmap.mmap(file.fileno(), 1)
page[0] = ord("1")
print("ready", flush=True)
sys.stdin.read()
page[0] = ord("2")
"""


def sets(box):
    return box.cordon("diff", "--list", "--json").json_lines()


def helper(run, name):
    return next(pid for pid, found in descendants(run.pid).items() if name in found)


def has_flushed(box):
    time.sleep(0.5)
    return any(found.get("changed") for found in sets(box))


@pytest.mark.slow
def test_the_periodic_flush_is_kept_by_a_crash_and_updated_by_the_last(make_box, engine):
    """Two sandboxes in one test, so that they wait out the same minute."""
    crashing, ending = make_box("user", engine), make_box("user", engine)
    script = "echo 1 >early; echo ready; read go; echo 2 >late; echo written; sleep 600"
    crash = crashing.start(script, stdin=subprocess.PIPE)
    script = f"touch passing; python3 -c {shlex.quote(MAPPED_WRITER)}; rm passing"
    end = ending.start(script, stdin=subprocess.PIPE)

    wait_until(lambda: has_flushed(crashing), "a periodic flush")
    assert "still running" in crashing.cordon("apply", sets(crashing)[0]["id"], status=125).err
    os.write(crash.stdin.fileno(), b"go\n")
    assert crash.stdout.readline() == b"written\n"
    os.kill(helper(crash, FIRST_PROCESSES[engine]), signal.SIGKILL)
    assert crash.wait(PATIENCE_S) == 125
    (kept,) = sets(crashing)
    assert (kept["complete"], kept["running"]) == (False, False)
    done = crashing.sh("ls", "--from", kept["id"])
    assert done.out == "early\n" and "incomplete" in done.err

    wait_until(lambda: has_flushed(ending), "a periodic flush")
    end.communicate(timeout=PATIENCE_S)
    assert end.returncode == 0 and sets(ending)[0]["complete"]
    ending.cordon("apply")
    assert ending.host("ls; cat mapped").out == "mapped\n2"


def test_a_stop_flushes_although_a_writer_ignores_it(user_box):
    box = user_box
    script = "trap '' TERM; echo 1 >work; echo ready; while :; do echo >>log; sleep 0.1; done"
    run = box.start(script)
    run.terminate()
    assert run.wait(PATIENCE_S) == 128 + signal.SIGTERM
    assert sets(box)[0]["complete"]
    box.cordon("apply")
    assert (box.workspace / "work").read_text() == "1\n"


def test_a_dead_stage_process_ends_the_sandbox(user_box):
    run = user_box.start("echo ready; sleep 600")
    os.kill(helper(run, "cordon-stage"), signal.SIGKILL)
    _, err = run.communicate(timeout=PATIENCE_S)
    assert run.returncode == 125 and b"the stage process was killed by SIGKILL" in err


def test_a_full_guest_disk_does_not_keep_work_from_coming_back(user_box):
    box = user_box
    box.write("f", "1\n")
    box.git_init()
    box.sh("echo 2 >f; git commit -qam inside; ! cat /dev/zero >~/filler", "--disk", "64M")
    box.cordon("apply")
    assert box.host("git log -1 --format=%s; cat f").out == "inside\n2\n"


def test_a_full_host_disk_waits_for_room(user_box):
    box = user_box
    state = box.account.make_dir(box.home / "small")
    run = shlex.join(map(str, box.run_argv("--", "sh", "-c", "seq 300000 >numbers")))
    session = f"""
        head -c 3M /dev/zero >{state}/filler
        {run} 2>&1 | while read -r line; do
            echo "$line"
            case $line in *full*) rm -f {state}/filler; esac
        done
        {box.program} apply
    """
    mount = f'mount -t tmpfs -o size=4m none {state}; exec setpriv --inh-caps=-all sh -ec "$0"'
    done = box.call(
        ["unshare", "--map-current-user", "--keep-caps", "--mount", "sh", "-ec", mount, session],
        env={"XDG_STATE_HOME": str(state)},
    )
    assert "the disk that holds Cordon's state is full" in done.out
    assert box.result()["exit_code"] == 0
    box.host("seq 300000 | cmp - numbers")
