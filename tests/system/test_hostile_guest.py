"""A scripted guest (fake_guest.c) that breaks the protocol gets its sandbox ended, with the reason.

docs/formats.md has the frames. The limits of change records are tested in tests/unit/changes.
"""

import fcntl
import os
import shutil
import struct

import pytest
from harness import BUILD, PATIENCE_S, descendants, peak_memory_kib

MESSAGE, DATA, END, CREDIT = range(4)
FILES, CHANGES = 1, 2
READY, FAILED, EXITED = b"\1", b"\2", b"\3"
LOOKUP, READ, STATFS = 1, 15, 17


def frame(kind, stream, body=b"", length=None):
    return struct.pack("<BII", kind, stream, len(body) if length is None else length) + body


def fuse(opcode, body=b"", length=None):
    header = struct.pack("<IIQQ16x", length or 40 + len(body), opcode, 2, 1)
    return frame(DATA, FILES, header + body)


@pytest.fixture
def fake(make_box, shared):
    """Runs `true` in a VM whose first process says what it is told to."""
    box = make_box()
    programs = shared / "fake-bin"
    with (shared / "fake-bin.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not programs.exists():
            shutil.copytree(box.program.parent, programs)
            shutil.copy(BUILD / "tests/fake_guest", programs / "cordon-guest")
        # Its template stays out of the cache that the other tests share.
        box.use_cache(shared / "fake-cache", "kernels")
    box.program = programs / "cordon"

    def start(say, repeat=b"", lifetime="1m"):
        script = [
            "--env",
            f"SAY={say.hex()}",
            *(["--env", f"REPEAT={repeat.hex()}"] * bool(repeat)),
        ]
        return box.popen(box.run_argv("--quiet", "--lifetime", lifetime, *script, "--", "true"))

    start.box = box
    return start


FAULTS = [
    (frame(99, 0), "the guest broke the protocol"),
    (frame(MESSAGE, 0, length=0xFFFFFFFF), "the guest broke the protocol"),
    (frame(MESSAGE, 0, READY) * 2, "out of turn"),
    (frame(MESSAGE, 0, EXITED + struct.pack("<I3x", 77)), "out of turn"),
    (frame(DATA, 1000, b"x"), "stream 1000, which is not open"),
    (frame(CREDIT, FILES, struct.pack("<I", 1 << 30)), "data that was never sent"),
    (fuse(LOOKUP, b"../etc\0"), "the guest sent a malformed FUSE request"),
    (fuse(READ, struct.pack("<QQI20x", 0, 0, 0xFFFFFFFF)), "the guest sent a malformed FUSE"),
    (fuse(LOOKUP, length=1 << 30), "the guest sent a FUSE request of 1073741824 bytes"),
    (frame(MESSAGE, 0, READY) + frame(DATA, CHANGES, b"\xff" * 16), "cannot stage the changes"),
    (frame(MESSAGE, 0, FAILED + b"\x1b]0;title\x07\ncordon: forged"), r"\x1b]0;title\x07\ncordon"),
]


def test_each_fault_ends_the_sandbox_with_its_reason(fake):
    for say, words in FAULTS:
        run = fake(say)
        _, err = run.communicate(timeout=PATIENCE_S)
        assert (run.returncode, fake.box.result()["reason"]) == (125, "failed"), words
        assert words in os.fsdecode(err)
        assert err.count(b"\n") == 1
    assert fake.box.sockets() == []


def test_sound_requests_are_no_fault_and_a_guest_that_never_gets_ready_meets_its_deadline(fake):
    run = fake(fuse(LOOKUP, b"usr\0") + fuse(STATFS) + fuse(4000), lifetime="4s")
    assert run.wait(PATIENCE_S) == 124


def test_endless_requests_whose_replies_are_never_read_take_bounded_memory(fake):
    run = fake(frame(MESSAGE, 0, READY), repeat=fuse(STATFS) * 500)
    peak = 0
    while run.poll() is None:
        ours = [pid for pid, name in descendants(run.pid).items() if name.startswith("cordon")]
        peak = max(peak, peak_memory_kib(ours))
    assert run.returncode == 125
    assert b"than it had credit for" in run.stderr.read()
    assert peak < 32 * 1024 or "sanitized" in BUILD.name
