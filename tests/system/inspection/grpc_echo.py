"""A gRPC service of plain bytes. Usage: grpc_echo.py serve|call ADDRESS [PEM [KEY | NAME]]"""

import queue
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc


def once(request, context):
    context.set_trailing_metadata([("size", str(len(request)))])
    return request[::-1]


def fail(request, context):
    context.abort(grpc.StatusCode.NOT_FOUND, "no such thing")


def serve(address, certificate=None, key=None):
    server = grpc.server(ThreadPoolExecutor(4))
    methods = {
        "Once": grpc.unary_unary_rpc_method_handler(once),
        "Fail": grpc.unary_unary_rpc_method_handler(fail),
        "Chat": grpc.stream_stream_rpc_method_handler(lambda lines, _: map(bytes.upper, lines)),
    }
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("test.Echo", methods)])
    if certificate:
        pair = Path(key).read_bytes(), Path(certificate).read_bytes()
        server.add_secure_port(address, grpc.ssl_server_credentials([pair]))
    else:
        server.add_insecure_port(address)
    server.start()
    print("ready", flush=True)
    server.wait_for_termination()


def call(address, roots=None, name=None):
    options = [("grpc.enable_http_proxy", 0)]
    if name:
        options += [("grpc.default_authority", name), ("grpc.ssl_target_name_override", name)]
    if roots == "plain":
        channel = grpc.insecure_channel(address, options)
    else:
        credentials = grpc.ssl_channel_credentials(roots and Path(roots).read_bytes())
        channel = grpc.secure_channel(address, credentials, options)

    large = bytes(range(256)) * 4096
    reply, outcome = channel.unary_unary("/test.Echo/Once").with_call(large)
    print(reply == large[::-1], dict(outcome.trailing_metadata()))

    # Each line is sent only once the one before it has been answered.
    lines = queue.Queue()
    replies = channel.stream_stream("/test.Echo/Chat")(iter(lines.get, None))
    for line in (b"one", b"two"):
        lines.put(line)
        print(next(replies).decode())
    lines.put(None)
    print(list(replies), replies.code().name)

    for method in ("/test.Echo/Fail", "/test.Admin/Drop"):
        try:
            channel.unary_unary(method)(b"")
        except grpc.RpcError as error:
            print(error.code().name, error.details())


if __name__ == "__main__":
    {"serve": serve, "call": call}[sys.argv[1]](*sys.argv[2:])
