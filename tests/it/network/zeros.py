"""For `make bench-proxy`: prints its port, and answers each request with that many MB of zeros."""

import socket
import sys


def serve(megabytes: int) -> None:
    block = bytes(1_000_000)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        print(listener.getsockname()[1], flush=True)
        while True:
            client, _ = listener.accept()
            with client, client.makefile("rb") as request:
                while request.readline().strip():
                    pass
                length = megabytes * len(block)
                client.sendall(f"HTTP/1.1 200 OK\r\nContent-Length: {length}\r\n\r\n".encode())
                for _ in range(megabytes):
                    client.sendall(block)


serve(int(sys.argv[1]))
