"""Inspected rules in real sandboxes, in a network namespace that has no route out."""

import json
import os
import shutil
import signal
import subprocess
import zipfile
from pathlib import Path

import pytest
from conftest import ENGINES
from harness import FOR_JAVA, PATIENCE_S
from inspection_rig import FIXTURES
from network_rig import PUBLIC, World

SITE = "https://files.test"
MODERN = f"{SITE}:8443"
PYTHON_GET = (
    "import sys, urllib.request as u; print(u.urlopen(sys.argv[1]).read().decode(), end='')"
)
# For clients that take long to start on an emulated processor.
heavy = pytest.mark.parametrize(
    "engine",
    [pytest.param(name, marks=[pytest.mark.slow] * (name == "qemu")) for name in ENGINES],
)


def inspecting(world, *rules, **more):
    allow = rules or ["files.test,inspect", "files.test:8443,inspect"]
    return world.policy({"allow": allow, "ca_files": [str(world.top / "root.pem")], **more})


def serve(world, *argv):
    """Starts a further server, from the fixtures, among the world's own."""
    shutil.copytree(FIXTURES, world.top, dirs_exist_ok=True)
    (world.top / "server.key").chmod(0o644)
    (world.top / "seen").chmod(0o666)
    server = world.box.popen(argv, cwd=world.top)
    assert server.stdout.readline() == b"ready\n", server.stderr.read()


def serve_http2(world):
    serve(world, "node", "origin.js", ".", f"h2={PUBLIC}:8443")


def need(program):
    return shutil.which(program) or pytest.skip(f"{program} is not installed")


def descendants(pid):
    """By the name of their program."""
    found = {}
    for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
        program = Path(f"/proc/{child}/cmdline").read_text().split("\0")[0]
        found |= {Path(program).name: int(child), **descendants(child)}
    return found


def test_each_request_is_decided_and_recorded(world):
    rule = {"host": "files.test", "methods": ["GET"], "paths": ["/", "/open/**"]}
    world.box.write(world.www / "open/a", "a\n")
    deny = [{"host": "files.test", "paths": ["/open/key"]}]
    script = f"""
        curl -sS {SITE}/open/a?token=planted http://files.test/ {SITE}/closed {SITE}/open/key
        curl -sS -d data {SITE}/
        curl -sS -H 'Host: other.test' {SITE}/
        curl -sS --path-as-is {SITE}/open/../closed
    """
    done = world.box.sh(script, *inspecting(world, rule, deny=deny))
    secure, plain, closed, denied, posted, fronted, dotted = done.out.splitlines()
    assert (secure, plain) == ("a", "hello files.test")
    assert "network.yaml:1 allows only" in closed
    assert "denies" in denied
    assert "methods: [POST]" in posted
    assert "names the host other.test" in fronted
    assert "'..' segment" in dotted
    assert [note["path"] for note in world.seen("web")] == ["/open/a?token=planted", "/"]
    record = world.box.cordon("log", world.box.result()["id"], "--json")
    assert "planted" not in "".join(line for line in record.out.splitlines() if "curl" not in line)
    decisions = {
        (line.get("path"), line.get("cause", "allowed")) for line in world.record("request")
    }
    assert {("/", "allowed"), ("/closed", "out-of-scope"), ("/open/key", "denied")} <= decisions
    assert {line["status"] for line in world.record("response")} == {200}


@heavy
def test_a_refused_request_causes_no_lookup(world):
    options = inspecting(world, {"host": "*.cdn.test", "methods": ["GET"]})
    script = "curl -sS -d x https://refused.cdn.test/; curl -sS https://allowed.cdn.test/"
    assert world.box.sh(script, *options).out.endswith("hello allowed.cdn.test\n")
    assert world.looked_up() == {"allowed.cdn.test"}


@heavy
def test_servers_are_verified(world):
    script = f"curl -sS {SITE}/ https://{PUBLIC}/ https://uncertified.test/"
    rules = ["files.test,inspect", f"{PUBLIC},inspect", "uncertified.test,inspect"]
    lines = world.box.sh(script, *inspecting(world, *rules)).out.splitlines()
    assert lines[:2] == ["hello files.test", f"hello {PUBLIC}"]
    assert "does not verify (hostname mismatch)" in lines[2]
    untrusted = world.box.sh(f"curl -sS {SITE}/", "--allow", "files.test,inspect").out
    assert "a private root belongs in network.ca_files" in untrusted
    assert len(world.seen("web")) == 2


