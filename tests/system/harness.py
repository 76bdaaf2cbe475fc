"""Drives the built program as one account, with a home, a state and a workspace of its own."""

import contextlib
import json
import os
import pwd
import re
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("CORDON_TEST_BUILD", REPOSITORY / "build")).resolve()
SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin"
# Generous, for a slow and busy machine: it only turns a hang into a failure.
PATIENCE_S = 300
# What the host calls the process that the monitor starts for each engine.
FIRST_PROCESSES = {"qemu": "qemu", "gvisor": "runsc", "container": "guest"}
# See "JIT compilers under emulation" in docs/engines.md.
FOR_JAVA = ["--cpus", "1"]


@dataclass(frozen=True)
class Account:
    name: str
    uid: int
    gid: int

    @staticmethod
    def of(entry):
        return Account(entry.pw_name, entry.pw_uid, entry.pw_gid)

    @staticmethod
    def ordinary():
        """The caller or, for root, an account that every Debian has and that owns nothing."""
        return Account.of(pwd.getpwuid(os.getuid()) if os.getuid() else pwd.getpwnam("games"))

    def own(self, path):
        os.lchown(path, self.uid, self.gid)
        return path

    def make_dir(self, path):
        if not path.exists():
            self.make_dir(path.parent)
            path.mkdir(exist_ok=True)
            self.own(path)
        return path

    def switch(self):
        """Arguments that make subprocess run a program as this account."""
        if self.uid == os.getuid():
            return {}
        return {"user": self.uid, "group": self.gid, "extra_groups": []}


def wait_until(condition, what):
    deadline = time.monotonic() + PATIENCE_S
    while not (value := condition()):
        assert time.monotonic() < deadline, f"never happened: {what}"
        time.sleep(0.02)
    return value


def descendants(pid):
    """The names of all processes beneath one, by their IDs."""
    found = {}
    for path in Path(f"/proc/{pid}/task").glob("*/children"):
        with contextlib.suppress(OSError):
            for child in map(int, path.read_text().split()):
                found[child] = Path(f"/proc/{child}/comm").read_text().strip()
                found |= descendants(child)
    return found


def peak_memory_kib(pids):
    """The most that any one of them has had resident."""
    peak = 0
    for pid in pids:
        with contextlib.suppress(OSError):
            found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
            peak = max(peak, int(found[1]) if found else 0)
    return peak


