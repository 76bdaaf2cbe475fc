"""The unused machine that waits, after a run, for the next sandbox."""

import contextlib
import os
import signal
import socket
import time
from pathlib import Path

import pytest
from harness import PATIENCE_S, descendants, wait_until
from serve_rig import Server

pytestmark = pytest.mark.engines("qemu", "gvisor")
# Prints what no two sandboxes may share.
IDENTITY = {
    "qemu": "cat /proc/sys/kernel/random/boot_id",
    "gvisor": "od -An -N16 -tx8 /dev/urandom",
}


@pytest.fixture
def spared(user_box):
    del user_box.env["CORDON_NO_SPARE"]
    yield user_box
    user_box.cordon("stop", "--all")


def spares(box):
    rows = box.cordon("ls", "--json", "--spare").json_lines()
    return [row["id"] for row in rows if row["state"] == "spare"]


def process_of(spare):
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with contextlib.suppress(OSError):
            words = path.read_bytes().split(b"\0")
            if words[0].endswith(b"/cordon-spare") and f"/{spare}.".encode() in words[1]:
                return int(path.parent.name)
    raise AssertionError(f"the spare {spare} has no process")


def await_ready(path):
    """It hangs up on a caller who says nothing, but only once its machine is warm."""
    directory = os.open(path.parent, os.O_PATH)
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as link:
        link.settimeout(PATIENCE_S)
        link.connect(f"/proc/self/fd/{directory}/{path.name}")
        link.shutdown(socket.SHUT_WR)
        assert link.recv(1) == b""
    os.close(directory)


class Waiting:
    """The one spare that there is."""

    def __init__(self, box, chosen=None):
        (self.id,) = [chosen] if chosen else spares(box)
        await_ready(*box.state.glob(f"runtime/*/spares/{self.id}.*"))
        self.pid = process_of(self.id)
        self.family = descendants(self.pid)
        self.machine = int(Path(f"/proc/{self.pid}/task/{self.pid}/children").read_text())
        self.family[self.pid] = ""

    def is_claimed(self):
        path = Path(f"/proc/{self.pid}/comm")
        return path.exists() and path.read_text() == "cordon-holder\n"

    def await_end(self, box):
        wait_until(lambda: not box.survivors(self.family), "the end of the spare")


def set_policy(box, text):
    box.write(box.home / ".config/cordon/policy.yaml", f"version: 1\n{text}\n")


def test_the_next_run_gets_the_spare_with_its_own_workspace_and_policy(spared):
    box = spared
    mark = f"{IDENTITY[box.engine]}; touch ~/left /tmp/left"
    with open(box.write(box.home / "open"), "rb") as inherited:
        # It returns, so the spare holds neither pipe.
        first = box.sh(mark, "--env", "A=planted", pass_fds=[inherited.fileno()])
    spare = Waiting(box)
    assert f"{spare.id}  spare" in box.cordon("ls").out
    assert box.cordon("ls", "--json").out == ""
    assert Path(f"/proc/{spare.pid}/environ").read_bytes() == b""
    assert os.readlink(f"/proc/{spare.pid}/cwd") == "/"
    assert not any(fd.resolve().name == "open" for fd in Path(f"/proc/{spare.pid}/fd").iterdir())

    other = box.write(box.home / "other/file", "other\n").parent
    box.write(other / "key", "hidden")
    set_policy(box, "files: {hide: [key]}")
    script = f"""echo ready; read _; test ! -e ~/left -a ! -e /tmp/left -a -z "$A" -a ! -e key
        test ! -e ~/project; cat file; {IDENTITY[box.engine]}; echo new >new"""
    second = box.start(script, cwd=other, stdin=-1)
    assert spare.is_claimed()
    assert spares(box) == []
    out, err = second.communicate(b"\n", timeout=PATIENCE_S)
    assert second.returncode == 0, err
    text, drawn = out.decode().splitlines()
    assert text == "other" and drawn.strip() != first.out.strip()
    assert "added     new" in box.cordon("diff", cwd=other).out
    spare.await_end(box)

    after = Waiting(box)
    assert after.id != spare.id
    assert box.cordon("stop", "--all", "--json").out == ""
    after.await_end(box)
    assert spares(box) == []


def test_a_dead_spare_is_passed_over_and_the_rules_come_first(spared):
    box = spared
    box.sh("true")
    spare = Waiting(box)
    part = "runsc" if box.engine == "gvisor" else "guest-kernel"
    set_policy(box, f"require: {{min_versions: {{{part}: '99999999'}}}}")
    assert "999" in box.sh("true", status=125).err
    assert spares(box) == [spare.id]

    set_policy(box, "")
    os.kill(spare.pid, signal.SIGKILL)
    spare.await_end(box)
    done = box.sh("echo fine")
    assert (done.out, done.err) == ("fine\n", "")
    spare = Waiting(box)
    box.cordon("stop", spare.id[:6])
    spare.await_end(box)
    box.cordon("stop", spare.id, status=125)


