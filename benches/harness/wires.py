"""A scripted answer as the server-sent events of each provider's protocol."""

import itertools
import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

Json = dict[str, Any]
IDS = itertools.count()


@dataclass
class Call:
    tool: str
    arguments: Json
    # For a tool of Responses that takes plain text.
    text: str | None = None


@dataclass
class Calls:
    """The calls of one answer."""

    each: list[Call]


# A text comes in the pieces in which it is sent.
Answer = Call | Calls | Iterable[str]
Wire = Callable[[Answer], Iterator[bytes]]


def calls_of(answer: Answer) -> list[Call]:
    return (
        answer.each if isinstance(answer, Calls) else [answer] if isinstance(answer, Call) else []
    )


def pieces_of(answer: Answer) -> Iterable[str]:
    return [] if isinstance(answer, Call | Calls) else answer


def wire_for(request_line: bytes) -> Wire | None:
    method, _, target = request_line.partition(b" ")
    path = target.split()[0].partition(b"?")[0] if method == b"POST" else b""
    endings = {
        b"/chat/completions": chat,
        b"/responses": responses,
        b"/messages": messages,
        b":streamGenerateContent": gemini,
    }
    return next((wire for ending, wire in endings.items() if path.endswith(ending)), None)


def named_event(kind: str, **fields: object) -> bytes:
    return f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}\n\n".encode()


def chat(answer: Answer) -> Iterator[bytes]:
    def event(delta: Json, stop: str | None = None) -> bytes:
        choice = {"index": 0, "delta": delta, "finish_reason": stop}
        data: Json = {"id": "c", "model": "bench", "choices": [choice]}
        if stop:
            data["usage"] = {"prompt_tokens": 10, "completion_tokens": 10, "total_tokens": 20}
        return f"data: {json.dumps(data)}\n\n".encode()

    for index, call in enumerate(calls_of(answer)):
        function = {"name": call.tool, "arguments": json.dumps(call.arguments)}
        part = {"index": index, "id": f"call_{next(IDS)}", "type": "function", "function": function}
        yield event({"role": "assistant", "tool_calls": [part]})
    yield from (event({"content": piece}) for piece in pieces_of(answer))
    yield event({}, "tool_calls" if calls_of(answer) else "stop")
    yield b"data: [DONE]\n\n"


def responses(answer: Answer) -> Iterator[bytes]:
    items: list[Json] = []
    for call in calls_of(answer):
        function = {"type": "function_call", "arguments": json.dumps(call.arguments)}
        kind = {"type": "custom_tool_call", "input": call.text} if call.text else function
        items.append(kind | {"call_id": f"call_{next(IDS)}", "name": call.tool})
    if not items:
        content = [{"type": "output_text", "text": "".join(pieces_of(answer)), "annotations": []}]
        items.append({"type": "message", "role": "assistant", "content": content})
    response = {"id": f"r{next(IDS)}"}
    yield named_event("response.created", response=response)
    for index, item in enumerate(items):
        item |= {"id": f"item_{next(IDS)}", "status": "completed"}
        yield named_event("response.output_item.added", output_index=index, item=item)
        yield named_event("response.output_item.done", output_index=index, item=item)
    usage = {"input_tokens": 10, "output_tokens": 10, "total_tokens": 20}
    done = {"status": "completed", "output": items, "usage": usage}
    yield named_event("response.completed", response=response | done)


def messages(answer: Answer) -> Iterator[bytes]:
    blocks: list[tuple[Json, Json]] = [
        (
            {"type": "tool_use", "id": f"toolu_{next(IDS)}", "name": call.tool, "input": {}},
            {"type": "input_json_delta", "partial_json": json.dumps(call.arguments)},
        )
        for call in calls_of(answer)
    ]
    stop = "tool_use" if blocks else "end_turn"
    if not blocks:
        text = "".join(pieces_of(answer))
        blocks.append(({"type": "text", "text": ""}, {"type": "text_delta", "text": text}))
    usage = {"input_tokens": 10, "output_tokens": 10}
    message = {"id": f"msg_{next(IDS)}", "type": "message", "role": "assistant", "model": "bench"}
    yield named_event("message_start", message=message | {"content": [], "usage": usage})
    for index, (start, delta) in enumerate(blocks):
        yield named_event("content_block_start", index=index, content_block=start)
        yield named_event("content_block_delta", index=index, delta=delta)
        yield named_event("content_block_stop", index=index)
    yield named_event("message_delta", delta={"stop_reason": stop}, usage=usage)
    yield named_event("message_stop")


def gemini(answer: Answer) -> Iterator[bytes]:
    calls: list[Json] = [
        {"functionCall": {"name": it.tool, "args": it.arguments}} for it in calls_of(answer)
    ]
    content = {"role": "model", "parts": calls or [{"text": "".join(pieces_of(answer))}]}
    data = {"candidates": [{"content": content, "finishReason": "STOP"}]}
    yield f"data: {json.dumps(data)}\n\n".encode()
