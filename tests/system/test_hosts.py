"""First runs, damaged caches, hogs, and hosts that lack something."""

import signal
import subprocess

import pytest
from harness import PATIENCE_S, Done

SMALL = ["--memory", "256M", "--disk", "64M", "--cpus", "1"]


@pytest.fixture
def cold_box(make_box):
    """With the kernel fetched, and no template."""
    box = make_box()
    warm = box.env.pop("XDG_CACHE_HOME")
    box.host(f"mkdir -p ~/.cache/cordon; cp -r {warm}/cordon/kernels ~/.cache/cordon || :")
    return box


def templates(box):
    return [path.parent for path in box.home.glob(".cache/cordon/templates/*/state")]


@pytest.mark.alone
def test_ten_first_runs_build_one_template_and_a_damaged_one_is_built_again(cold_box):
    box = cold_box
    runs = [box.popen(box.run_argv(*SMALL, "--", "echo", str(n))) for n in range(10)]
    outputs = [run.communicate(timeout=PATIENCE_S) for run in runs]
    assert [out for out, _ in outputs] == [b"%d\n" % n for n in range(10)]
    assert sum(b"building a template" in err for _, err in outputs) == 1
    assert box.sh("nproc", *SMALL) == Done(0, "1\n", "")

    (template,) = templates(box)
    (template / "state").chmod(0o600)
    (template / "state").write_bytes(b"damaged")
    again = box.sh("echo whole", *SMALL)
    assert (again.out, "building a template" in again.err) == ("whole\n", True)
    assert box.cordon("prune", "--cache", "--json").json_lines()[0]["cached"] >= 2
    assert templates(box) == []


@pytest.mark.alone
def test_hogs_in_a_vm_harm_only_their_own_sandbox(make_box):
    box = make_box()
    bystander = box.start("echo ready; cat", stdin=subprocess.PIPE)

    hog = "held = [bytearray(1 << 20) for _ in range(1024)]"
    assert "--memory" in box.run(*SMALL, "--", "python3", "-c", hog, status=137).err
    assert box.result()["reason"] == "memory"

    filler = "! dd if=/dev/zero of=/tmp/fill bs=1M count=128; rm /tmp/fill; echo room >kept"
    assert "No space left" in box.sh(filler, *SMALL).err
    assert box.result()["changes"]["changed"] == 1

    spinners = "for n in $(seq 100); do (while :; do :; done) & done; echo ready; wait"
    run = box.start(spinners, *SMALL)
    run.send_signal(signal.SIGTERM)
    assert run.wait(PATIENCE_S) == 143

    assert bystander.communicate(b"unharmed", PATIENCE_S)[0] == b"unharmed"


def checks(done):
    return {finding["check"]: finding for finding in done.json_lines()}


def test_doctor_passes_a_host_that_works(make_box):
    found = checks(make_box().cordon("doctor", "--json"))
    assert {found[name]["status"] for name in ("jail", "landlock", "qemu", "helpers")} == {"ok"}


def test_doctor_lists_all_that_is_missing_at_once_with_the_fix(make_box):
    box = make_box(warm=False)
    policy = "version: 1\nengines: {qemu: {binary: /no/qemu, kernel: /no/kernel}}\n"
    box.write(box.home / ".config/cordon/policy.yaml", policy)
    found = checks(box.cordon("doctor", "--json", env={"XDG_STATE_HOME": "/proc/x"}, status=1))
    for name in "qemu", "guest-kernel", "state":
        assert found[name]["status"] != "ok"
        assert found[name]["fix"], found[name]
    assert found["jail"]["status"] == "ok"
    assert "/no/" in box.run("--", "true", status=125).err


def test_a_host_that_forbids_user_namespaces_gets_the_cause_and_the_fix(make_box):
    """The limit is set in a user namespace of the test's own."""
    box = make_box(warm=False)
    forbid = 'echo 0 >/proc/sys/user/max_user_namespaces; exec "$@"'
    done = box.call(["unshare", "-r", "sh", "-c", forbid, "sh", *box.run_argv("true")], status=125)
    assert "user.max_user_namespaces" in done.err
