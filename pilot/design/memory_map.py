"""Which of an MCP server's tools write, search and open."""

from pilot.design.base import Section


class MemoryMap(Section):
    preset: str | None = None
