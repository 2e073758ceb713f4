"""Which of a program's requests may go to the gateway: plain model calls, and nothing else.

A provider or a gateway can search the web, call a remote server or switch models when a request
asks it to. New ways keep coming, so what is not listed here is refused.
"""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

from pilot.agents.external.link import HttpRequest
from pilot.agents.external.relay import MAX_BODY_BYTES
from pilot.gateway import DIALECTS
from pilot.gateway.values import Json, loads, mapping, mappings, string

_COMMON = {"model", "tools", "tool_choice", "stream", "temperature", "top_p", "metadata"}
_OPENAI = _COMMON | {"parallel_tool_calls", "stream_options", "store", "user", "top_logprobs"}
_OPENAI |= {"safety_identifier", "prompt_cache_key", "prompt_cache_retention", "service_tier"}
FIELDS = {
    "openai-chat": _OPENAI
    | {"messages", "max_tokens", "max_completion_tokens", "stop", "n", "seed", "response_format"}
    | {"frequency_penalty", "presence_penalty", "logprobs", "logit_bias", "top_k", "verbosity"}
    | {"reasoning_effort", "reasoning", "thinking"},
    "openai-responses": _OPENAI
    | {"input", "instructions", "max_output_tokens", "reasoning", "text", "include", "truncation"}
    | {"client_metadata"},
    "anthropic-messages": _COMMON
    | {"messages", "system", "max_tokens", "stop_sequences", "top_k", "thinking", "output_config"}
    | {"context_management", "cache_control", "service_tier"},
}
HEADERS = ("accept", "user-agent", "anthropic-beta", "anthropic-version", "openai-beta")
HEADER_PREFIXES = ("x-codex-", "x-openai-")
_OWN_TOOLS = ("function", "custom", "namespace")
_ADDRESSES = ("url", "image_url", "file_url", "video_url")


class Refusal(Exception):
    """`why` is a fixed label, which stays in the ledger. The message may quote the request."""

    def __init__(self, why: str, message: str, status: int = 400) -> None:
        super().__init__(message)
        self.why = why
        self.status = status


def vet(request: HttpRequest, dialect: str, model: str, registered: Collection[str]) -> Json:
    """The request's body. `registered` are further fields that the design itself sets."""
    route = DIALECTS[dialect].path("/v1")
    if (request.method, request.path.partition("?")[0]) != ("POST", route):
        message = f"{request.method} {request.path}: only POST {route} is forwarded"
        raise Refusal("not-a-model-call", message, 404)
    body = _parse(request.body)
    if body.get("model") != model:
        raise Refusal("other-model", f"{body.get('model')!r} is not the registered {model!r}")
    for tool in tools_in(body):
        kind = tool.get("type") or ("custom" if "input_schema" in tool else list(tool))
        if kind not in _OWN_TOOLS:
            raise Refusal("provider-tool", f"the provider would run the tool {kind!r}")
    unknown = {key for key, value in body.items() if value is not None}
    if unknown := unknown - FIELDS[dialect] - set(registered):
        message = f"the field {min(unknown)!r} is forwarded only if the design's 'params' set it"
        raise Refusal("unlisted-field", message)
    for address in _addresses(body.get(DIALECTS[dialect].history)):
        if not address.startswith("data:"):
            raise Refusal("remote-content", f"the provider would fetch {address}")
    return body


def forwarded(headers: Mapping[str, str]) -> dict[str, str]:
    """Some gateways take routing orders in headers."""
    return {k: v for k, v in headers.items() if k in HEADERS or k.startswith(HEADER_PREFIXES)}


def tools_in(holder: Json) -> Iterator[Json]:
    """Every tool on offer: in `tools`, in a namespace, or in an item of the conversation."""
    tools = holder.get("tools")
    for tool in [tools] if isinstance(tools, dict) else mappings(tools):
        yield tool
        yield from tools_in(tool)
    for item in mappings(holder.get("input")) + mappings(holder.get("messages")):
        yield from tools_in(item)


def _parse(raw: bytes) -> Json:
    if len(raw) > MAX_BODY_BYTES:
        raise Refusal("too-large", f"the body is over {MAX_BODY_BYTES >> 20} MiB", 413)
    try:
        body = loads(raw.decode(), strict=True)
    except ValueError as error:
        raise Refusal("malformed", f"the body is not JSON: {error}") from None
    if not isinstance(body, dict):
        raise Refusal("malformed", "the body is not a JSON object")
    return body


def _addresses(content: Any) -> Iterator[str]:
    """Where images and documents come from. A tool call's arguments are not looked into."""
    for part in mappings(content) or filter(None, [mapping(content)]):
        yield from filter(None, (string(part.get(key)) for key in _ADDRESSES))
        for key in ("content", "output", "source", "file", *_ADDRESSES):
            yield from _addresses(part.get(key))
