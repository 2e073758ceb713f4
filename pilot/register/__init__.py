"""Check a design, and freeze it with all its inputs."""

from pilot.register.draft import RegistrationDraft, read_draft
from pilot.register.freeze import register

__all__ = ["RegistrationDraft", "read_draft", "register"]