def test_a_change_of_policy_replaces_the_spare_which_ends_when_idle_or_turned_off(spared):
    box = spared
    box.sh("true")
    outdated = Waiting(box)
    set_policy(box, "spare: {idle: 4m}")
    run = box.start("echo ready; read _", stdin=-1)
    assert not outdated.is_claimed()
    run.communicate(b"\n", timeout=PATIENCE_S)
    outdated.await_end(box)

    spare = Waiting(box)
    set_policy(box, "spare: {idle: 0s}")
    box.sh("true")
    assert spares(box) == []
    spare.await_end(box)

    set_policy(box, "spare: {idle: 2s}")
    box.sh("true")
    wait_until(lambda: not spares(box), "the end of an idle spare")


# In a mount namespace, where the "host" can change. The template has `true` and `ls` cached, and
# that /usr/local/bin has no `date`.
UPGRADE = """
    run="$0 run --engine $1 --"
    see() { $run sh -c '/usr/bin/true || :; date +stock; md5sum /usr/bin/ls'; }
    $run true
    mount --bind new/true /usr/bin/true; mount --bind new/ls /usr/bin/ls
    mount --bind new/local /usr/local/bin
    see; CORDON_NO_SPARE=1 see
    umount /usr/bin/true /usr/bin/ls /usr/local/bin
    see
"""


def test_the_run_after_an_upgrade_sees_the_new_files_whole(spared):
    box = spared
    box.write("new/true", "#!/bin/sh\necho replaced\n", 0o755)
    box.write("new/local/date", "#!/bin/sh\necho added\n", 0o755)
    box.write("new/ls", Path("/usr/bin/ls").read_bytes()[::-1], 0o755)
    new, old = (box.host(f"md5sum <{name}").out[:32] for name in ("new/ls", "/usr/bin/ls"))
    apart = ["unshare", "--mount", "--map-current-user", "--keep-caps"]
    done = box.call([*apart, "sh", "-ec", UPGRADE, box.program, box.engine])
    upgraded = f"replaced\nadded\n{new}  /usr/bin/ls\n"
    assert (done.out, done.err) == (f"{upgraded}{upgraded}stock\n{old}  /usr/bin/ls\n", "")


def namespaces_held(pids):
    kinds = []
    for fd in (fd for pid in pids for fd in Path(f"/proc/{pid}/fd").glob("*")):
        with contextlib.suppress(FileNotFoundError):  # closed since the listing
            kinds.append(os.readlink(fd)[:5])
    return sorted(kind for kind in kinds if kind in ("mnt:[", "user:"))


@pytest.mark.engines("gvisor")
@pytest.mark.parametrize("changes", ["stage", "live"])
def test_a_spare_sees_no_host_file_until_it_is_claimed_and_takes_no_mount_after(box, changes):
    del box.env["CORDON_NO_SPARE"]
    box.write("file", "here\n")
    box.sh("true", "--changes", changes)
    spare = Waiting(box)
    view = Path(f"/proc/{spare.machine}/root/bundle/root/.cordon/view")
    assert list(view.iterdir()) == []
    assert namespaces_held([spare.pid]) == ["mnt:[", "user:"]

    run = box.start("echo ready; read _; cat file; echo new >new", "--changes", changes, stdin=-1)
    assert spare.is_claimed() and (view / "usr").is_dir()
    if os.getuid() == 0:
        assert namespaces_held([spare.pid, *descendants(run.pid)]) == []
    assert run.communicate(b"\n", timeout=PATIENCE_S)[0] == b"here\n"
    assert (box.workspace / "new").exists() == (changes == "live")
    box.cordon("stop", "--all")


@pytest.mark.engines("gvisor")
@pytest.mark.parametrize("options", [["--changes", "live"], ["--user", "root"], ["--disk", "1G"]])
def test_a_spare_for_another_kind_of_sandbox_is_passed_over(spared, options):
    spared.sh("true")
    spare = Waiting(spared)
    run = spared.start("echo ready; read _", *options, stdin=-1)
    assert not spare.is_claimed()
    assert run.communicate(b"\n", timeout=PATIENCE_S) == (b"", b"")
    spare.await_end(spared)


@pytest.mark.engines("qemu")
def test_two_sandboxes_from_a_warm_template_share_nothing(user_box):
    script = """test ! -e /tmp/left -a ! -e /etc/left -a ! -e /home/user -a ! -e /.cordon/rehearsal
        touch /tmp/left /etc/left; ! grep -q rehearsal /proc/mounts
        od -An -N16 -tx8 /dev/urandom; cat /proc/sys/kernel/random/boot_id"""
    first, second = (user_box.sh(script, "--user", "root").out.split() for _ in range(2))
    assert len({*first, *second}) == 6
    listed = []
    for path in Path(user_box.env["XDG_CACHE_HOME"]).glob("cordon/templates/*/cached"):
        # Other tests add templates to this cache, and so evict some.
        with contextlib.suppress(FileNotFoundError):
            listed.append(path.read_bytes())
    assert listed and all(b"libc.so" in names and b"project" not in names for names in listed)


