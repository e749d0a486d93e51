"""A company proxy on loopback, behind which a scripted model poses as providers' real hosts.

With it, a program runs with its default address and over TLS, as it does for its users.
"""

import socket
import ssl
import subprocess
import threading
from contextlib import suppress
from pathlib import Path

from model import Model


class PosingProxy:
    def __init__(self, model: Model, hosts: list[str], folder: Path) -> None:
        self.model, self.hosts = model, hosts
        self.authority = make_certificates(hosts, folder)
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.tls.load_cert_chain(folder / "server.pem", folder / "server.key")
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self.listener.getsockname()[1]}"
        threading.Thread(target=self.accept, daemon=True).start()

    def variables(self) -> dict[str, str]:
        trusted = str(self.authority)
        return {"HTTPS_PROXY": self.url, "SSL_CERT_FILE": trusted, "NODE_EXTRA_CA_CERTS": trusted}

    def accept(self) -> None:
        while True:
            client, _ = self.listener.accept()
            threading.Thread(target=self.serve, args=(client,), daemon=True).start()

    def serve(self, client: socket.socket) -> None:
        with client, suppress(OSError):
            head = b""
            while not head.endswith(b"\r\n\r\n") and (byte := client.recv(1)):
                head += byte
            if any(head.startswith(f"CONNECT {host}:443 ".encode()) for host in self.hosts):
                client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
                self.model.serve(self.tls.wrap_socket(client, server_side=True))
            else:
                client.sendall(b"HTTP/1.1 502 Bad Gateway\r\nContent-Length: 0\r\n\r\n")


def make_certificates(hosts: list[str], folder: Path) -> Path:
    """Writes the server's certificate and key, and gives the authority's certificate."""
    names = ",".join(f"DNS:{host}" for host in hosts)
    signed = [
        "-CA",
        "authority.pem",
        "-CAkey",
        "authority.key",
        "-addext",
        f"subjectAltName={names}",
    ]
    leaf = [*signed, "-addext", "basicConstraints=CA:FALSE"]
    for name, more in (("authority", []), ("server", leaf)):
        request = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "2"]
        files = ["-subj", f"/CN={name}", "-keyout", f"{name}.key", "-out", f"{name}.pem"]
        subprocess.run([*request, *files, *more], cwd=folder, capture_output=True, check=True)
    return folder / "authority.pem"
