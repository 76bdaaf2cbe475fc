"""The nested lab: Cordon's KVM path, on a host that need not have KVM.

QEMU's emulated processor has AMD's virtualization, so the stock kvm-amd driver gives an emulated
guest a real /dev/kvm. The lab is such a sandbox with Cordon inside. It proves behaviour, not speed.
"""

import json
import platform
import shlex
import subprocess
from pathlib import Path

import pytest

# Runs each line of its input, and ends each answer with a line that holds the status.
SERVE = r"""
    echo ready
    while read -r line; do
        status=0; sh -ec "$line" </dev/null 2>&1 || status=$?
        printf '\n== %s\n' $status
    done
"""
AS_USER = "setpriv --reuid 1234 --regid 1234 --clear-groups env -C /srv/project HOME=/srv"
RUN = "run --tier adversarial --cpus 2 --memory 256M --disk 128M --result /srv/result.json"
# The guest's kernel has this clock only where KVM really runs it.
INSPECT = (
    "grep -o kvm-clock /sys/devices/system/clocksource/*/available_clocksource;"
    "nproc; cat input /proc/sys/kernel/random/boot_id"
)


def copy_kernel(box, release):
    """Puts a kernel, fetched or installed, and its drivers in one directory of the workspace."""
    trees = [*Path(box.env["XDG_CACHE_HOME"]).glob("cordon/kernels/*/"), Path("/")]
    tree = next(tree for tree in trees if (tree / f"boot/vmlinuz-{release}").exists())
    modules = [*tree.glob(f"lib/modules/{release}"), *tree.glob(f"usr/lib/modules/{release}")]
    box.call(["cp", "-r", modules[0], release])
    box.call(["cp", tree / f"boot/vmlinuz-{release}", f"{release}/vmlinuz"])
    return box.workspace / release


class Lab:
    """An emulated sandbox in which an ordinary user has Cordon and a project."""

    def __init__(self, box):
        box.write(box.home / ".config/cordon/policy.yaml", "boundaries: {agent: [emulated]}\n")
        options = ["--changes", "discard", "--lifetime", "15m"]
        box.run(*options, "--", "true")
        assert box.result()["boundary"] == "emulated"
        self.program = box.program
        self.kernel = copy_kernel(box, box.result()["kernel"])
        options += ["--user", "root", "--ro", box.program.parent]
        self.process = box.start(SERVE, *options, stdin=subprocess.PIPE)
        policy = json.dumps({"engines": {"qemu": {"kernel": f"{self.kernel}/vmlinuz"}}})
        self.sh("mkdir -p /srv/project /srv/.config/cordon; echo given >/srv/project/input")
        self.sh(f"echo '{policy}' >/srv/.config/cordon/policy.yaml; chown -R 1234:1234 /srv")

    def sh(self, line, status=0):
        self.process.stdin.write(f"{line}\n".encode())
        self.process.stdin.flush()
        output = ""
        while not (answer := self.process.stdout.readline().decode()).startswith("== "):
            assert answer, f"the lab ended: {output}{self.process.stderr.read()}"
            output += answer
        assert int(answer[3:]) == status, f"{line}: {output}"
        return output.strip()

    def load_kvm(self):
        for name in "irqbypass", "kvm", "ccp", "kvm-amd":
            for module in self.kernel.rglob(f"{name}.ko*"):
                self.sh(f"busybox insmod {module}")

    def cordon(self, arguments, status=0):
        return self.sh(f"{AS_USER} {self.program} {arguments}", status)

    def run(self, script, status=0):
        return self.cordon(f"{RUN} -- sh -ec {shlex.quote(script)}", status)

    def result(self):
        return json.loads(self.sh("cat /srv/result.json"))


# Nested, a boot takes a good part of the time that Cordon gives KVM to prove itself.
@pytest.mark.alone
@pytest.mark.skipif(platform.machine() != "x86_64", reason="the nested lab emulates AMD-V")
def test_adversarial_code_runs_on_kvm_and_on_nothing_less(make_box):
    lab = Lab(make_box("user", "qemu", warm=False))
    assert "there is no /dev/kvm" in lab.run("true", status=125)

    lab.load_kvm()
    lab.sh("chmod 666 /dev/kvm")
    first = lab.run(f"{INSPECT}; echo made >output; exit 3", status=3)
    assert "on KVM" in first
    assert "kvm-clock\n2\ngiven\n" in first
    assert lab.result().items() >= {"engine": "qemu", "boundary": "hardware"}.items()

    # A second clone of the same template.
    *facts, boot_id = lab.run(INSPECT).splitlines()
    assert facts == ["kvm-clock", "2", "given"]
    assert boot_id not in first
    assert lab.result()["boundary"] == "hardware"

    lab.sh("test ! -e /srv/project/output")
    lab.cordon("apply")
    assert lab.sh("cat /srv/project/output") == "made"

    lab.sh("chmod 600 /dev/kvm")
    assert "you may not open /dev/kvm" in lab.run("true", status=125)
    assert lab.result()["reason"] == "refused"
