"""A command gets a terminal of its own, and the caller's comes back as it was."""

import fcntl
import os
import select
import signal
import struct
import termios

import pytest
from harness import PATIENCE_S, wait_until


class Terminal:
    """A pseudo-terminal that is the controlling one of a `cordon run`."""

    def __init__(self, box, *argv, prefix=()):
        self.master, self.slave = os.openpty()
        self.seen = b""
        self.resize(31, 97)
        self.modes = termios.tcgetattr(self.slave)
        self.run = box.popen(
            [*prefix, *box.run_argv("--", *argv)],
            env={"TERM": "xterm", "PS1": ""},
            **dict.fromkeys(["stdin", "stdout", "stderr"], self.slave),
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )

    def resize(self, rows, columns):
        fcntl.ioctl(self.master, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def type(self, keys):
        os.write(self.master, keys.encode())

    def expect(self, text):
        while text.encode() not in self.seen:
            assert select.select([self.master], [], [], PATIENCE_S)[0], (text, self.seen)
            self.seen += os.read(self.master, 4096)
        self.seen = self.seen.partition(text.encode())[2]

    def is_restored(self):
        return termios.tcgetattr(self.slave) == self.modes


@pytest.fixture
def terminal(user_box):
    made = []
    yield lambda *argv, **how: made.append(Terminal(user_box, *argv, **how)) or made[-1]
    for each in made:
        os.close(each.master)
        os.close(each.slave)


def test_the_size_is_right_from_the_start_and_each_resize_arrives(terminal):
    script = "trap 'stty size' WINCH; stty size; while :; do sleep 0.1; done"
    screen = terminal("sh", "-c", script)
    screen.expect("31 97\r\n")
    assert not screen.is_restored()
    for rows, columns in (40, 120), (10, 20):
        screen.resize(rows, columns)
        screen.expect(f"{rows} {columns}\r\n")
    screen.type("\x03")
    assert screen.run.wait(PATIENCE_S) == 128 + signal.SIGINT
    assert screen.is_restored()


def test_ctrl_z_and_ctrl_c_act_on_the_job_inside(terminal):
    screen = terminal("bash", "--norc", "-i")
    screen.type("sh -c 'echo job-$((1+1)); read never'\n")
    screen.expect("job-2")
    screen.type("\x1a")
    screen.expect("Stopped")
    screen.type("kill -9 %1; sh -c 'echo job-$((1+2)); exec sleep 1000'\n")
    screen.expect("job-3")
    screen.type("\x03")
    screen.expect("bash-")
    screen.type("exit $?\n")
    assert screen.run.wait(PATIENCE_S) == 128 + signal.SIGINT
    assert screen.is_restored()


@pytest.mark.parametrize("ending", ["keys", "SIGHUP", "SIGKILL"])
def test_the_terminal_is_restored_however_the_run_ends(terminal, ending):
    screen = terminal("sh", "-c", "stty raw; echo ready; exec sleep 1000")
    screen.expect("ready")
    wait_until(lambda: not screen.is_restored(), "the terminal turns raw")
    if ending == "keys":
        screen.type("\x1d" * 3)
    else:
        screen.run.send_signal(getattr(signal, ending))
    assert screen.run.wait(PATIENCE_S) == {"keys": 143, "SIGHUP": 129, "SIGKILL": -9}[ending]
    wait_until(screen.is_restored, "the terminal is restored")


def delaying(call):
    """Holds up each of the client's processes at its first `call`, as a busy machine may."""
    strace = ["strace", "-DDfqq", "-b", "execve", "-o", "/dev/null", "-e", f"trace={call}"]
    return [*strace, "-e", f"inject={call}:delay_enter=1s:when=1"]


@pytest.mark.engines("container")
def test_no_output_is_shown_before_the_terminal_is_raw(terminal):
    # The terminal turns raw once the process that is to restore it has called setsid.
    screen = terminal("sh", "-c", "echo first; sleep 1000", prefix=delaying("setsid"))
    screen.expect("first")
    assert not screen.is_restored()


@pytest.mark.engines("container")
def test_the_terminal_is_restored_after_a_kill_in_the_moment_that_it_turns_raw(terminal):
    screen = terminal("sleep", "1000", prefix=delaying("prctl"))
    wait_until(lambda: not screen.is_restored(), "the terminal turns raw")
    screen.run.kill()
    wait_until(screen.is_restored, "the terminal is restored")


def test_there_is_no_terminal_unless_input_and_output_are_both_one(user_box):
    master, slave = os.openpty()
    script = "for fd in 0 1; do test -t $fd || echo plain; done; ! (: </dev/tty) 2>/dev/null"
    assert user_box.sh(script, stdin=slave).out == "plain\nplain\n"
    os.close(master)
    os.close(slave)
