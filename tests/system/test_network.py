"""What a sandbox can reach, and what is refused and recorded."""

import hashlib
import os

import pytest
from harness import PATIENCE_S, wait_until
from network_rig import NAME_SERVER, OTHER, PRIVATE, PROXY, PUBLIC, PUBLIC6, World


def refusals(world, kind):
    lines = world.record(kind)
    return {(x["host"], x.get("port"), x["cause"]) for x in lines if x["verdict"] != "allowed"}


def test_only_allowed_names_are_resolved_and_only_their_ports_reached(box):
    world = World(box)
    script = f"""
    for host in ["files.test", "FILES.test.", "a.b.cdn.test", "only-in-hosts.example", "six.test",
                 "unroutable-six.test", "{OTHER}", "{PUBLIC6}"]:
        assert greeting(host, 25) == "220 ready", host
    for host in ["unlisted.test", "cdn.test", "denied.cdn.test"]:
        assert greeting(host, 25) == "gaierror", host
    for host, port in [("files.test", 5432), ("{PUBLIC}", 25), ("2001:db8::11", 25)]:
        assert greeting(host, port) == "ConnectionRefusedError", host
    assert {{found[0] for found in socket.getaddrinfo("six.test", 25)}} == {{socket.AF_INET}}
    assert socket.gethostbyname("never-dialled.cdn.test")
    udp = socket.socket(type=socket.SOCK_DGRAM)
    udp.settimeout(120)
    udp.connect(("{NAME_SERVER}", 53))
    udp.send(bytes(12) + b"\\4leak\\4test\\0\\0\\1\\0\\1")
    assert outcome(udp.recv, 512) == "ConnectionRefusedError"
    assert greeting("last.test", 25) == "gaierror"
    """
    hosts = ["Files.Test.", "*.cdn.test", "only-in-hosts.example", "six.test"]
    hosts += ["unroutable-six.test", "203.0.113.16/28", "[2001:DB8:0:0::0010]"]
    rules = {"allow": [f"{host}:25" for host in hosts], "deny": ["denied.cdn.test"]}
    with world:
        done = world.python(script, *world.policy(rules))
        assert world.looked_up() == {
            "files.test",
            "a.b.cdn.test",
            "six.test",
            "unroutable-six.test",
        }
        assert [note["port"] for note in world.seen("greeter")] == [25] * 8
        assert refusals(world, "lookup") == {
            ("unlisted.test", None, "unlisted"),
            ("cdn.test", None, "unlisted"),
            ("denied.cdn.test", None, "denied"),
            ("last.test", None, "unlisted"),
        }
        assert refusals(world, "connect") == {
            ("files.test", 5432, "unlisted"),
            (PUBLIC, 25, "unlisted"),
            ("2001:db8::11", 25, "unlisted"),
        }
        assert refusals(world, "datagram") == {(NAME_SERVER, 53, "refused")}
        assert "--allow unlisted.test" in done.err


def test_the_address_behind_a_name_is_checked_each_time(world):
    script = """
    assert greeting("vpn.test", 5432) == "220 ready"
    assert greeting("vpn.test", 25) == "ConnectionRefusedError"
    assert greeting("other.test", 25) == "ConnectionRefusedError"
    assert greeting("fickle.test", 25) == "220 ready"
    assert greeting("fickle.test", 25) == "ConnectionRefusedError"
    assert greeting("absent.test", 25) == greeting("down.test", 26) == "ConnectionRefusedError"
    """
    allow = ["*.test:25-26", {"host": "vpn.test:5432", "private": True}]
    done = world.python(script, *world.policy({"allow": allow, "deny": [OTHER]}))
    assert refusals(world, "connect") == {
        ("vpn.test", 25, "private"),
        ("fickle.test", 25, "private"),
        ("other.test", 25, "denied"),
    }
    assert "private: true" in done.err
    assert len(world.seen("greeter")) == 2
    closed = {(line["host"], line["port"]): line for line in world.record("close")}
    assert closed["vpn.test", 5432]["address"] == PRIVATE
    assert closed["vpn.test", 5432]["received"] == len("220 ready\n")
    assert closed["down.test", 26]["detail"] == "Connection refused"
    assert closed["absent.test", 25]["detail"] == "Name or service not known"


