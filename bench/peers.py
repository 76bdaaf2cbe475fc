"""The ways to run a command. To add one, write its function and list it in PEERS."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from records import write_records
from rig import Rig

SRT_SETTINGS = {
    "network": {"allowedDomains": [], "deniedDomains": []},
    "filesystem": {"denyRead": [], "allowWrite": ["."], "denyWrite": []},
}


@dataclass(frozen=True)
class Peer:
    prefix: list[str]
    version: str


def host(rig: Rig) -> Peer:
    return Peer([], "no sandbox")


def bubblewrap(rig: Rig) -> Peer:
    options = "--unshare-all --die-with-parent --ro-bind / / --dev /dev --proc /proc"
    return Peer(["bwrap", *options.split()], rig.run(["bwrap", "--version"]).output.strip())


def srt(rig: Rig) -> Peer:
    modules = rig.top / "peers/node_modules"
    package = json.loads((modules / "@anthropic-ai/sandbox-runtime/package.json").read_text())
    settings = rig.top / "srt.json"
    settings.write_text(json.dumps(SRT_SETTINGS))
    node = rig.run(["node", "--version"]).output.strip()
    prefix = [str(modules / ".bin/srt"), "--settings", str(settings), "--"]
    return Peer(prefix, f"{package['version']} on Node {node}")


def cordon(engine: str, rig: Rig) -> Peer:
    """The first run also fetches the kernel and builds the template, which are not timed."""
    run = [str(rig.top / "bin/cordon"), "run", "--engine", engine]
    workspace = rig.make_dir(f"first-{engine}")
    result_file = rig.home / "result.json"
    rig.run([*run, "--result", str(result_file), "--", "true"], workspace)
    result = json.loads(result_file.read_text())
    return Peer([*run, "--"], f"{result['engine_version']}, boundary {result['boundary']}")


def records(rig: Rig) -> Peer:
    """The first query builds the index; that is timed once, apart."""
    state = rig.top / "state"
    write_records(state / "cordon/records")
    prefix = ["env", f"XDG_STATE_HOME={state}", f"PATH={rig.top}/bin:/usr/bin:/bin"]
    built = rig.run([*prefix, "cordon", "log", "--limit", "1"])
    return Peer(prefix, f"index built from nothing in {built.ms / 1000:.1f} s")


PEERS: dict[str, Callable[[Rig], Peer]] = {
    "host": host,
    "bubblewrap": bubblewrap,
    "srt": srt,
    "cordon qemu": partial(cordon, "qemu"),
    "cordon records": records,
}
