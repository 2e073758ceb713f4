"""Try each part that a design depends on."""

import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from pilot.design.arm import McpServer
from pilot.design.design import Design
from pilot.design.gateway import GatewaySettings
from pilot.design.sandbox import SandboxSettings
from pilot.errors import PilotError
from pilot.gateway import Gateway
from pilot.sandbox import Job, detect_backend, open_sandbox, pin
from pilot.snapshots import find_tasks, load_task
from pilot.text import count
from pilot.tools import repo
from pilot.tools.host import Host
from pilot.tools.memory import current_offer

Probe = Callable[[], str]


@dataclass(frozen=True)
class Finding:
    part: str
    ok: bool
    detail: str


def examine(design: Design | None, folder: Path) -> Iterator[Finding]:
    for part, probe in _probes(design, folder):
        try:
            yield Finding(part, True, probe())
        except PilotError as error:
            yield Finding(part, False, str(error))


def _probes(design: Design | None, folder: Path) -> Iterator[tuple[str, Probe]]:
    if design is None:
        yield "sandbox", lambda: _sandbox(SandboxSettings(backend=detect_backend()))
        return
    yield "tasks", partial(_tasks, design, folder)
    yield "sandbox", partial(_sandbox, design.sandbox)
    for name, arm in design.arms.items():
        if arm.memory:
            yield f"memory of {name}", partial(_memory, arm.memory, folder)
    if design.gateway and not design.rehearsal:
        for model in dict.fromkeys(map(design.model_of, design.arms)):
            yield f"gateway, {model}", partial(_gateway, design.gateway, model, design.params)


def _tasks(design: Design, folder: Path) -> str:
    return count(len([load_task(path) for path in find_tasks(folder, design.tasks)]), "task")


def _sandbox(settings: SandboxSettings) -> str:
    pinned = pin(settings)
    with closing(open_sandbox(settings, uuid.uuid4().hex)) as sandbox:
        sandbox.probe(pinned and pinned.id)
        user = sandbox.run(Job(["id", "-u"])).output.strip()
    where = f"image {settings.image} ({pinned.architecture})" if pinned else "no pinned image"
    return f"{settings.backend} runs commands as user {user}; {where}"


def _memory(memory: str | McpServer, folder: Path) -> str:
    offer = current_offer(memory, Host(folder.resolve()))
    return f"offers {', '.join(spec.name for spec in offer.specs)}"


class _Unrecorded:
    def append(self, *_: Any, **__: Any) -> int:
        return 1


def _gateway(settings: GatewaySettings, model: str, params: Mapping[str, Any]) -> str:
    """One short request, which is in no ledger, and so is other traffic on the bill."""
    with Gateway(settings) as gateway:
        conversation = gateway.conversation(
            _Unrecorded(),
            model=model,
            system="This is a connection test.",
            tools=repo.SPECS[:1],
            role="doctor",
            session="doctor",
            params=params,
        )
        conversation.say("Call repo_list once.")
        reply = conversation.ask()
    used = "no usage reported" if reply.usage.total is None else f"{reply.usage.total} tokens"
    called = "it called the tool" if reply.calls else "it did not call the tool"
    return f"answered as {reply.model or 'an unnamed model'}; {called}; {used}"
