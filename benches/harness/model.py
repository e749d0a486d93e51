"""A scripted model on loopback. It speaks Chat Completions and Responses, and notes when it is asked."""

import itertools
import json
import socket
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

Json = dict[str, Any]
IDS = itertools.count()


@dataclass
class Call:
    tool: str
    arguments: Json


# A call, or a text in the pieces in which it is sent.
Answer = Call | Iterable[str]


class Model:
    def __init__(self, thinking_s: float = 0.05) -> None:
        self.thinking_s = thinking_s
        self.script: Callable[[Json], Answer] = lambda _: ["ok"]
        # A request without tools asks for a title, a summary or a review.
        self.without_tools: Callable[[Json], Answer] = lambda _: ["A short text."]
        # For each call: the seconds from the end of its answer to the end of the next request.
        self.gaps: list[float] = []
        self.called: float | None = None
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
        with client, client.makefile("rb") as reader, suppress(ConnectionError):
            while line := reader.readline():
                length = 0
                while header := reader.readline().strip().lower():
                    if header.startswith(b"content-length:"):
                        length = int(header.partition(b":")[2])
                body = reader.read(length)
                if len(body) < length:
                    return
                if line.startswith(b"POST") and (b"/responses" in line or b"/chat/" in line):
                    self.answer(client, b"/responses" in line, body)
                else:
                    client.sendall(b"HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n")

    def answer(self, client: socket.socket, is_responses: bool, body: bytes) -> None:
        asked = time.perf_counter()
        request = json.loads(body)
        if request.get("tools"):
            if self.called is not None:
                self.gaps.append(asked - self.called)
            self.called = None
            answer = self.script(request)
        else:
            answer = self.without_tools(request)
        time.sleep(max(0.0, asked + self.thinking_s - time.perf_counter()))
        head = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n"
        client.sendall(head + b"Transfer-Encoding: chunked\r\n\r\n")
        events = responses(answer) if is_responses else chat(answer)
        chunks = (b"%x\r\n%s\r\n" % (len(event), event) for event in events)
        if isinstance(answer, Call):
            whole = b"".join(chunks) + b"0\r\n\r\n"
            self.called = time.perf_counter()
            client.sendall(whole)
        else:
            for chunk in itertools.chain(chunks, [b"0\r\n\r\n"]):
                client.sendall(chunk)


def chat(answer: Answer) -> Iterator[bytes]:
    def event(delta: Json, stop: str | None = None) -> bytes:
        choice = {"index": 0, "delta": delta, "finish_reason": stop}
        data: Json = {"id": "c", "model": "bench", "choices": [choice]}
        if stop:
            data["usage"] = {"prompt_tokens": 10, "completion_tokens": 10, "total_tokens": 20}
        return f"data: {json.dumps(data)}\n\n".encode()

    if isinstance(answer, Call):
        function = {"name": answer.tool, "arguments": json.dumps(answer.arguments)}
        call = {"index": 0, "id": f"call_{next(IDS)}", "type": "function", "function": function}
        yield event({"role": "assistant", "tool_calls": [call]})
    else:
        yield from (event({"content": piece}) for piece in answer)
    yield event({}, "tool_calls" if isinstance(answer, Call) else "stop")
    yield b"data: [DONE]\n\n"


def responses(answer: Answer) -> Iterator[bytes]:
    def event(kind: str, **fields: object) -> bytes:
        data = json.dumps({"type": f"response.{kind}", **fields})
        return f"event: response.{kind}\ndata: {data}\n\n".encode()

    number = next(IDS)
    item: Json = {"id": f"item_{number}", "status": "completed"}
    if isinstance(answer, Call):
        item |= {"type": "function_call", "call_id": f"call_{number}", "name": answer.tool}
        item["arguments"] = json.dumps(answer.arguments)
    else:
        content = [{"type": "output_text", "text": "".join(answer), "annotations": []}]
        item |= {"type": "message", "role": "assistant", "content": content}
    usage = {"input_tokens": 10, "output_tokens": 10, "total_tokens": 20}
    yield event("created", response={"id": f"r{number}"})
    yield event("output_item.added", output_index=0, item=item)
    yield event("output_item.done", output_index=0, item=item)
    done = {"id": f"r{number}", "status": "completed", "output": [item], "usage": usage}
    yield event("completed", response=done)
