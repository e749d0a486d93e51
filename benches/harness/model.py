"""A scripted model on loopback. It speaks the protocols in `wires`, and notes what it hears and when."""

import itertools
import json
import socket
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress

from wires import Answer, Json, Wire, calls_of, wire_for


class Model:
    def __init__(self, thinking_s: float = 0.05) -> None:
        self.thinking_s = thinking_s
        self.script: Callable[[Json], Answer] = lambda _: ["ok"]
        # A request without tools asks for a title, a summary or a review.
        self.without_tools: Callable[[Json], Answer] = lambda _: ["A short text."]
        # For each call: the seconds from the end of its answer to the end of the next request.
        self.gaps: list[float] = []
        self.called: float | None = None
        # Each request's head and body go here, if it is a list.
        self.heard: list[tuple[bytes, bytes]] | None = None
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self.listener.getsockname()[1]}/v1"
        threading.Thread(target=self.accept, daemon=True).start()

    def play(self, answers: Iterable[Answer | Callable[[Json], Answer]]) -> None:
        """Gives these answers in turn, and then ends each turn at once."""
        left = iter(answers)

        def script(request: Json) -> Answer:
            answer = next(left, ["All done."])
            return answer(request) if callable(answer) else answer

        self.script, self.gaps, self.called = script, [], None

    def accept(self) -> None:
        while True:
            client, _ = self.listener.accept()
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=self.serve, args=(client,), daemon=True).start()

    def serve(self, client: socket.socket) -> None:
        with client, client.makefile("rb") as reader, suppress(OSError):
            while head := reader.readline():
                wire, length = wire_for(head), 0
                while (header := reader.readline()).strip():
                    head += header
                    if header.lower().startswith(b"content-length:"):
                        length = int(header.partition(b":")[2])
                body = reader.read(length)
                if len(body) < length:
                    return
                if self.heard is not None:
                    self.heard.append((head, body))
                if wire:
                    self.answer(client, wire, body)
                else:
                    client.sendall(b"HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n")

    def answer(self, client: socket.socket, wire: Wire, body: bytes) -> None:
        asked = time.perf_counter()
        request = json.loads(body)
        # Codex lists them among the input.
        if request.get("tools") or b'"additional_tools"' in body:
            if self.called is not None:
                self.gaps.append(asked - self.called)
            self.called = None
            answer = self.script(request)
        else:
            answer = self.without_tools(request)
        time.sleep(max(0.0, asked + self.thinking_s - time.perf_counter()))
        head = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n"
        client.sendall(head + b"Transfer-Encoding: chunked\r\n\r\n")
        chunks = (b"%x\r\n%s\r\n" % (len(event), event) for event in wire(answer))
        if calls_of(answer):
            whole = b"".join(chunks) + b"0\r\n\r\n"
            self.called = time.perf_counter()
            client.sendall(whole)
        else:
            for chunk in itertools.chain(chunks, [b"0\r\n\r\n"]):
                client.sendall(chunk)
