"""Commands feel local: arguments, variables, directory, streams, signals and statuses."""

import hashlib
import os
import signal
import subprocess
import time

import pytest
from harness import BUILD, PATIENCE_S, descendants, peak_memory_kib, wait_until

# Both streams at once, in blocks that differ, so that a lost or misplaced one changes a digest.
FLOOD = """
import os, random, sys
block = random.Random(1).randbytes(1 << 20)
for n in range(int(sys.argv[1])):
    for stream, tag in (sys.stdout, b"out"), (sys.stderr, b"err"):
        stream.buffer.write(b"%s%d" % (tag, n) + block)
"""


def ending(box):
    result = box.result()
    return result["reason"], result["exit_code"]


def test_arguments_variables_directory_mask_and_input_arrive_as_given(box):
    words = ["", "two words", "$HOME", "*", "-x", "--", "line\nbreak", os.fsdecode(b"\xff\xfe")]
    box.write("sub dir/file")
    script = 'printf "%s\\0" "$@" "$GIVEN" "$PASSED" "$PWD" "$(umask)" "$(cat)"; echo aside >&2'
    done = box.run(
        *["--env", "GIVEN=a=b c", "--env", "PASSED", "--", "sh", "-c", script, "sh", *words],
        env={"PASSED": "mine"},
        cwd=box.workspace / "sub dir",
        umask=0o027,
        input="typed",
    )
    here = str(box.workspace / "sub dir")
    assert done.out.split("\0")[:-1] == [*words, "a=b c", "mine", here, "0027", "typed"]
    assert done.err == "aside\n"


def test_the_result_names_what_really_ran(box):
    box.sh("exit 7", status=7)
    result = box.result()
    boundaries = {"qemu": "emulated", "gvisor": "userspace-kernel", "container": "shared-kernel"}
    assert result["boundary"] in (boundaries.get(box.engine), "hardware")
    assert (result["engine"], result["reason"], result["exit_code"]) == (box.engine, "exited", 7)
    assert result["engine_version"]
    assert result["workspace"] == str(box.workspace)


@pytest.mark.parametrize(
    ("argv", "status", "reason", "words"),
    [
        (["./runs"], 0, "exited", ""),
        (["./plain"], 126, "exited", "Permission denied"),
        (["no-such-program"], 127, "exited", "not found in the sandbox"),
        (["make test"], 127, "exited", "no shell reads the command"),
        (["CI=1", "make"], 127, "exited", "give --env"),
        (["sh", "-c", "kill -USR1 $$"], 138, "signal", ""),
        (["sh", "-c", "kill -KILL $$"], 137, "signal", "killed by SIGKILL"),
        (["sh", "-c", "exit 124"], 124, "exited", ""),
    ],
)
def test_each_way_of_ending_has_its_status_and_reason(user_box, argv, status, reason, words):
    user_box.write("runs", "#!/bin/sh\n", 0o755)
    user_box.write("plain", "#!/bin/sh\n")
    assert words in user_box.run("--", *argv, status=status).err
    assert ending(user_box) == (reason, status)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--memory", "lots"], "--memory"),
        (["--lifetime", "5"], "--lifetime"),
        (["--cpus", "0"], "--cpus"),
        (["--chnages", "stage"], "did you mean --changes"),
        (["--timeout", "5m"], "give --lifetime"),
        (["--env", "UNSET_HERE"], "which is not set"),
        (["--user", "no-such-account"], "no such account"),
        (["--ro", "/no/such/path"], "No such file"),
        (["--workspace", "/"], "holds your home directory"),
    ],
)
def test_a_refusal_names_its_cause_and_runs_nothing(make_box, options, words):
    box = make_box(warm=False)
    done = box.run(*options, "--", "echo", "ran", status=125)
    assert words in done.err
    assert (done.out, ending(box)) == ("", ("refused", 125))


def test_input_that_nobody_closes_holds_up_neither_the_end_nor_the_deadline(user_box):
    quick = user_box.popen(user_box.run_argv("--", "true"), stdin=subprocess.PIPE)
    assert quick.wait(PATIENCE_S) == 0
    stuck = user_box.popen(
        user_box.run_argv("--lifetime", "2s", "--", "cat"), stdin=subprocess.PIPE
    )
    assert stuck.wait(PATIENCE_S) == 124
    assert ending(user_box) == ("deadline", 124)
    assert b"--lifetime" in stuck.stderr.read()


