"""A chat-completions server on loopback whose replies a test decides."""

import json

from tests.support.server import LoopbackServer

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


class ScriptedGateway(LoopbackServer):
    """`script(request)` gives (status, body). By default it fixes the Lab's task."""

    content_type = "application/json"

    def __init__(self):
        super().__init__()
        self.script = turns(FIX_CALL)
        self.requests = []
        self.base_url = f"{self.origin}/v1"

    def respond(self, headers, body):
        self.requests.append(request := json.loads(body))
        status, reply = self.script(request)
        return status, json.dumps(reply).encode()
