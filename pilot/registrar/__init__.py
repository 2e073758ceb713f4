"""Check a design, and freeze it with all its inputs."""

from pilot.registrar.draft import RegistrationDraft, read_draft
from pilot.registrar.freeze import register

__all__ = ["RegistrationDraft", "read_draft", "register"]
