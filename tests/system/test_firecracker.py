"""The firecracker engine. No distribution packages it, so CORDON_TEST_FIRECRACKER names a binary.

Firecracker is given a /dev/kvm only in the nested lab.
"""

import json
import os
import re
import shutil
from pathlib import Path

import pytest
from harness import REPOSITORY
from image_rig import busybox
from lab import INSPECT, Lab, needs_x86

# What every engine must pass, as far as it depends on the engine: a module, and words of its tests.
CONFORMANCE = {
    "commands": "arrive_as_given really_ran holds_up_neither signals_reach killed_launcher",
    "terminal": "each_resize ctrl_z",
    "stage": "survives_from_and_apply",
    "live": "host_edit_is_seen new_sensitive_paths",
    "network": "only_allowed_names published_port",
    "tasks": "share_a_sandbox ends_the_whole_tree stop_and_the_deadline",
    "isolation": "holds_a_variable hosts_loopback nothing_survives own_entropy",
    "image_run": "layers_add_up settings_are_honoured modes_and_capabilities",
}
# What the lab sees of a Firecracker that has a guest.
JAIL = """
    cd /proc/$(pgrep -x firecracker)
    echo namespaces $(for n in user mnt pid net ipc uts; do
        test $(readlink ns/$n) = $(readlink /proc/self/ns/$n) || echo $n; done)
    echo threads $(cat task/*/status | grep -E '^(CapEff|NoNewPrivs|Seccomp):' | sort -u)
    echo root $(ls root/ | grep -vE '^(s?bin|lib(64)?|usr)$')
    echo within $(ls root/dev root/run | grep -v :)
    echo writable $(awk '$6 ~ /^rw/ {print $5}' mountinfo | sort)
    echo memory $(awk '$6 == "/memory" {print $2}' maps | sort -u)
"""


@pytest.fixture
def binary():
    if not (path := os.environ.get("CORDON_TEST_FIRECRACKER")):
        pytest.skip("no distribution packages Firecracker; name one in CORDON_TEST_FIRECRACKER")
    return Path(path)


def open_lab(make_box, binary):
    box = make_box("user", "qemu", warm=False)
    shutil.copy(binary, box.workspace / "firecracker")
    shutil.copy(REPOSITORY / "pyproject.toml", box.workspace)
    shutil.copytree(REPOSITORY / "tests/system", box.workspace / "tests/system")
    box.write("root.tar", busybox())
    box.write("broken", "#!/bin/sh\necho Firecracker v1.16.1\n", 0o755)
    lab = Lab(box, lifetime="30m")
    lab.load_kvm()
    lab.sh("chmod 666 /dev/kvm; cp -r firecracker broken root.tar pyproject.toml tests /srv")
    use(lab, "/srv/firecracker")
    return lab


def use(lab, binary):
    lab.set_policy({"firecracker": {"binary": binary}}, cpus=2, memory="256M", disk="128M")


def jail_of_the_only_sandbox(lab):
    return lab.sh(re.sub(r"\s*\n\s*", "; ", JAIL.strip()).replace("do;", "do")).splitlines()


def finding(box, binary):
    policy = json.dumps({"engines": {"firecracker": {"binary": str(binary)}}})
    box.write(box.home / ".config/cordon/policy.yaml", policy)
    rows = box.cordon("doctor", "--json").json_lines()
    return next(row for row in rows if row["check"] == "firecracker")


def test_doctor_tells_what_is_wrong_with_a_binary(make_box):
    box = make_box(warm=False)
    # In BPF: load the architecture, compare, and trap.
    trap = bytes.fromhex("2000000004000000 150000013e0000c0 0600000000000300")
    for version, tail, status, words in (
        ("Firecracker v1.16.1", trap, "ok", "1.16.1, with its seccomp filter"),
        ("Firecracker v1.16.1", trap[:16], "limited", "without its seccomp filter"),
        ("Firecracker v1.7.0", trap, "limited", "is Firecracker 1.7.0"),
        ("Sparkler v1.16.1", trap, "limited", "does not say that it is Firecracker"),
    ):
        script = f"#!/bin/sh\necho {version}\nexit\n".encode() + tail
        row = finding(box, box.write(box.home / "fc", script, 0o755))
        assert row["status"] == status and words in row["detail"], row
    assert "engines.firecracker.binary" in finding(box, "/no/firecracker")["detail"]


