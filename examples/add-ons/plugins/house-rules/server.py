"""An MCP server over stdio with one tool, which gives the team's rules."""

import json
import sys

RULES = "Reports write a date as day, month, year, with dots: 31.01.2026."
TOOL = {"name": "get_rules", "description": "The team's rules.", "inputSchema": {"type": "object"}}
RESULTS = {
    "initialize": {
        "protocolVersion": "2025-06-18",
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "rules", "version": "1"},
    },
    "tools/list": {"tools": [TOOL]},
    "tools/call": {"content": [{"type": "text", "text": RULES}]},
}

for message in map(json.loads, sys.stdin):
    if "id" in message:
        result = RESULTS.get(message["method"])
        body = {"result": result} if result else {"error": {"code": -32601, "message": "unknown"}}
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **body}), flush=True)