def test_tls_and_every_http_request_must_name_the_allowed_host(world):
    script = f"""
    import ssl
    context = ssl.create_default_context(cafile="root.pem")
    context.check_hostname = False
    def secure(host, name):
        return context.wrap_socket(dial(host, 443), server_hostname=name).version()
    def get(path, host):
        return f"GET {{path}} HTTP/1.1\\r\\nHost: {{host}}\\r\\n\\r\\n".encode()

    assert secure("files.test", "files.test") == secure("{OTHER}", None) == "TLSv1.3"
    for host, name in [("files.test", "other.test"), ("files.test", None), ("{OTHER}", "x.test")]:
        assert outcome(secure, host, name) != "TLSv1.3", (host, name)
    for port in (80, 8080):
        assert ask("files.test", port, get("/", "files.test") * 2).count(b"hello") == 2
        for request in [
            get("/bad", "other.test"),
            get("/", "files.test") + get("/bad", "other.test"),
            get("http://other.test/bad", "files.test"),
            get("/bad", "files.test\\r\\nHost: other.test"),
            get("/bad", "files.test\\r\\nContent-Length: 1\\r\\nTransfer-Encoding: chunked"),
            b"GET /bad HTTP/1.0\\r\\n\\r\\n",
        ]:
            outcome(ask, "files.test", port, request)
    """
    world.python(script, "--allow", "files.test", "--allow", "files.test:8080", "--allow", OTHER)
    assert {note["path"] for note in world.seen("web")} == {"/"}
    details = {line.get("detail") for line in world.record("connect")}
    assert {"the TLS server name is 'other.test'", "the HTTP Host is 'other.test'"} <= details


def test_streams_pass_unchanged_and_at_once(world):
    blob = os.urandom(3_000_000)
    world.box.write(world.www / "blob", blob)
    script = f"""
    import hashlib, threading
    from urllib.request import urlopen
    blob = urlopen("http://files.test/blob").read()
    assert hashlib.sha256(blob).hexdigest() == "{hashlib.sha256(blob).hexdigest()}"
    assert urlopen("http://files.test/", blob).read() == b"{hashlib.sha256(blob).hexdigest()}\\n"

    # Both ways at once, and the end of one direction leaves the other open.
    both = dial("files.test", 7)
    def send():
        both.sendall(b"\\0" + blob)
        both.shutdown(socket.SHUT_WR)
    threading.Thread(target=send).start()
    assert both.makefile("rb").read() == b"\\0" + blob

    events = urlopen("http://files.test/events")
    assert events.readline() == b"data: 1\\n"
    urlopen("http://files.test/next").read()
    assert events.read() == b"\\ndata: 2\\n\\n"

    web = dial("files.test", 80)
    web.sendall(b"GET /socket HTTP/1.1\\r\\nHost: files.test\\r\\nUpgrade: websocket\\r\\n"
                b"Connection: Upgrade\\r\\nSec-WebSocket-Key: a2V5\\r\\n\\r\\n")
    assert web.recv(999).startswith(b"HTTP/1.1 101")
    web.sendall(b"\\x81\\x80mask")
    assert web.recv(99) == b"\\x81\\x80mask"

    # The guest's own server on the same port is another place.
    own = socket.create_server(("", 5432))
    assert greeting("files.test", 5432) == "220 ready"
    dial("localhost", 5432).sendall(b"own")
    assert own.accept()[0].recv(9) == b"own"
    """
    world.python(script, "--allow", "files.test:*")
    echoed = next(line for line in world.record("close") if line["port"] == 7)
    assert echoed["sent"] == echoed["received"] == len(blob) + 1


def test_a_host_port_opens_that_port_alone(world):
    script = """
    for host in ["localhost", "127.0.0.1", "::1", "host.cordon.internal"]:
        print(greeting(host, 5432), greeting(host, 25))
    """
    refused = world.python(script)
    assert set(refused.out.split()) == {"ConnectionRefusedError"}
    assert "--allow-host-port 5432" in refused.err
    assert world.seen("greeter") == []
    opened = world.python(script, "--allow-host-port", "5432")
    assert opened.out == "220 ready ConnectionRefusedError\n" * 4


def test_a_published_port_is_on_the_hosts_loopback_only(world):
    box = world.box
    serve = "socat -d -d TCP-LISTEN:3000,bind=127.0.0.1 SYSTEM:'echo inside' 2>&1"
    script = f"{serve} | while read -r line; do case $line in *listening*) echo ready; esac; done"
    sandbox = box.start(script, "--publish", "4000:3000", "--publish", "4001")
    assert "refused" in box.host(f"socat -u TCP:{PUBLIC}:4000 -", status=1).err
    assert box.host("socat -u TCP:127.0.0.1:4001 -", status=None).out == ""
    taken = box.cordon("run", *box.engine_options(), "--publish", "4000", "--", "true", status=125)
    assert "cannot publish on the host's port 4000: Address already in use" in taken.err
    assert box.host("socat -u TCP:127.0.0.1:4000 -").out == "inside\n"
    assert sandbox.wait() == 0
    assert [line["port"] for line in world.record("inbound")] == [4001, 3000]


