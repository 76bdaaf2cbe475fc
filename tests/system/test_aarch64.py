"""Cross-builds for aarch64, and runs the result on an emulated aarch64 machine with Debian."""

import json
import os
import platform
import re
import shlex
import shutil
import subprocess

import pytest
from harness import BUILD, REPOSITORY
from image_rig import debian_source

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(platform.machine() != "x86_64", reason="this host runs the tests natively"),
    pytest.mark.skipif(os.getuid() != 0, reason="mmdebstrap needs root to keep owners"),
]
TOP = BUILD.parent / "aarch64"
ROOT = TOP / "root"
PATIENCE_S = 3600
TOOLS = "base-files busybox-static bash coreutils dash diffutils dpkg e2fsprogs findutils git grep"
TOOLS += " libcmocka-dev libc6-dev linux-image-cloud-arm64 sed tar util-linux"
TOOLS += " gzip lz4 xz-utils zstd"
CROSS = f"""
[binaries]
c = 'aarch64-linux-gnu-gcc'
ar = 'aarch64-linux-gnu-ar'
strip = 'aarch64-linux-gnu-strip'
pkgconfig = 'pkg-config'
[built-in options]
c_args = ['--sysroot={ROOT}']
c_link_args = ['--sysroot={ROOT}', '-B{ROOT}/usr/lib/aarch64-linux-gnu']
[properties]
sys_root = '{ROOT}'
pkg_config_libdir = '{ROOT}/usr/lib/aarch64-linux-gnu/pkgconfig:{ROOT}/usr/share/pkgconfig'
[host_machine]
system = 'linux'
cpu_family = 'aarch64'
cpu = 'aarch64'
endian = 'little'
"""
# Property tests that start thousands of processes, which is too slow under emulation.
TOO_DEAR = {"changes/stage", "changes/courier", "apply/commits", "apply/patch", "apply/write"}
DRIVERS = "virtio virtio_ring virtio_mmio virtio_blk"
FIRST_INIT = f"""#!/busybox sh
for driver in {DRIVERS}; do [ ! -e /$driver.ko ] || /busybox insmod /$driver.ko; done
/busybox mkdir -p /dev /root; /busybox mount -t devtmpfs dev /dev
/busybox mount -t ext4 /dev/vda /root; /busybox mount --move /dev /root/dev
exec /busybox switch_root /root /bin/sh /script
"""
SET_UP = """
export PATH=/usr/sbin:/usr/bin HOME=/root
/bin/busybox --install -s; mount -t proc proc /proc
mount -t sysfs sys /sys; ip link set lo up
mkdir -p /dev/pts /dev/shm /home/dev/project /usr/local
mount -t devpts pts /dev/pts; ln -s /proc/self/fd /dev
insmod /lib/modules/*/kernel/fs/overlayfs/overlay.ko
printf 'root:x:0:0::/root:/bin/sh\\ndev:x:1000:1000::/home/dev:/bin/sh\\n' >/etc/passwd
printf 'nobody:x:65534:65534::/:/bin/false\\ngames:x:5:60::/:/bin/false\\n' >>/etc/passwd
printf 'root:x:0:\\ndev:x:1000:\\n' >/etc/group; chown -R dev /home/dev
cd /home/dev/project
as_dev() { HOME=/home/dev setpriv --reuid 1000 --regid 1000 --clear-groups "$@"; }
check() { name=$1; shift; "$@" >/tmp/out 2>&1 && echo "passed: $name" || cat /tmp/out; }
"""


def unpack_debian():
    """Nothing is configured, because no program of it can run here."""
    libraries = re.findall(r"\S+-dev", (REPOSITORY / "packaging/debian/control").read_text())
    draft = ROOT.with_name("draft")
    shutil.rmtree(draft, ignore_errors=True)
    release, mirror = debian_source()
    options = ["--variant=extract", "--architectures=arm64", "--skip=check/qemu"]
    include = f"--include={' '.join(libraries)} {TOOLS}"
    subprocess.run(["mmdebstrap", "--quiet", *options, include, release, draft, mirror], check=True)
    merge = (
        "for d in bin lib sbin; do [ -L $d ] || { cp -al $d usr; rm -r $d; ln -s usr/$d; }; done"
    )
    subprocess.run(["sh", "-ec", merge], cwd=draft, check=True)
    for link in (draft / "usr/lib/aarch64-linux-gnu").glob("*.so"):
        if link.is_symlink() and (target := link.readlink()).is_absolute():
            link.unlink()
            link.symlink_to(target.name)
    draft.rename(ROOT)


