"""--allow @TOOL and --cache, with the real tools and planted settings."""

import os
import shutil
from pathlib import Path

import pytest
from machine import Machine

LOGIN = "dev:DUMMY@"
MAVEN = f"""<settings><servers><server><password>DUMMY</password></server></servers><mirrors>
<!-- <mirror><mirrorOf>*</mirrorOf><url>https://old.example/</url></mirror> -->
<mirror><id>m</id><mirrorOf>*</mirrorOf><url> https://{LOGIN}maven.example/m2 </url></mirror>
</mirrors></settings>"""
CARGO = """[source.crates-io]
replace-with = "corp"
[source.corp]
registry = "sparse+https://cargo.example/index/"
[registry]
token = "DUMMY"
"""
# For each tool: its program, a file of settings in the home directory, and the rules that follow.
TOOLS = {
    "@pip": (
        "pip3",
        ".config/pip/pip.conf",
        f"[global]\nindex-url = https://{LOGIN}pip.example/simple\n"
        "extra-index-url =\n  http://one.example:8080/s\n  file:///wheels\n",
        ["pip.example:443", "one.example:8080"],
    ),
    "@npm": (
        "npm",
        ".npmrc",
        "registry=https://npm.example/\n@corp:registry=https://scope.example/r/\n"
        "//npm.example/:_authToken=DUMMY\n",
        ["npm.example:443", "scope.example:443"],
    ),
    "@cargo": ("cargo", ".cargo/config.toml", CARGO, ["cargo.example:443"]),
    "@go": (
        "go",
        ".config/go/env",
        f"GOPROXY=https://{LOGIN}go.example/p,direct\nGOSUMDB=off\n",
        ["go.example:443"],
    ),
    "@maven": ("sh", ".m2/settings.xml", MAVEN, ["maven.example:443"]),
    "@apt": (
        "apt-get",
        "../etc/apt/sources.list",
        f"deb http://{LOGIN}apt.example/debian stable main\ndeb https://flat.example/ ./\n",
        ["apt.example:80", "flat.example:443"],
    ),
}


@pytest.fixture
def machine(make_box):
    """As the caller, whose PATH may lead to tools in their own home directory."""
    return Machine(make_box("user" if os.getuid() else "root", warm=False))


def plant(box, tool):
    _, path, text, _ = TOOLS[tool]
    box.write(box.home / path, text)


@pytest.mark.parametrize("tool", TOOLS)
def test_a_tool_names_its_mirrors(machine, tool):
    program, _, _, hosts = TOOLS[tool]
    env = {"PATH": f"{machine.box.env['PATH']}:{os.environ['PATH']}"}
    env["RUSTUP_HOME"] = os.environ.get("RUSTUP_HOME", str(Path.home() / ".rustup"))
    if not shutil.which(program, path=env["PATH"]):
        pytest.skip(f"{program} is not installed")
    plant(machine.box, tool)
    rules = machine.explain("--allow", tool, env=env)["network.allow"]
    assert rules == {tool: "--allow", **{f"{h} (private)": f"{tool} (--allow)" for h in hosts}}


def fake_pip(box, directory, script):
    box.write(directory / "pip", f"#!/bin/sh\n{script}", 0o755)
    return {"PATH": f"{directory}:{box.env['PATH']}"}


def test_the_workspace_has_no_say_and_a_tool_cannot_write(machine):
    box = machine.box
    say = "echo \"global.index-url='https://{}.example'\"\n"
    hook = box.write("hook.sh", say.format("project"))
    script = f"[ -e {hook} ] && . {hook}\ntouch ~/ran\n{say.format('host')}"
    outside = fake_pip(box, box.home / "bin", script)
    fake_pip(box, box.workspace / "env", say.format("project"))
    env = {"PATH": f"env:{box.workspace}/env:{outside['PATH']}"}
    rules = machine.explain("--allow", "@pip", env=env)["network.allow"]
    assert list(rules) == ["@pip", "host.example:443 (private)"]
    assert not (box.home / "ran").exists()


def test_a_tools_hosts_must_fit_the_ceiling(machine):
    box = machine.box
    env = fake_pip(box, box.home / "bin", "echo \":env:.index-url='$PIP_INDEX_URL'\"")
    machine.organisation("ceiling: {network: {allow: ['a.example,private'], host_ports: []}}")
    machine.explain("--allow", "@pip", env={**env, "PIP_INDEX_URL": "https://a.example"})
    for url in ("https://b.example", "http://localhost:3141"):
        error = machine.refusal("--profile", "python", env={**env, "PIP_INDEX_URL": url})
        assert "@pip (built-in:2)" in error
        assert "exceeds the ceiling" in error


def test_a_failing_tool_is_refused_without_its_words(machine):
    env = fake_pip(machine.box, machine.box.home / "bin", "echo DUMMY >&2; exit 2")
    error = machine.refusal("--allow", "@pip", env=env)
    assert "failed with status 2" in error
    assert "DUMMY" not in error


def test_the_guest_gets_addresses_but_no_credentials(user_box):
    box = user_box
    plant(box, "@maven")
    env = fake_pip(box, box.home / "bin", f"echo \"global.index-url='https://{LOGIN}p.example/s'\"")
    out = box.sh("env; cat ~/.m2/*", "--allow", "@pip", "--allow", "@maven", env=env).out
    assert "PIP_INDEX_URL=https://p.example/s\n" in out
    assert "<url>https://maven.example/m2</url>" in out
    assert "DUMMY" not in out


def test_caches_are_lent_without_their_neighbours_and_stay_unchanged(box):
    moved = box.top / "moved"
    lent = [".npm/_cacache/a", ".cargo/registry/cache/a", ".m2/repository/a"]
    lent += ["go/pkg/mod/cache/download/a", ".gradle/caches/modules-2/a"]
    lent = [box.home / path for path in lent] + [moved / "http-v2/a"]
    kept = [".npm/_logs/a", ".cargo/credentials.toml", ".m2/settings.xml", ".ssh/a"]
    kept += ["go/pkg/mod/cache/vcs/a", ".gradle/gradle.properties", "../moved/a"]
    for path in lent:
        box.write(path, "lent\n")
    for path in kept:
        box.write(box.home / path, "DUMMY\n")
    (moved / "wheels").symlink_to(box.home / ".ssh")
    names = ["pip", "uv", "npm", "cargo", "go", "maven", "gradle"]
    done = box.sh(
        f"""for f in {" ".join(map(str, lent))}; do
                cat $f; echo changed >$f; touch $f.new ${{f%/*}}.beside
            done
            echo $PIP_CACHE_DIR; ! grep -R DUMMY ~ {moved}""",
        *[f"--cache={name}" for name in names],
        env={"PIP_CACHE_DIR": str(moved), "UV_CACHE_DIR": str(box.home / ".ssh")},
    )
    assert done.out == "lent\n" * len(lent) + f"{moved}\n"
    assert "no downloads of uv" in done.err
    for path in lent:
        assert path.read_text() == "lent\n"
        assert list(path.parent.iterdir()) == [path]
    box.sh(f"test ! -e {lent[0]}")