class Box:
    """`status` is the exit status that a call must have; None accepts any."""

    def __init__(self, top, account, engine, programs, cache):
        self.top = account.own(top)
        self.account = account
        self.engine = engine
        self.program = programs / "cordon"
        self.home = account.make_dir(top / "home")
        self.workspace = account.make_dir(self.home / "project")
        self.state = self.home / ".local/state/cordon"
        self.env = {
            "CORDON_NO_SPARE": "1",
            "HOME": str(self.home),
            "LANG": "C.UTF-8",
            "PATH": SYSTEM_PATH,
            "XDG_CACHE_HOME": str(cache),
        }
        self.started = []
        self.tasks = []
        self.write(self.home / ".gitconfig", "[user]\nname = Test\nemail = test@example.org\n")

    def write(self, path, content="", mode=0o644):
        """Makes a file, and the directories above it. A relative path is in the workspace."""
        path = self.workspace / os.fsdecode(path)
        self.account.make_dir(path.parent)
        path.write_bytes(os.fsencode(content))
        self.account.own(path).chmod(mode)
        return path

    def use_cache(self, home, *still_shared):
        """Leaves the cache that all boxes share, but for the directories named."""
        usual = Path(self.env["XDG_CACHE_HOME"]) / "cordon"
        own = self.account.make_dir(home / "cordon")
        for name in still_shared:
            if not (own / name).is_symlink():
                (own / name).symlink_to(self.account.make_dir(usual / name))
        self.env["XDG_CACHE_HOME"] = str(home)
        return own

    def popen(self, argv, env=None, **options):
        """Starts any program as the account. It is killed at the end of the test."""
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        options = {"cwd": self.workspace, **pipes, **self.account.switch(), **options}
        process = subprocess.Popen(argv, env={**self.env, **(env or {})}, **options)
        self.started.append(process)
        return process

    def call(self, argv, status=0, input=None, timeout=PATIENCE_S, **options):
        """Runs any program as the account. `out` and `err` are text that keeps every byte."""
        if input is not None:
            options["stdin"] = subprocess.PIPE
            input = os.fsencode(input)
        process = self.popen(argv, **options)
        out, err = process.communicate(input, timeout=timeout)
        done = Done(process.returncode, os.fsdecode(out or b""), os.fsdecode(err or b""))
        assert status in (None, done.status), f"{argv}: {done}"
        return done

    def host(self, script, **options):
        return self.call(["sh", "-ec", script], **options)

    def git_init(self):
        """Makes the workspace a repository on `main`, with all that is in it committed."""
        self.host(
            "git init -qb main && git add -A && git -c gc.auto=0 commit -q --allow-empty -m first"
        )

    def cordon(self, *args, **options):
        return self.call([self.program, *args], **options)

    def engine_options(self, *args):
        """Selects the engine, and a tier that may use it unless `args` name one."""
        lower = self.engine == "container" and "--tier" not in args
        return ["--engine", self.engine, *(["--tier", "reviewed"] if lower else [])]

    def run_argv(self, *args):
        result = self.top / "result.json"
        return [self.program, "run", *self.engine_options(*args), "--result", result, *args]

    def run(self, *args, **options):
        return self.call(self.run_argv(*args), **options)

    def sh(self, script, *run_options, **options):
        """Runs a shell script, with -e, in a sandbox."""
        return self.run(*run_options, "--", "sh", "-ec", script, **options)

    def start(self, script, *run_options, **options):
        """The same in the background. Returns once the script has printed the line `ready`."""
        process = self.popen(self.run_argv(*run_options, "--", "sh", "-ec", script), **options)
        line = process.stdout.readline()
        assert line == b"ready\n", (line, process.communicate(timeout=PATIENCE_S))
        return process

    def result(self):
        """What --result held after the last run."""
        return json.loads((self.top / "result.json").read_text())

    def task(self, *options):
        """Starts a sandbox that lasts until the end of the test."""
        done = self.cordon("start", *self.engine_options(*options), *options)
        self.tasks.append(task := Task(self, done.out.strip()))
        return task

    def sockets(self):
        return list(self.state.glob("runtime/*/sandboxes/*"))

    @staticmethod
    def survivors(family):
        """Those of descendants() that still run."""
        alive = []
        for pid, name in family.items():
            with contextlib.suppress(OSError):
                head, _, state = Path(f"/proc/{pid}/stat").read_text().rpartition(") ")
                alive += [name] if head.endswith(name) and state[0] != "Z" else []
        return alive

    def close(self):
        for task in self.tasks:
            self.cordon("stop", task.id, status=None)
        for process in self.started:
            process.kill()
            process.wait()


@dataclass(frozen=True)
class Task:
    box: Box
    id: str

    def argv(self, script, *options):
        result = ["--result", self.box.top / "result.json"]
        return [self.box.program, "exec", self.id, *result, *options, "--", "sh", "-ec", script]

    def sh(self, script, *exec_options, **options):
        return self.box.call(self.argv(script, *exec_options), **options)

    def start(self, script, *exec_options, **options):
        """In the background. Returns once the script has printed the line `ready`."""
        process = self.box.popen(self.argv(script, *exec_options), **options)
        assert process.stdout.readline() == b"ready\n"
        return process

    def stop(self):
        return self.box.cordon("stop", "--json", self.id).json_lines()[0]


@dataclass(frozen=True)
class Done:
    status: int
    out: str
    err: str

    def json_lines(self):
        return [json.loads(line) for line in self.out.splitlines()]