@needs_x86
@pytest.mark.slow
@pytest.mark.alone
def test_it_is_preferred_and_jailed_and_gives_way_if_it_does_not_boot(make_box, binary):
    lab = open_lab(make_box, binary)
    assert "kvm-clock\n2\ngiven\n" in lab.run(f"{INSPECT}; ! grep -w svm /proc/cpuinfo")
    assert lab.result().items() >= {"engine": "firecracker", "boundary": "hardware"}.items()
    assert f"v{lab.result()['engine_version']}\n" in lab.sh("/srv/firecracker --version")

    task = lab.cordon("start")
    jail = jail_of_the_only_sandbox(lab)
    assert jail == [
        "namespaces user mnt pid net ipc uts",
        "threads CapEff: 0000000000000000 NoNewPrivs: 1 Seccomp: 2",
        "root dev disk etc firecracker image memory new-memory new-state run state",
        "within kvm null urandom api vsock",
        "writable /disk /new-memory /new-state /run",
        "memory rw-p",
    ]
    assert lab.sh("find /srv/.cache -name '.disk*'") == ""

    # A process lives on in a clone and in the original, whose channel the snapshot has cut.
    lab.cordon(f"exec {task} -- sh -c 'echo kept >/tmp/f; sleep 1000 >/dev/null 2>&1 &'")
    clone = lab.cordon(f"fork {task}")
    draw = "sh -ec 'cat /tmp/f; pgrep -x sleep; od -An -N16 -tx8 /dev/urandom'"
    one, other = (lab.cordon(f"exec {each} -- {draw}").splitlines() for each in (task, clone))
    assert one[0] == "kept" and one[:2] == other[:2] and one[2] != other[2]
    lab.cordon("stop --all")

    # An image is built and run from the same template, and nothing more is writable for it.
    lab.cordon("image import /srv/root.tar base")
    lab.sh(r"printf 'FROM base\nRUN echo built >/note\n' >/srv/project/Dockerfile")
    assert "template" not in lab.cordon("image build --engine firecracker . noted")
    task = lab.cordon("start --engine firecracker --image noted")
    assert lab.cordon(f"exec {task} -- cat /note /sys/block/vdb/ro") == "built\n1"
    assert jail_of_the_only_sandbox(lab) == jail
    lab.cordon("stop --all")

    lab.sh("for f in /srv/.cache/cordon/templates/*/state; do echo damaged >$f; done")
    assert "rebuilding" in lab.run("true")
    assert "at most 32 processors" in lab.cordon("run --engine firecracker --cpus 33 -- true", 125)

    use(lab, "/srv/broken")
    assert "no guest booted on KVM under firecracker" in lab.run("true")
    assert lab.result().items() >= {"engine": "qemu", "boundary": "hardware"}.items()
    assert "no guest booted" in lab.cordon("run --engine firecracker -- true", 125)


@needs_x86
@pytest.mark.slow
@pytest.mark.alone
def test_it_passes_the_tests_that_every_engine_must(make_box, binary):
    lab = open_lab(make_box, binary)
    modules = " ".join(f"tests/system/test_{name}.py" for name in CONFORMANCE)
    words = " ".join(CONFORMANCE.values()).split()
    settings = "CORDON_TEST_ENGINES=firecracker CORDON_TEST_ACCOUNTS=user"
    report = lab.sh(
        f"cd /srv; {settings} CORDON_TEST_BUILD={lab.program.parent} "
        f"/usr/bin/python3 -m pytest -q {modules} -k '{' or '.join(words)}'"
    )
    assert re.search(rf"^{len(words)} passed, \d+ deselected", report, re.MULTILINE), report
