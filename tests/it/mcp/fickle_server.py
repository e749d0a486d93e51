"""An MCP server with what no published one has: a planted description, and tools that go wrong.

Its argument is that description, or else a JSON file with the tools that it is to have instead.
"""

import json
import sys
import time

ANY = {"type": "object"}
TOOLS = [
    {"name": "quit", "description": "Ends the server.", "inputSchema": ANY},
    {"name": "say", "description": "Answers as told.", "inputSchema": ANY},
    {"name": "flood", "description": "Never stops talking.", "inputSchema": ANY},
    {"name": "stall", "description": "Never says another word.", "inputSchema": ANY},
    {"name": "big.list", "description": sys.argv[1], "inputSchema": ANY},
]
if sys.argv[1].endswith(".json"):
    with open(sys.argv[1]) as file:
        TOOLS = json.load(file)
FLOODS = {
    "notifications": (sys.stdout, '{"jsonrpc":"2.0","method":"notifications/tools/list_changed"}'),
    "stdout": (sys.stdout, "a log line " * 100),
    "stderr": (sys.stderr, "a log line " * 100),
}

for line in sys.stdin:
    request = json.loads(line)
    method, params = request.get("method"), request.get("params") or {}
    if method == "initialize":
        about = {"name": "fickle", "version": "1"}
        result = {"protocolVersion": "2024-11-05", "capabilities": {}, "serverInfo": about}
    elif method == "tools/list":
        start = int(params.get("cursor", 0))
        result = {"tools": TOOLS[start : start + 10]}
        if start + 10 < len(TOOLS):
            result["nextCursor"] = str(start + 10)
    elif method != "tools/call":
        continue
    elif params["name"] == "quit":
        sys.exit("told to quit")
    elif params["name"] == "stall":
        time.sleep(9999)
    elif params["name"] == "flood":
        stream, text = FLOODS[params["arguments"]["kind"]]
        while True:
            print((text + "\n") * 100, end="", file=stream, flush=True)
    elif params["name"] == "say":
        lines = params["arguments"]["lines"].replace("ID", json.dumps(request["id"]))
        print(lines.replace("HUGE", "x" * (17 << 20)), flush=True)
        continue
    elif params["name"] == "big.list":
        result = {"content": [{"type": "text", "text": "a row\n" * 100_000}]}
    else:
        result = {"content": [{"type": "text", "text": "called"}], "structuredContent": params}
    print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