@pytest.mark.parametrize("megabytes", [20, pytest.param(250, marks=pytest.mark.slow)])
def test_a_flood_on_both_streams_arrives_whole_for_a_slow_reader(user_box, megabytes):
    argv = ["python3", "-c", FLOOD, str(megabytes)]
    runs = [user_box.popen(argv), user_box.popen(user_box.run_argv("--", *argv))]
    digests = []
    for run in runs:
        summer = subprocess.Popen(["sha256sum"], stdin=run.stderr, stdout=subprocess.PIPE)
        digest = hashlib.sha256(run.stdout.read(1))
        time.sleep(2 if run is runs[1] else 0)
        for _ in range(megabytes - 8):
            digest.update(run.stdout.read(1 << 20))
        if run is runs[1] and "sanitized" not in BUILD.name:
            ours = [p for p, name in descendants(run.pid).items() if name.startswith("cordon")]
            assert peak_memory_kib([run.pid, *ours]) < 16 * 1024
        digest.update(run.stdout.read())
        digests.append((digest.hexdigest(), summer.communicate()[0], run.wait(PATIENCE_S)))
    assert digests[0] == digests[1]


def test_streams_that_share_a_file_keep_their_order(user_box):
    script = "for n in $(seq 200); do echo o$n; echo e$n >&2; done"
    done = user_box.sh(script, stderr=subprocess.STDOUT)
    assert done.out.split() == [f"{stream}{n}" for n in range(1, 201) for stream in "oe"]


def test_a_reader_that_leaves_gives_the_command_sigpipe(user_box):
    run = user_box.popen(user_box.run_argv("--", "yes"))
    assert run.stdout.readline() == b"y\n"
    run.stdout.close()
    assert run.wait(PATIENCE_S) == 128 + signal.SIGPIPE
    assert run.stderr.read() == b""


def test_output_that_cannot_be_written_is_a_failure(user_box):
    with open("/dev/full", "w") as full:
        done = user_box.run("--", "echo", "lost", stdout=full, status=125)
    assert "No space left" in done.err


def test_a_background_child_that_holds_the_output_does_not_hold_the_run(box):
    assert box.sh("sleep 1000 & echo done").out == "done\n"


def test_signals_reach_the_command_which_may_handle_them(user_box):
    script = """trap 'echo usr1' USR1; trap 'echo int; exit 3' INT; echo ready
        while :; do sleep 0.1 || :; done"""
    run = user_box.start(script)
    run.send_signal(signal.SIGUSR1)
    assert run.stdout.readline() == b"usr1\n"
    run.send_signal(signal.SIGINT)
    assert (run.stdout.read(), run.wait(PATIENCE_S)) == (b"int\n", 3)
    assert ending(user_box) == ("exited", 3)


@pytest.mark.engines("container")
def test_a_hangup_stops_the_command_unless_the_caller_ignores_it(user_box):
    script = "trap 'exit 3' USR1; echo ready; while :; do sleep 0.1 || :; done"
    run = user_box.start(script)
    run.send_signal(signal.SIGHUP)
    assert run.wait(PATIENCE_S) == 129

    run = user_box.popen(["nohup", *user_box.run_argv("--", "sh", "-c", script)])
    assert run.stdout.readline() == b"ready\n"
    run.send_signal(signal.SIGHUP)
    run.send_signal(signal.SIGUSR1)
    assert run.wait(PATIENCE_S) == 3


def test_a_command_that_ignores_the_request_to_stop_is_stopped_anyway(user_box):
    run = user_box.start("trap '' TERM; echo ready; sleep 1000")
    run.terminate()
    assert run.wait(PATIENCE_S) == 143
    assert ending(user_box) == ("stopped", 143)


def test_a_killed_launcher_leaves_only_its_changes(box):
    run = box.start("echo kept >work; echo ready; sleep 1000")
    (listed,) = box.cordon("ls", "--json").json_lines()
    family = descendants(run.pid)
    run.kill()
    wait_until(lambda: not box.survivors(family), "the sandbox's processes end")
    assert box.cordon("ls").out == ""
    assert box.sockets() == []
    assert box.sh("cat work", "--from", listed["id"]).out == "kept\n"
