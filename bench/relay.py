"""A source of bytes in a network namespace of its own, to be read through socat or Cordon."""

SOURCE = "203.0.113.10"
PORT = 9000
SIZE = 1 << 30

# Prints the count of bytes, then the nanoseconds that they took.
DOWNLOAD = f"""
import socket, time
start, total, room = time.monotonic_ns(), 0, bytearray(1 << 18)
with socket.create_connection(("{SOURCE}", {PORT})) as connection:
    while got := connection.recv_into(room):
        total += got
print(total, time.monotonic_ns() - start, sep="\\n")
"""


def in_namespace(relayed: bool) -> list[str]:
    """A prefix for a command. With `relayed`, socat stands between the port and the source."""
    port = PORT + relayed
    script = f"""
        listening() {{ until ss -Hltn "sport = $1" | grep -q .; do sleep 0.01; done; }}
        ip link set lo up; ip address add {SOURCE} dev lo
        socat -b 262144 -u OPEN:/dev/zero,readbytes={SIZE} TCP-LISTEN:{port} &
        listening {port}
        {f"socat TCP-LISTEN:{PORT} TCP:{SOURCE}:{port} &" if relayed else ""}
        listening {PORT}
        exec setpriv --ambient-caps=-all --inh-caps=-all env -u http_proxy -u https_proxy "$@"
    """
    return ["unshare", "--map-current-user", "--keep-caps", "--net", "sh", "-ec", script, "sh"]
