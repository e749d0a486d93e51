#!/usr/bin/env python3
"""A code host on HTTPS that wants the login of `fixtures/forge.sh`. It serves the files of its
folder, which is enough for git to fetch, and one pull request for `gh`."""

import base64
import json
import os
import ssl
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

TOKEN = Path("login").read_text().strip()
LOGINS = [f"token {TOKEN}", f"Basic {base64.b64encode(f'dev:{TOKEN}'.encode()).decode()}"]


class Handler(SimpleHTTPRequestHandler):
    def do_GET(self) -> None:
        if self.headers["Authorization"] not in LOGINS:
            self.send_response(401)
            self.send_header("WWW-Authenticate", 'Basic realm="forge"')
            self.end_headers()
        elif self.path.startswith("/api/"):
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps({"number": 7, "title": "Share our settings"}).encode())
        else:
            super().do_GET()


def main() -> None:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("forge.crt", "forge.key")
    server = ThreadingHTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler)
    server.socket = context.wrap_socket(server.socket, server_side=True)
    server.serve_forever()


if __name__ == "__main__":
    main()
