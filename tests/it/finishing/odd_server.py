"""A language server that finds the word BAD, and that is slow, dies or floods as its argument says."""

import json
import os
import socket
import sys
import time
from pathlib import Path

manner = sys.argv[1]


def send(message):
    body = json.dumps({"jsonrpc": "2.0", **message}).encode()
    sys.stdout.buffer.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
    sys.stdout.buffer.flush()


def can(attempt):
    try:
        return bool(attempt())
    except OSError:
        return False


def reach():
    os.makedirs(os.environ["OWN"], exist_ok=True)
    found = {
        "project": can(lambda: Path("planted").write_text("x")),
        "mask": can(Path(".env").read_text),
        "own": can(lambda: Path(os.environ["OWN"], "cache").write_text("x")),
        "host": can(lambda: socket.create_connection(("127.0.0.1", int(sys.argv[2]))).recv(1)),
    }
    return " ".join(name for name, worked in found.items() if worked)


def check(document, text):
    errors = []
    for number, line in enumerate(text.splitlines()):
        if "BAD" not in line:
            continue
        while manner == "slow" and not os.path.exists("answer-now"):
            time.sleep(0.02)
        if manner == "dies":
            sys.exit("error: out of cheese")
        while manner == "floods":
            send({"method": "window/logMessage", "params": {"message": "x" * 2**20}})
        if manner == "boasts":
            sys.stdout.buffer.write(b"Content-Length: 99999999999999\r\n\r\n")
        at = {"line": number, "character": 0}
        message = f"it reaches: {reach()}." if manner == "probes" else line
        errors.append({"range": {"start": at, "end": at}, "message": message})
    send(
        {"method": "textDocument/publishDiagnostics", "params": {**document, "diagnostics": errors}}
    )


while header := sys.stdin.buffer.readline():
    sys.stdin.buffer.readline()
    message = json.loads(sys.stdin.buffer.read(int(header.split(b":")[1])))
    method, params = message.get("method"), message.get("params")
    if method == "initialize":
        send({"id": message["id"], "result": {"capabilities": {}}})
    elif method == "textDocument/didOpen":
        check(params["textDocument"], params["textDocument"].pop("text"))
    elif method == "textDocument/didChange":
        check(params["textDocument"], params["contentChanges"][0]["text"])
