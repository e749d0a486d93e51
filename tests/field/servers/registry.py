#!/usr/bin/env python3
"""A company's proxy that plays every host itself, with the files of `fixtures/registry.sh`.

It notes each host that it is asked for in the file `reached`."""

import os
import ssl
from contextlib import suppress
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path


class Site(SimpleHTTPRequestHandler):
    extensions_map = {"": "application/json"}  # noqa: RUF012


class Proxy(SimpleHTTPRequestHandler):
    def do_CONNECT(self) -> None:
        with Path("reached").open("a") as log:
            print(self.path, file=log)
        self.send_response(200)
        self.end_headers()
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain("site.crt", "site.key")
        # Some clients only open the tunnel.
        with suppress(OSError), context.wrap_socket(self.connection, server_side=True) as secure:
            Site(secure, self.client_address, self.server)


if __name__ == "__main__":
    ThreadingHTTPServer(("127.0.0.1", int(os.environ["PORT"])), Proxy).serve_forever()
