"""What a sandbox sees of the workspace and of the host's tools."""

import shutil

import pytest

CANARY = "planted-dummy-52ab"
TOOL = "#!/bin/sh\necho {}\n"


def test_untracked_env_files_and_what_policy_names_are_hidden(box):
    box.write(".env.test", "tracked")
    box.git_init()
    for name in ".env", "deep/.env.local", "keys/a.pem", ".git/credentials":
        box.write(name, CANARY)
    box.write(".env.example", "example")
    box.write("venv/.env/pyvenv.cfg", "directory")
    box.write(box.home / ".config/cordon/policy.yaml", "version: 1\nfiles: {hide: [keys/]}\n")
    script = "cat .env.test .env.example venv/.env/*; grep -rs planted- . /.cordon/view$PWD || :"
    if box.engine != "container":
        hidden = box.sh(script, "--user", "root")
        assert hidden.out == "trackedexampledirectory"
        assert box.sh("cat .env; ! cat keys/a.pem", "--ro", ".env", "--ro", "keys").out == CANARY
    assert box.sh("cat .env keys/a.pem", "--tier", "reviewed").out == CANARY * 2


@pytest.mark.engines("gvisor")
def test_a_name_in_the_index_does_not_unhide_contents_that_git_lacks(user_box):
    user_box.write(".env", "tracked")
    user_box.write("sub/.env.test", "tracked")
    user_box.git_init()
    user_box.write(".env", CANARY)
    done = user_box.sh("cat sub/.env.test; cat .env || :")
    assert done.out == "tracked" and ".env differs from git's copy" in done.err


@pytest.mark.engines("qemu", "gvisor")
def test_credentials_in_gits_configuration_stay_outside(box):
    box.git_init()
    box.host(f"""
        git remote add origin https://me:{CANARY}@git.example.org/team/a.git
        git remote add mirror ssh://git@git.example.org/a.git
        git config http.https://git.example.org/.extraheader 'Authorization: basic {CANARY}'
        git config url.https://{CANARY}@git.example.org/.insteadOf git@example:
        git config credential.helper '!echo password={CANARY}'
        git config --global github.token {CANARY}""")
    script = "git config --list; cat .git/config /etc/gitconfig; git status --short"
    inside = box.sh(script, "--user", "root").out
    assert CANARY not in inside
    assert "remote.origin.url=https://git.example.org/team/a.git\n" in inside
    assert "remote.mirror.url=ssh://git@git.example.org/a.git\n" in inside
    assert "user.email=test@example.org\n" in inside


def test_git_status_is_the_same_before_inside_and_after(box):
    for name in "same", "edited", "removed":
        box.write(name, name)
    box.git_init()
    box.write(box.home / ".config/git/ignore", "*.mine\n")
    box.host("echo more >>edited; rm removed; touch new ignored.mine; git status -s")
    status = "git status --porcelain=v2 --branch; git diff; git log --format=%H"
    before = box.host(status).out
    listing = box.host("find . -printf '%p %T@ %s\\n'").out
    assert box.sh(status).out == before
    assert box.host("find . -printf '%p %T@ %s\\n'").out == listing


@pytest.mark.parametrize("count", [300, pytest.param(20000, marks=pytest.mark.slow)])
def test_git_status_hashes_no_file_again(user_box, count):
    """Git runs the `clean` filter on each file that it hashes."""
    box = user_box
    for n in range(count):
        box.write(f"d{n % 150}/f{n}", str(n))
    box.write(".gitattributes", "f* filter=count\n")
    box.host("find . -type f -exec touch -d '1 hour ago' {} +")
    box.git_init()
    box.host("git config filter.count.clean 'echo %f >>/tmp/hashed; cat'")
    script = "touch /tmp/hashed; git status -s; wc -l </tmp/hashed"
    assert box.sh(f"{script}; touch d1/f1; {script}").out.split() == ["0", "1"]


def test_toolchains_at_home_work_and_their_credentials_stay_outside(box):
    nvm = ".nvm/versions/node/v20.1.0"
    tools = {
        "pyenv": ".pyenv/shims",
        "nvm": f"{nvm}/bin",
        "conda": "miniconda3/bin",
        "rustup": ".cargo/bin",
        "pipx": ".local/bin",
    }
    for name, directory in tools.items():
        box.write(box.home / directory / name, TOOL.format(name), 0o700)
    for marker in ".pyenv/versions/3/x", f"{nvm}/lib/node_modules/x", "miniconda3/conda-meta/x":
        box.write(box.home / marker)
    box.write(box.home / ".rustup/toolchains/stable/bin/rustc", TOOL.format("rustc"), 0o755)
    uv_python = box.write(box.home / ".local/share/uv/python/3/bin/py", TOOL.format("uv"), 0o755)
    box.host(f"mkdir -p .venv/bin; ln -s {uv_python} .venv/bin/python")
    for secret in (
        ".cargo/credentials.toml",
        f"{nvm}/etc/npmrc",
        "miniconda3/.condarc",
        ".pyenv/versions/3/pip.conf",
        ".local/share/keyrings/login",
        "bin/script-with-a-token",
        ".npmrc",
    ):
        box.write(box.home / secret, CANARY)
    path = ":".join(str(box.home / directory) for directory in [*tools.values(), "bin"])
    script = f"""{"; ".join(tools)}; $RUSTUP_HOME/toolchains/stable/bin/rustc; .venv/bin/python
        grep -rs planted- ~ /.cordon/view$HOME || :"""
    done = box.sh(script, "--user", "root", env={"PATH": f"{path}:/usr/bin:/bin"})
    assert done.out.split() == [*tools, "rustc", "uv"]


def test_a_link_in_the_workspace_brings_no_toolchain_in(user_box):
    box = user_box
    box.write(box.home / "private/bin/tool", TOOL.format(CANARY), 0o755)
    box.write(box.home / "private/conda-meta/x")
    box.host("ln -s ../private .venv")
    for entry, status in (box.workspace / ".venv/bin", 127), (box.home / "private/bin", 0):
        box.run("--", "tool", env={"PATH": f"{entry}:/usr/bin:/bin"}, status=status)


def test_the_account_is_the_callers_with_an_empty_home(box):
    script = (
        "id -u; id -un; echo $HOME; ls -A ~; touch ~/mine; stat -c %U . ~; getent hosts localhost"
    )
    name = box.account.name
    expected = [str(box.account.uid), name, str(box.home), "project", name, name]
    assert box.sh(script).out.split()[:6] == expected


def test_a_workspace_that_holds_the_home_is_refused(make_box):
    box = make_box(warm=False)
    assert "holds your home directory" in box.run("--", "true", cwd=box.home, status=125).err
    assert "holds your home directory" in box.run("--ro", box.top, "--", "true", status=125).err


def test_names_with_any_bytes_and_long_paths_work(user_box):
    box = user_box
    home = box.account.make_dir(box.top / ("h" * 200))
    box.workspace = box.account.make_dir(home / "a, b:c\\ \udcff\n")
    box.env |= {"HOME": str(home), "TMPDIR": str(home)}
    box.write("\udcfe \n\x1b", "odd")
    assert box.sh("cat ./*; touch made").out == "odd"
    box.cordon("apply")
    assert (box.workspace / "made").exists()
    shutil.rmtree(home)
