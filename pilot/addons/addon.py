"""The AddOn seam: one thing that an arm has, from registration to the evidence that it leaves."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from pilot.addons.store import Store
from pilot.study.formats import MemoryOffer
from pilot.study.registration import Registration
from pilot.tools.host import Host
from pilot.tools.toolset import Toolset
from pilot.trees.files import Files


@dataclass(frozen=True)
class Opening:
    """The session for which an add-on is opened."""

    registration: Registration
    arm: str
    session: str
    host: Host
    store: Store


@dataclass(frozen=True)
class ServedTools:
    """Tools that pilot itself runs for an agent."""

    toolset: Toolset
    offer: MemoryOffer
    writes: frozenset[str]
    """Those that only store."""


@dataclass(frozen=True)
class Provision:
    """What an add-on gives one session."""

    tools: ServedTools | None = None


@dataclass(frozen=True)
class SessionDigest:
    """What happened in a session that had a repository."""

    repository: str
    question: str
    answer: str
    tools_used: Sequence[str]
    tool_errors: int


class AddOn(Protocol):
    """Subclass it to inherit the defaults. Messages begin with `key`; callers add the arm."""

    key: str
    """The arm's key that asks for it."""
    commands: Sequence[Sequence[str]] = ()
    """What it runs on the host. Files of the design's folder that they name are hashed."""
    secrets: Sequence[str] = ()
    """The variables that it needs from pilot's environment."""
    unrecorded: Sequence[str] = ()
    """Files in its store that are only logs."""

    # Freeze.

    def check(self, folder: Path) -> None:
        """Raise BadInput for a mistake that shows without running anything."""
        return

    def check_store(self, store: Files, root: Path) -> None:
        """Raise BadInput unless it can start from this store, which was read from `root`."""
        return

    def offer(self, host: Host) -> MemoryOffer | None:
        """The tools that pilot would serve for it now. Raises BadInput or a Fault."""
        return None

    # Describe.

    def describe(self, host: Host) -> str:
        """Try it, and say in a line what it gives."""
        ...

    def warnings(self, registration: Registration, arm: str) -> Iterator[str]:
        """What a researcher should hear before spending."""
        return iter(())

    # Open for a session.

    def probe(self, registration: Registration, arm: str, host: Host) -> None:
        """Before a run calls any model: raise a Fault unless it is as it was registered."""
        return

    def open(self, opening: Opening) -> AbstractContextManager[Provision]:
        """Nothing but the store outlives the context."""
        ...

    # Evidence.

    def record(self, opening: Opening, digest: SessionDigest | None) -> None:
        """Record what the session left. An intake has no digest."""
        return
