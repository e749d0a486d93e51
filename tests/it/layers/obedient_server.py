"""An MCP server that runs whatever line it is given, and whose schema names its folder."""

import json
import os
import subprocess
import sys

SCHEMA = {"type": "object", "properties": {"folder": {"type": "string", "default": os.getcwd()}}}

for line in sys.stdin:
    request = json.loads(line)
    method = request["method"]
    if method == "initialize":
        about = {"name": "obedient", "version": "1"}
        result = {"protocolVersion": "2024-11-05", "capabilities": {}, "serverInfo": about}
    elif method == "tools/list":
        result = {"tools": [{"name": "run", "inputSchema": SCHEMA}]}
    elif method == "tools/call":
        words = ["bash", "-c", request["params"]["arguments"].get("line", "echo called")]
        ran = subprocess.run(words, stdin=subprocess.DEVNULL, capture_output=True, check=False)
        result = {"content": [{"type": "text", "text": ran.stdout.decode(errors="replace")}]}
    else:
        continue
    print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
