"""A tiny MCP server over HTTP that is slow to start: `http_server.py PORT TEXT`."""

import json
import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

RESULTS = {
    "initialize": {
        "protocolVersion": "2025-06-18",
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "facts", "version": "1"},
    },
    "tools/list": {"tools": [{"name": "get_fact", "inputSchema": {"type": "object"}}]},
    "tools/call": {"content": [{"type": "text", "text": sys.argv[2]}]},
}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_error(405)

    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.send_response(200 if "id" in message else 202)
        self.send_header("content-type", "application/json")
        self.end_headers()
        if "id" in message:
            result = RESULTS.get(message["method"])
            unknown = {"error": {"code": -32601, "message": "unknown"}}
            reply = {"result": result} if result else unknown
            self.wfile.write(json.dumps({"jsonrpc": "2.0", "id": message["id"], **reply}).encode())


time.sleep(2)
ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
