"""An MCP server that misbehaves as its tools are named, and that outlives a killed parent."""

import json
import os
import sys
import time

PARENT = os.getppid()
NAMES = ("keep", "hang", "crash", "garble", "flood", "large", "leak", "spawn")
TOOLS = [{"name": name, "inputSchema": {"type": "object"}} for name in NAMES]
TOOLS.append({"name": "loop", "inputSchema": {"type": "object", "$ref": "#"}})


def call(name):
    if name == "keep":
        with open(os.path.join(sys.argv[1], "notes"), "a") as notes:  # noqa: PTH118, PTH123
            notes.write("kept\n")
    if name == "garble":
        os.write(1, b"\xff<html>\n")
    if name == "spawn" and os.fork() == 0:
        os.setsid()
        os.closerange(0, 3)
        time.sleep(600)
    if name in ("hang", "garble"):
        time.sleep(600)
    if name == "crash":
        os._exit(3)
    while name == "flood":
        os.write(1, b"x" * 65536)
    text = {"large": "x" * 2**23, "leak": os.environ.get("NOTES_TOKEN")}.get(name, "Done.")
    return {"content": [{"type": "text", "text": text}], "structuredContent": {"said": [text[:99]]}}


def answer(method, params):
    if method == "initialize":
        server = {"name": "unruly", "version": "1"}
        return {"protocolVersion": "2025-06-18", "capabilities": {}, "serverInfo": server}
    return {"tools": TOOLS} if method == "tools/list" else call(params["name"])


try:
    for line in sys.stdin:
        message = json.loads(line)
        if "id" in message:
            result = answer(message["method"], message.get("params"))
            print(json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": result}), flush=True)
finally:
    time.sleep(0.02)
    if os.getppid() != PARENT:
        time.sleep(600)
