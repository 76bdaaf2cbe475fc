"""Runs a command beside an HTTPS server, in new namespaces that have no route out.

Usage, inside `unshare`: inspected_world.py DIRECTORY MITMDUMP|- COMMAND...
DIRECTORY holds server.pem, server.key and hosts. With MITMDUMP, that listens on port 8444.
"""

import socket
import subprocess
import sys
import time
from contextlib import ExitStack

ADDRESS = "203.0.113.10"
SERVER = """
    const read = require("fs").readFileSync;
    const identity = { key: read("server.key"), cert: read("server.pem") };
    require("https").createServer(identity, (_, reply) => reply.end("x".repeat(1024))).listen(8443);
"""
UNPRIVILEGED = ["setpriv", "--inh-caps=-all", "--ambient-caps=-all"]


def start(stack: ExitStack, argv: list[str], directory: str, port: int) -> None:
    server = stack.enter_context(subprocess.Popen(argv, cwd=directory, stdout=sys.stderr))
    stack.callback(server.kill)
    while server.poll() is None:
        with socket.socket() as probe:
            if probe.connect_ex((ADDRESS, port)) == 0:
                return
        time.sleep(0.05)
    sys.exit(f"{argv[0]} did not start")


def main(directory: str, mitmdump: str, *command: str) -> int:
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        sys.exit("this needs a network namespace of its own")
    setup = f"link set lo up\naddress add {ADDRESS} dev lo\n"
    subprocess.run(["ip", "-batch", "-"], input=setup, text=True, check=True)
    subprocess.run(["mount", "--bind", f"{directory}/hosts", "/etc/hosts"], check=True)
    with ExitStack() as stack:
        start(stack, ["node", "-e", SERVER], directory, 8443)
        if mitmdump != "-":
            options = "-q -p 8444 --mode reverse:https://bench.test:8443"
            trust = ["--set", "ssl_verify_upstream_trusted_ca=server.pem"]
            start(stack, [mitmdump, *options.split(), *trust], directory, 8444)
        return subprocess.run([*UNPRIVILEGED, *command], check=False).returncode


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
