"""A chat-completions server on loopback whose replies a test decides."""

import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

USAGE = {"prompt_tokens": 100, "completion_tokens": 10}


def say(text="Done.", usage=USAGE, finish="stop"):
    message = {"role": "assistant", "content": text}
    body = {"model": "solver", "choices": [{"message": message, "finish_reason": finish}]}
    return 200, body | ({"usage": usage} if usage else {})


def calls(*pairs):
    """A turn of (tool, arguments) calls. Arguments given as a string are sent as they are."""
    status, body = say(None, finish="tool_calls")
    body["choices"][0]["message"]["tool_calls"] = [
        {
            "id": f"call_{number}",
            "type": "function",
            "function": {"name": name, "arguments": a if isinstance(a, str) else json.dumps(a)},
        }
        for number, (name, a) in enumerate(pairs)
    ]
    return status, body


def call(name, /, **arguments):
    return calls((name, arguments))


def error(status, code="overloaded", message="No."):
    return status, {"error": {"code": code, "message": message}}


FIX_CALL = call("repo_replace", path="value.txt", old="wrong", new="right")


def turn_of(request):
    return sum(message["role"] == "assistant" for message in request["messages"])


def tools_of(request):
    return [tool["function"]["name"] for tool in request.get("tools", [])]


def results_of(request):
    return [message["content"] for message in request["messages"] if message["role"] == "tool"]


def turns(*replies):
    """A script that gives every session these replies in turn, and then ends it."""
    return lambda request: (*replies, say())[min(turn_of(request), len(replies))]


class ScriptedGateway:
    """`script(request)` gives (status, body). By default it fixes the Lab's task."""

    def __init__(self):
        self.script = turns(FIX_CALL)
        self.requests = []
        gateway = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def do_POST(self):
                request = json.loads(self.rfile.read(int(self.headers["content-length"])))
                gateway.requests.append(request)
                status, body = gateway.script(request)
                raw = json.dumps(body).encode()
                with suppress(OSError):
                    self.send_response(status)
                    self.send_header("content-type", "application/json")
                    self.send_header("content-length", str(len(raw)))
                    self.end_headers()
                    self.wfile.write(raw)

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._server.handle_error = lambda *_: None
        self.base_url = f"http://127.0.0.1:{self._server.server_port}/v1"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
