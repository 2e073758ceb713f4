"""A sandbox for the length of one command, and work spread over it."""

import uuid
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass

from pilot.design.sandbox import SandboxSettings
from pilot.sandbox import Sandbox, open_sandbox, pin


@dataclass(frozen=True)
class Bench:
    settings: SandboxSettings
    sandbox: Sandbox

    def image_id(self, image: str | None) -> str | None:
        """The id of a task's own image, or of the default one. None under bubblewrap."""
        pinned = pin(self.settings, image)
        return pinned.id if pinned else None


@contextmanager
def open_bench(settings: SandboxSettings) -> Iterator[Bench]:
    with closing(open_sandbox(settings, f"prepare-{uuid.uuid4().hex}")) as sandbox:
        yield Bench(settings, sandbox)
