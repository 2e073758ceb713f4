"""Open an arm's memory, whichever kind it is, on a store."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pilot.addons.memory import toolset as builtin
from pilot.design.arm import McpServer
from pilot.design.wording import NEW_WORDING, Wording
from pilot.errors import MemoryFault
from pilot.study.formats import MemoryOffer
from pilot.tools.host import Host
from pilot.tools.toolset import Toolset


@contextmanager
def open_memory(
    memory: str | McpServer, store: Path, session: str, host: Host, wording: Wording = NEW_WORDING
) -> Iterator[tuple[Toolset, MemoryOffer]]:
    """The tools, and what they show a model."""
    if isinstance(memory, McpServer):
        from pilot.tools.mcp import start_server  # The SDK takes a second to import.

        with start_server(memory, store, host, wording) as server:
            yield server, MemoryOffer(tuple(server.specs), server.instructions)
    else:
        yield (
            builtin.BuiltinMemory(store, session, wording=wording),
            MemoryOffer(builtin.SPECS, builtin.INSTRUCTIONS),
        )


def current_offer(memory: str | McpServer, host: Host) -> MemoryOffer:
    with host.scratch() as store, open_memory(memory, store, "probe", host) as (_, offer):
        return offer


def require_unchanged(memory: str | McpServer, offer: MemoryOffer, frozen: MemoryOffer) -> None:
    if isinstance(memory, McpServer) and offer != frozen:
        raise MemoryFault(
            f"the memory server ({memory.command[0]}) offers other tools or instructions than it "
            "did at registration; restore that version, or register an amendment",
            fatal=True,
        )