@pytest.mark.slow
@pytest.mark.parametrize("delay_s", [0.3, 0.6, 1.2])
@pytest.mark.engines("qemu")
def test_a_spare_can_be_claimed_while_it_warms(spared, delay_s):
    box = spared
    box.sh("true")
    pid = process_of(*spares(box))
    time.sleep(delay_s)
    run = box.start("echo ready; read _; ls /.cordon; git --version", "--user", "root", stdin=-1)
    assert Path(f"/proc/{pid}/comm").read_text() == "cordon-holder\n"
    out, err = run.communicate(b"\n", timeout=PATIENCE_S)
    assert (run.returncode, err) == (0, b"") and b"rehearsal" not in out


@pytest.mark.slow
@pytest.mark.engines("qemu")
def test_a_spare_of_another_engine_or_kernel_is_passed_over(spared):
    box = spared
    box.sh("true")
    spare = Waiting(box)
    box.cordon("run", "--engine", "container", "--tier", "reviewed", "--", "true")
    assert spares(box) == [spare.id]

    images = list(Path(box.env["XDG_CACHE_HOME"]).glob("cordon/kernels/*/boot/vmlinuz-*"))
    if not images:
        pytest.skip("the guest kernel is the host's own, and was not fetched")
    copy = box.write(box.home / images[0].name, images[0].read_bytes())
    (modules,) = images[0].parents[1].glob("**/lib/modules/*")
    set_policy(box, f"engines: {{qemu: {{kernel: {copy}, modules: {modules}}}}}")
    run = box.start("echo ready; read _", "--quiet", stdin=-1)
    assert not spare.is_claimed()
    assert run.communicate(b"\n", timeout=PATIENCE_S) == (b"", b"")
    spare.await_end(box)


@pytest.mark.slow
def test_a_server_keeps_a_pool(spared):
    box = spared
    server = Server(box)
    server.create()
    pool = [Waiting(box, spare) for spare in spares(box)]
    assert len(pool) == 3
    assert [server.create().sh("echo $((6 * 7))") for _ in range(2)] == [(0, "42\n")] * 2
    assert any(spare.is_claimed() for spare in pool)
    assert len(spares(box)) == 3


@pytest.mark.slow
@pytest.mark.parametrize("victim", ["monitor", "holder", "machine"])
def test_a_claimed_machine_and_its_sandbox_end_together(spared, victim):
    box = spared
    box.sh("true")
    spare = Waiting(box)
    run = box.start("echo ready; sleep 600")
    assert spare.is_claimed()
    monitor = next(pid for pid, name in descendants(run.pid).items() if name == "cordon-monitor")
    pids = {"monitor": monitor, "holder": spare.pid, "machine": spare.machine}
    os.kill(pids[victim], signal.SIGKILL)
    _, err = run.communicate(timeout=PATIENCE_S)
    assert run.returncode == 125 and b"killed by SIGKILL" in err
    spare.await_end(box)


@pytest.mark.slow
def test_a_spare_whose_machine_hangs_is_passed_over(spared):
    box = spared
    box.sh("true")
    spare = Waiting(box)
    for pid in spare.family.keys() - {spare.pid}:
        os.kill(pid, signal.SIGSTOP)
    done = box.sh("echo fine")
    assert (done.out, done.err) == ("fine\n", "")
    spare.await_end(box)


@pytest.mark.slow
@pytest.mark.engines("qemu")
def test_a_sandbox_from_a_spare_can_be_forked(spared):
    box = spared
    box.sh("true")
    spare = Waiting(box)
    task = box.task()
    assert spare.is_claimed()
    task.sh("echo kept >/tmp/file")
    clone = box.cordon("fork", task.id).out.strip()
    assert box.cordon("exec", clone, "--", "cat", "/tmp/file").out == "kept\n"


@pytest.mark.slow
def test_twenty_racing_runs_each_get_a_sandbox_of_their_own(spared):
    box = spared
    box.sh("true")
    spare = Waiting(box)
    script = f"mkdir /tmp/mine; {IDENTITY[box.engine]}"
    argv = [box.program, "run", *box.engine_options(), "--", "sh", "-ec", script]
    runs = [box.popen(argv) for _ in range(20)]
    ends = [run.communicate(timeout=PATIENCE_S) for run in runs]
    assert [run.returncode for run in runs] == [0] * 20, ends
    assert len({out for out, _ in ends}) == 20 and not any(err for _, err in ends)
    spare.await_end(box)
    assert len(spares(box)) == 1
