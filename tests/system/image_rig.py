"""Tiny images, written byte by byte so that a test can get any part of one wrong."""

import fcntl
import functools
import gzip
import hashlib
import io
import json
import platform
import struct
import subprocess
import tarfile
from pathlib import Path

import pytest
from harness import BUILD

ARCHITECTURE = {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()]
PASSWD = "root:x:0:0::/root:/bin/sh\napp:x:1234:1235::/home/app:/bin/sh\n"
GROUP = "root:x:0:\napp:x:1235:\nstaff:x:50:\n"
# CAP_NET_RAW, permitted and effective, in revision 2 of security.capability.
NET_RAW = struct.pack("<5I", 0x02000001, 1 << 13, 0, 0, 0)


def entry(name, data="", kind=tarfile.REGTYPE, mode=0o644, owner=(0, 0), **more):
    info = tarfile.TarInfo(name)
    data = data.encode() if isinstance(data, str) else data
    info.type, info.mode, info.size, info.mtime = kind, mode, len(data), 1700000000
    info.uid, info.gid = owner
    for key, value in more.items():
        setattr(info, key, value)
    return info, data


def folder(name, mode=0o755, **more):
    return entry(name, kind=tarfile.DIRTYPE, mode=mode, **more)


def symlink(name, target):
    return entry(name, kind=tarfile.SYMTYPE, mode=0o777, linkname=target)


def hard_link(name, target):
    return entry(name, kind=tarfile.LNKTYPE, linkname=target)


def xattr(name, value):
    return {f"SCHILY.xattr.{name}": value.decode(errors="surrogateescape")}


def tar(*entries):
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w", format=tarfile.PAX_FORMAT) as archive:
        for info, data in entries:
            archive.addfile(info, io.BytesIO(data))
    return out.getvalue()


@functools.cache
def busybox():
    """A root with a shell, in which /bin is a link as in today's distributions."""
    names = subprocess.check_output(["/bin/busybox", "--list"], text=True).split()
    return tar(
        entry("usr/bin/busybox", Path("/bin/busybox").read_bytes(), mode=0o755),
        symlink("bin", "usr/bin"),
        *(symlink(f"bin/{name}", "busybox") for name in names if name != "busybox"),
        entry("etc/passwd", PASSWD),
        entry("etc/group", GROUP),
        symlink("etc/resolv.conf", "../run/resolver/resolv.conf"),
        folder("root", 0o700),
        folder("home/app", 0o750, owner=(1234, 1235)),
    )


def debian_source():
    """The release and the mirror of the first of this machine's own sources."""
    listing = ["apt-get", "indextargets", "--format", "$(CODENAME) $(REPO_URI)", "Label: Debian"]
    sources = subprocess.check_output(listing, text=True).split()
    if not sources:
        pytest.skip("this machine has no Debian sources")
    return sources[:2]


def debian_root():
    """Made once."""
    root = BUILD / "debian-root.tar"
    with root.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not root.exists():
            release, mirror = debian_source()
            draft = root.with_name("debian-draft.tar")
            argv = ["mmdebstrap", "--quiet", "--variant=apt", release, draft, mirror]
            subprocess.run(argv, check=True)
            draft.rename(root)
    return root


def digest(data):
    return "sha256:" + hashlib.sha256(data).hexdigest()


def configuration(layers, settings=None, **more):
    rootfs = {"type": "layers", "diff_ids": [digest(layer) for layer in layers]}
    whole = {"architecture": ARCHITECTURE, "os": "linux", "created": "2024-01-02T03:04:05.6Z"}
    return json.dumps({**whole, "config": settings or {}, "rootfs": rootfs, **more}).encode()


def layout(layers, settings=None, compress=True, **more):
    """The files of an OCI layout, by their paths."""
    files = {"oci-layout": b'{"imageLayoutVersion":"1.0.0"}'}

    def blob(kind, data):
        files["blobs/" + digest(data).replace(":", "/")] = data
        kind = f"application/vnd.oci.image.{kind}"
        return {"mediaType": kind, "digest": digest(data), "size": len(data)}

    def layer_blob(data):
        if compress:
            return blob("layer.v1.tar+gzip", gzip.compress(data, 1, mtime=0))
        return blob("layer.v1.tar", data)

    manifest = {
        "schemaVersion": 2,
        "mediaType": "application/vnd.oci.image.manifest.v1+json",
        "config": blob("config.v1+json", configuration(layers, settings, **more)),
        "layers": [layer_blob(layer) for layer in layers],
    }
    listed = blob("manifest.v1+json", json.dumps(manifest).encode())
    listed["annotations"] = {"org.opencontainers.image.ref.name": "latest"}
    files["index.json"] = json.dumps({"schemaVersion": 2, "manifests": [listed]}).encode()
    return files


def pack(files):
    members = (entry(name, data) for name, data in files.items())
    return tar(folder("blobs"), folder("blobs/sha256"), *members)


class Images:
    """A box's store. Boxes share a cache for its templates, so each gets its own view of that."""

    def __init__(self, box):
        self.box = box
        self.store = box.use_cache(box.top / "cache", "templates", "kernels") / "images/v1"

    def __call__(self, *args, **options):
        return self.box.cordon("image", *args, **options)

    def load(self, name, archive, *flags, **options):
        path = self.box.write(self.box.top / "incoming.tar", archive)
        return self("import", *flags, path, name, **options)

    def add(self, name, layers, settings=None, **more):
        """Yields the new image's ID."""
        return self.load(name, pack(layout(layers, settings, False, **more))).out.strip()

    def names(self):
        return {row["name"]: row["id"] for row in self("ls", "--json").json_lines()}

    def litter(self):
        """All that is in the store, but for its own directories."""
        return [str(path.relative_to(self.store)) for path in self.store.glob("*/*")]