def test_the_authority_is_trusted_beside_the_hosts_roots(world):
    """`other.test` is not inspected, so its own certificate arrives."""
    key_and_root = (world.top / "root.key").read_text() + (world.top / "root.pem").read_text()
    (world.top / "root.pem").write_text(key_and_root)
    script = f"""
        env -i curl -sS {SITE}/ https://other.test/
        openssl s_client -connect files.test:443 </dev/null 2>/dev/null |
            env -i openssl verify -x509_strict -purpose sslserver -verify_hostname files.test
        grep -c 'BEGIN CERTIFICATE' /etc/ssl/certs/ca-certificates.crt
        ! grep -r 'PRIVATE KEY' /etc/cordon-trust
    """
    done = world.box.sh(script, *inspecting(world, "files.test,inspect", "other.test"))
    roots = Path("/etc/ssl/certs/ca-certificates.crt").read_text().count("BEGIN CERTIFICATE")
    assert done.out == f"hello files.test\nhello other.test\nstdin: OK\n{roots + 2}\n"


@heavy
def test_a_host_that_is_allowed_later_is_inspected_too(world):
    box = world.box
    sandbox = box.cordon("start", *box.engine_options(), *inspecting(world)).out.strip()
    fetch = ["exec", sandbox, "--", "curl", "-sS", "https://other.test/"]
    box.cordon(*fetch, status=6)
    box.cordon("allow", sandbox, "other.test,inspect")
    assert box.cordon(*fetch).out == "hello other.test\n"
    assert [line["host"] for line in world.record("request", sandbox)] == ["other.test"]


def test_bad_ca_files_are_refused(world):
    for text, words in [
        ("no", "no PEM certificate"),
        ("-----BEGIN CERTIFICATE-----\n!", "damaged"),
    ]:
        (world.top / "root.pem").write_text(text)
        assert words in world.box.sh("true", *inspecting(world), status=125).err


def test_the_helpers_start_only_for_an_inspected_rule_and_are_missed(world):
    script = "echo ready; exec sleep 1000"
    plain = world.box.start(script, "--allow", "files.test")
    assert not {"cordon-inspector", "cordon-broker"} & descendants(plain.pid).keys()
    inspected = world.box.start(script, *inspecting(world))
    helpers = descendants(inspected.pid)
    for name in ("cordon-inspector", "cordon-broker"):
        interfaces = Path(f"/proc/{helpers[name]}/net/if_inet6")
        assert not interfaces.exists() or not interfaces.read_text()
        assert str(world.box.home) not in Path(f"/proc/{helpers[name]}/mountinfo").read_text()
    os.kill(helpers["cordon-inspector"], signal.SIGKILL)
    assert b"the inspector was killed" in inspected.communicate(timeout=PATIENCE_S)[1]
    assert inspected.returncode == 125


@heavy
def test_events_websockets_and_uploads_stream(world):
    script = """
        import hashlib, http.client, os, socket, ssl
        def connect():
            return http.client.HTTPSConnection("files.test")
        events, other = connect(), connect()
        events.request("GET", "/events")
        stream = events.getresponse()
        print(stream.readline())
        other.request("GET", "/next")
        other.getresponse().read()
        print(stream.read())

        body = os.urandom(3 << 20)
        other.request("POST", "/", body)
        print(other.getresponse().read().decode().strip() == hashlib.sha256(body).hexdigest())

        upgrade = {"Upgrade": "websocket", "Connection": "Upgrade", "Sec-WebSocket-Key": "a"}
        other.request("GET", "/socket", headers=upgrade)
        print(other.getresponse().status)
        other.sock.sendall(b"frame")
        print(other.sock.recv(5))
    """
    lines = world.python(script, *inspecting(world)).out.splitlines()
    assert lines == [r"b'data: 1\n'", r"b'\ndata: 2\n\n'", "True", "101", "b'frame'"]


@heavy
def test_git_clones(world):
    box = world.box
    box.host(f"""
        cd {world.www}; git init -q work; git -C work commit -q --allow-empty -m planted
        git clone -q --bare work project.git; git -C project.git update-server-info
    """)
    script = f"""
        env -i git clone -q {SITE}/project.git; git -C project log --format=%s
        ! git clone -q {SITE}/work/.git
    """
    done = box.sh(script, *inspecting(world, {"host": "files.test", "paths": ["/project.git/**"]}))
    assert done.out == "planted\n"
    assert "cordon: refused GET files.test:443/work/.git/info/refs" in done.err


