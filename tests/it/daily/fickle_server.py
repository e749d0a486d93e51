"""An MCP server with what no published one has: a planted description, and tools that go wrong."""

import json
import sys

TOOLS = [
    {"name": "quit", "description": "Ends the server.", "inputSchema": {"type": "object"}},
    {"name": "say", "description": "Answers as told.", "inputSchema": {"type": "object"}},
    {"name": "big.list", "description": sys.argv[1], "inputSchema": {"type": "object"}},
]

for line in sys.stdin:
    request = json.loads(line)
    method, params = request.get("method"), request.get("params") or {}
    if method == "initialize":
        about = {"name": "fickle", "version": "1"}
        result = {"protocolVersion": "2024-11-05", "capabilities": {}, "serverInfo": about}
    elif method == "tools/list":
        result = {"tools": TOOLS}
    elif method != "tools/call":
        continue
    elif params["name"] == "quit":
        sys.exit("told to quit")
    elif params["name"] == "say":
        lines = params["arguments"]["lines"].replace("ID", json.dumps(request["id"]))
        print(lines.replace("HUGE", "x" * (17 << 20)), flush=True)
        continue
    else:
        result = {"content": [{"type": "text", "text": "a row\n" * 100_000}]}
    print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