def test_a_company_proxy_comes_after_policy_and_keeps_its_password(world):
    script = """
    import os, ssl
    from urllib.request import urlopen
    context = ssl.create_default_context(cafile="root.pem")
    assert urlopen("https://files.test/", context=context).read() == b"hello files.test\\n"
    assert urlopen("http://files.test/").read() == b"hello files.test\\n"
    assert greeting("files.test", 25) == greeting("a.direct.test", 25) == "220 ready"
    assert greeting("unlisted.example", 25) == "gaierror"
    outcome(ask, "files.test", 80, b"TRACE / HTTP/1.1\\r\\nHost: files.test\\r\\n\\r\\n")
    assert "ann" + ":" not in str(os.environ)
    """
    url = f"http://ann:pl%40nted@{PROXY}"
    env = {"HTTPS_PROXY": url, "http_proxy": url, "NO_PROXY": "localhost, .direct.test"}
    world.python(script, "--allow", "*.test:*", env=env)
    targets = [note["target"] for note in world.seen("proxy")]
    assert targets == ["files.test:443", "http://files.test/", "files.test:25"]
    assert world.looked_up() == {"a.direct.test"}
    assert "ann:" not in world.box.cordon("log", world.box.result()["id"], "--json").out

    wrong = world.policy({"allow": ["files.test:25"], "proxy": f"http://ann:wrong@{PROXY}"})
    done = world.python('    print(greeting("files.test", 25))', *wrong, env=env)
    assert done.out == "ConnectionRefusedError\n"
    assert world.record("close")[0]["detail"] == f"through {PROXY}: the proxy answered 407"


def test_allow_widens_a_running_sandbox_within_its_bounds_until_it_expires(world):
    box = world.box
    box.write(
        box.home / ".config/cordon/policy.yaml",
        "version: 1\nnetwork: {deny: [denied.test]}\nceiling: {network: {allow: ['*.test:25']}}\n",
    )
    sandbox = box.cordon("start", *box.engine_options()).out.strip()
    greet = ["exec", sandbox, "--", "socat", "-", "TCP:files.test:25"]
    assert box.cordon(*greet, status=1).out == ""
    for hosts, words in [
        (["denied.test:25"], "is denied by denied.test"),
        (["files.test:25", "files.test"], "exceeds the ceiling"),
        (["files.test:25,inspect"], "would be inspected"),
        (["https://files.test/"], "not a URL"),
        (["files.test:25", "--for", "0s"], "longer than 0"),
    ]:
        assert words in box.cordon("allow", sandbox, *hosts, status=125).err
    assert box.cordon(*greet, status=1).out == ""

    assert "may reach files.test:25" in box.cordon("allow", sandbox[:6], "Files.Test:25").err
    assert box.cordon(*greet).out == "220 ready\n"
    hold = "until socat -u TCP:other.test:25 - 2>/dev/null | grep ready; do :; done"
    holder = box.popen([box.program, "exec", sandbox, "--", "sh", "-c", hold])
    # Longer each time, until the guest has connected before it expired.
    seconds = 1
    while len(world.seen("greeter")) < 2:
        box.cordon("allow", sandbox, "other.test:25", "--for", f"{seconds}s")
        expiries = len(world.record("allow", sandbox)) - 1
        wait_until(lambda n=expiries: len(world.record("expire", sandbox)) == n, "the expiry")
        seconds *= 2
    assert holder.communicate(timeout=PATIENCE_S)[0] == b"220 ready\n"
    assert "its rule ended" in world.record("close", sandbox)[-1]["detail"]
    box.cordon("exec", sandbox, "--", "socat", "-", "TCP:other.test:25", status=1)
    assert box.cordon(*greet).out == "220 ready\n"


@pytest.mark.engines("qemu")
def test_the_adversarial_tier_inspects_everything(world):
    box = world.box
    box.write(
        box.home / ".config/cordon/policy.yaml",
        "version: 1\nboundaries: {adversarial: [hardware, emulated]}\n",
    )
    for option in ("--allow-host-port", "--publish"):
        refused = box.run("--tier", "adversarial", option, "5432", "--", "true", status=125)
        assert "no uninspected traffic" in refused.err
    script = """
    assert b"hello" in ask("files.test", 80, b"GET / HTTP/1.1\\r\\nHost: files.test\\r\\n\\r\\n")
    outcome(ask, "files.test", 25, b"HELO there\\r\\n\\r\\n")
    """
    world.python(script, "--tier", "adversarial", "--allow", "files.test:*")
    assert [line["verdict"] for line in world.record("request")] == ["allowed", "refused"]
    assert world.seen("greeter") == []
