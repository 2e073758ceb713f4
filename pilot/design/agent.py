"""An external agent program that replaces the constrained loop."""

from pilot.design.base import Command, Section


class ExternalAgent(Section):
    command: Command