@heavy
def test_python_and_pip_trust_it(world):
    """A virtual environment's pip has roots of its own."""
    box = world.box
    with zipfile.ZipFile(world.www / "tiny-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("tiny.py", "")
        wheel.writestr(
            "tiny-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1\n"
        )
        wheel.writestr("tiny-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr("tiny-1.dist-info/RECORD", "")
    tools = box.home / "tools"
    box.host(f"""
        /usr/bin/python3 -m venv --without-pip {tools}
        /usr/bin/python3 -m zipfile -e /usr/share/python-wheels/pip-*.whl .
        cp -r pip {tools}/lib/*/site-packages
    """)
    install = (
        f"pip -q --disable-pip-version-check install --no-index {SITE}/tiny-1-py3-none-any.whl"
    )
    script = f"""
        env -i /usr/bin/python3 -c "{PYTHON_GET}" {SITE}/
        env -i {tools}/bin/python -Im {install} --target by-files
        /usr/bin/python3 -m {install} --target by-variables
        ls by-*/tiny.py
    """
    path = {"PATH": f"{tools}/bin:{box.env['PATH']}"}
    done = box.sh(script, "--changes", "discard", *inspecting(world), env=path)
    assert done.out == "hello files.test\nby-files/tiny.py\nby-variables/tiny.py\n"


@heavy
def test_node_trusts_it(world):
    fetch = f"fetch('{SITE}/').then(reply => reply.text()).then(text => console.log(text.trim()))"
    script = f'node -e "{fetch}"; env -i "$(command -v node)" --use-openssl-ca -e "{fetch}"'
    assert world.box.sh(script, *inspecting(world)).out == "hello files.test\n" * 2


@pytest.fixture(scope="session")
def go_client(shared):
    program = shared / f"fetch-{os.getpid()}"
    offline = {"GOPROXY": "off", "GOTOOLCHAIN": "local", "CGO_ENABLED": "0"}
    build = [need("go"), "build", "-o", program, FIXTURES / "fetch.go"]
    subprocess.run(build, env=os.environ | offline, check=True)
    return program


@pytest.mark.slow  # a first build of Go's standard library
def test_go_trusts_it_in_http2(world, go_client):
    serve_http2(world)
    shutil.copy(go_client, world.box.workspace / "fetch")
    script = f"env -i ./fetch {SITE}/; env -i ./fetch {MODERN}/"
    assert world.box.sh(script, *inspecting(world)).out == "HTTP/2.0 200\n" * 2


@heavy
def test_java_trusts_it(world):
    subprocess.run([need("javac"), "-d", world.box.workspace, FIXTURES / "Fetch.java"], check=True)
    serve_http2(world)
    script = f"""
        env -i /usr/bin/java -cp . Fetch {MODERN}/
        keytool -list -cacerts -storepass changeit | grep -c trustedCertEntry
    """
    fetched, roots = world.box.sh(script, *inspecting(world), *FOR_JAVA).out.splitlines()
    assert fetched == "HTTP_2 200"
    assert int(roots) > 2


@heavy
def test_cargo_trusts_it(make_box, engine):
    """As the caller, in whose home rustup keeps it."""
    found = subprocess.run([need("rustup"), "which", "cargo"], capture_output=True, check=True)
    cargo = Path(os.fsdecode(found.stdout.strip()))
    box = make_box("user" if os.getuid() else "root", engine)
    shutil.copy(cargo, box.workspace)
    with World(box) as world:
        config = {"dl": SITE, "api": SITE}
        crates = {"crates": [{"name": "tiny", "max_version": "1.0.0"}], "meta": {"total": 1}}
        box.write(world.www / "index/config.json", json.dumps(config))
        box.write(world.www / "api/v1/crates", json.dumps(crates))
        script = f"env -i HOME=$HOME ./cargo search --index sparse+{SITE}/index/ tiny"
        assert 'tiny = "1.0.0"' in box.sh(script, *inspecting(world)).out


@heavy
def test_grpc_works(world):
    address = f"{PUBLIC}:8443"
    serve(world, "/usr/bin/python3", "grpc_echo.py", "serve", address, "server.pem", "server.key")
    shutil.copy(FIXTURES / "grpc_echo.py", world.box.workspace)
    options = inspecting(world, {"host": "files.test:8443", "paths": ["/test.Echo/*"]})
    script = "env -i /usr/bin/python3 grpc_echo.py call files.test:8443"
    lines = world.box.sh(script, *options).out.splitlines()
    assert lines[:4] == ["True {'size': '1048576'}", "ONE", "TWO", "[] OK"]
    assert lines[-1].startswith("PERMISSION_DENIED cordon: refused")
