"""Check a design, and freeze it with all its inputs."""

from pilot.registrar.draft import Draft, read_draft
from pilot.registrar.freeze import register

__all__ = ["Draft", "read_draft", "register"]
