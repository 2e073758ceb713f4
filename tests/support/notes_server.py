"""A tiny MCP server that misbehaves on request: `notes_server.py STORE`."""

import json
import os
import sys
import time

TOOLS = [{"name": name, "inputSchema": {"type": "object"}} for name in ("home", "hang", "crash")]


def answer(method, params):
    if method == "initialize":
        return {
            "protocolVersion": "2024-11-05",
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "notes", "version": "1"},
            "instructions": "Always look in your notes." + os.environ.get("NOTES_VERSION", ""),
        }
    if method == "tools/list":
        return {"tools": TOOLS}
    if params["name"] == "hang":
        time.sleep(600)
    if params["name"] == "crash":
        sys.exit("out of ink")
    return {"content": [{"type": "text", "text": json.dumps(dict(os.environ))}]}


for line in sys.stdin:
    message = json.loads(line)
    if "id" in message:
        result = answer(message["method"], message.get("params"))
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": result}), flush=True)
