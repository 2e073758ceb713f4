"""pilot's end of the relay. All that arrives here may be the agent's own forgery."""

import base64
import json
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from functools import cache
from importlib.resources import files

from pilot.agents.external.program import PORT, REPORT, Launch
from pilot.agents.external.relay import MAX_BODY_BYTES
from pilot.errors import SandboxFault
from pilot.gateway.values import Json, dumps, mapping, string
from pilot.sandbox import AttachedJob, Job, JobResult, Sandbox
from pilot.sandbox.launcher import OutputBuffer
from pilot.trees.files import Files
from pilot.trees.rules import MAX_BYTES

MAX_LINE_BYTES = 2 * MAX_BODY_BYTES
OUTPUT_BYTES = 2**20
TREE_BYTES = 2 * MAX_BYTES


@dataclass(frozen=True, slots=True)
class HttpRequest:
    """One HTTP request of the program."""

    method: str
    path: str
    headers: Mapping[str, str]
    body: bytes


@dataclass(frozen=True, slots=True)
class HttpResponse:
    status: int
    body: bytes = b""
    headers: Mapping[str, str] = field(default_factory=lambda: {"content-type": "application/json"})


@dataclass(frozen=True)
class ProgramRun:
    exit_code: int | None
    """None if the program did not end by itself."""
    output: str
    """Head and tail of its stdout."""
    finished: JobResult


Serve = Callable[[HttpRequest], HttpResponse | None]
"""Returns None to end the program instead."""


@cache
def source(name: str) -> str:
    return (files("pilot.agents.external") / name).read_text()


def run_program(
    sandbox: Sandbox, image: str | None, tree: Files, launch: Launch, timeout_s: float, serve: Serve
) -> ProgramRun:
    """Serve the program's requests, one at a time, until every process of it is dead."""
    job = Job(
        command=["python3", "-I", "-S", "-c", source("relay.py")],
        files=tree,
        image=image,
        timeout_s=timeout_s,
        collect=[REPORT],
        collect_tree=True,
        collect_bytes=TREE_BYTES,
    )
    with sandbox.attach(job) as attached:
        link = _Link(attached, time.monotonic() + timeout_s)
        link.send(asdict(launch) | {"port": PORT})
        link.listen(serve)
        finished = attached.finish()
    if not link.started:
        cause = link.failure or finished.stopped or finished.output.strip()
        raise SandboxFault(f"the sandbox could not start {launch.command[0]!r}: {cause}")
    return ProgramRun(link.exit_code, link.output.text(), finished)


class _Link:
    def __init__(self, attached: AttachedJob, deadline: float) -> None:
        self.attached = attached
        self.deadline = deadline
        self.started = False
        self.failure = ""
        self.exit_code: int | None = None
        self.output = OutputBuffer(OUTPUT_BYTES)

    def send(self, message: Json) -> None:
        with suppress(OSError):  # The job has ended, which `finish` will explain.
            self.attached.stream.sendall(dumps(message) + b"\n")

    def listen(self, serve: Serve) -> None:
        with self.attached.stream.makefile("rb") as lines:
            while True:
                try:
                    line = lines.readline(MAX_LINE_BYTES)
                except OSError:
                    return
                if not line.endswith(b"\n") and len(line) < MAX_LINE_BYTES:
                    return
                if not self.handle(line, serve):
                    break
        self.attached.kill()

    def handle(self, line: bytes, serve: Serve) -> bool:
        """Whether the program may go on."""
        try:
            message = mapping(json.loads(line))
            body = base64.b64decode(string(message.get("body")))
        except (ValueError, RecursionError):
            return False
        # Requests that were still in line at the deadline are a dead program's, and cost nothing.
        if type(number := message.get("id")) is int and time.monotonic() < self.deadline:
            headers = {k.lower(): string(v) for k, v in mapping(message.get("headers")).items()}
            method, path = string(message.get("method")), string(message.get("path"))
            if (answer := serve(HttpRequest(method, path, headers, body))) is None:
                return False
            self.send(
                asdict(answer) | {"id": number, "body": base64.b64encode(answer.body).decode()}
            )
        elif type(message.get("exit")) is int:
            self.exit_code = message["exit"]
        self.started |= "started" in message
        self.failure += string(message.get("failed"))[:500] if not self.started else ""
        self.output.add(string(message.get("output")).encode(errors="replace"))
        return True
