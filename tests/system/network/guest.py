"""What the tests' Python scripts start with inside a sandbox."""

import socket


def dial(host, port):
    return socket.create_connection((host.encode(), port), timeout=120)


def outcome(action, *args):
    """What it returns, or the name of its error."""
    try:
        return action(*args)
    except TimeoutError:
        raise
    except OSError as error:
        return type(error).__name__


def ask(host, port, request):
    """Sends it all, and reads to the end."""
    with dial(host, port) as connection:
        connection.sendall(request)
        connection.shutdown(socket.SHUT_WR)
        return b"".join(iter(lambda: connection.recv(1 << 16), b""))


def greeting(host, port):
    return outcome(lambda: dial(host, port).recv(100).decode().strip())