@pytest.fixture(scope="module")
def build():
    TOP.mkdir(exist_ok=True)
    if not ROOT.exists():
        unpack_debian()
    (TOP / "cross.ini").write_text(CROSS)
    path = TOP / "build"
    if not (path / "build.ninja").exists():
        options = ["--cross-file", TOP / "cross.ini", "-Dtests=true", "-Dwerror=true"]
        subprocess.run(["meson", "setup", path, REPOSITORY, *options], check=True)
    subprocess.run(["ninja", "--quiet", "-C", path], check=True)
    return path


def boot(scratch, build, script):
    """Yields the console's text. The build and the tests' files have their own paths inside."""
    (scratch / "script").write_text(f"{SET_UP}{script}\npoweroff -f\n")
    (scratch / "init").write_text(FIRST_INIT)
    prepare = f"""
        cp -al {ROOT} root; cp script root; cp -r --parents {REPOSITORY}/tests root
        find {build} -type f -executable -exec cp --parents -t root {{}} +
        cp -r root/{build} root/opt; chmod -R a+rX root/opt; mke2fs -qt ext4 -d root disk 6G
        mkdir first; cp root/usr/bin/busybox init first; chmod +x first/init
        for driver in {DRIVERS}; do find root/lib/ -name $driver.ko -exec cp {{}} first ';'; done
        (cd first; find . | busybox cpio -o -H newc) >initrd; cp root/boot/vmlinuz-* kernel
    """
    subprocess.run(["sh", "-ec", prepare], cwd=scratch, check=True)
    machine = "-M virt -cpu cortex-a72 -smp 2 -m 4G -nic none -nographic -no-reboot"
    disk = "-drive file=disk,format=raw,if=none,id=d,cache=unsafe -device virtio-blk-device,drive=d"
    argv = f"qemu-system-aarch64 {machine} {disk} -kernel kernel -initrd initrd -append".split()
    with (TOP / "console").open("wb") as console:
        streams = {"stdin": subprocess.DEVNULL, "stdout": console}
        subprocess.run(
            [*argv, "quiet panic=-1"], cwd=scratch, timeout=PATIENCE_S, check=True, **streams
        )
    return (TOP / "console").read_text(errors="replace")


def test_unit_tests_pass_and_a_container_runs(build):
    tests = json.loads((build / "meson-info/intro-tests.json").read_text())
    checks = {test["name"]: shlex.join(test["cmd"]) for test in tests}
    for name in TOO_DEAR:
        del checks[name]
    checks["container"] = (
        "as_dev /opt/cordon run --tier reviewed --engine container --changes live --"
        " sh -ec 'uname -m | grep -x aarch64'"
    )
    script = "\n".join(f"check {name} {command}" for name, command in checks.items())
    scratch = TOP / "scratch"
    shutil.rmtree(scratch, ignore_errors=True)
    scratch.mkdir()
    console = boot(scratch, build, script)
    shutil.rmtree(scratch)
    assert re.findall(r"^passed: (\S+)", console, re.MULTILINE) == list(checks), console


def test_a_guest_boots_stages_and_forks(build, make_box):
    """The host's side is this machine's, built for QEMU's `virt`."""
    host = TOP / "host"
    if not (host / "build.ninja").exists():
        options = ["-Dc_args=-DARM_MACHINE", "-Doptimization=0"]
        subprocess.run(["meson", "setup", host, REPOSITORY, *options], check=True)
    subprocess.run(["ninja", "--quiet", "-C", host], check=True)
    box = make_box(warm=False)
    programs = box.account.make_dir(box.top / "bin")
    for program in [*host.glob("cordon*"), build / "cordon-guest"]:
        if program.is_file():
            shutil.copy(program, programs)
    box.program = programs / "cordon"
    kernel = shutil.copy(*ROOT.glob("boot/vmlinuz-*"), box.top)
    (modules,) = ROOT.glob("usr/lib/modules/*")
    modules = shutil.copytree(modules, box.top / modules.name, symlinks=True)
    qemu = {
        "binary": shutil.which("qemu-system-aarch64"),
        "kernel": kernel,
        "modules": f"{modules}",
    }
    policy = json.dumps({"version": 1, "engines": {"qemu": qemu}})
    box.write(box.home / ".config/cordon/policy.yaml", policy)
    box.write("busybox", (ROOT / "usr/bin/busybox").read_bytes(), 0o755)

    task = box.task("--cpus", "1", "--memory", "512M")
    box.cordon("exec", task.id, "--", "./busybox", "sh", "-c", "./busybox uname -m >made")
    clone = box.cordon("fork", task.id).out.strip()
    assert box.cordon("exec", clone, "--", "./busybox", "cat", "made").out == "aarch64\n"
    box.cordon("stop", "--all")
    assert not (box.workspace / "made").exists()
    box.cordon("apply", task.id)
    assert (box.workspace / "made").read_text() == "aarch64\n"
    box.cordon("log", "--verify")
