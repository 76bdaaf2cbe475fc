"""An SSH server that lets anybody run a command, for a namespace that only the test is in."""

import asyncio
import warnings

with warnings.catch_warnings(action="ignore"):
    import asyncssh


class Server(asyncssh.SSHServer):
    def begin_auth(self, username):
        return False


async def copy(source, sink):
    while data := await source.read(1 << 16):
        sink.write(data)


async def run(session):
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_shell(session.command, stdin=pipe, stdout=pipe)
    feeding = asyncio.create_task(copy(session.stdin, process.stdin))
    await copy(process.stdout, session.stdout)
    feeding.cancel()
    session.exit(await process.wait())


async def main():
    key = asyncssh.generate_private_key("ssh-ed25519")
    await asyncssh.create_server(
        Server, "203.0.113.10", 22, server_host_keys=[key], process_factory=run, encoding=None
    )
    print("ready", flush=True)
    await asyncio.Future()


asyncio.run(main())
