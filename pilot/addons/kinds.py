"""The list of add-ons."""

from collections.abc import Callable, Iterable
from typing import Literal

from pilot.addons.addon import AddOn
from pilot.addons.memory import builtin, served
from pilot.design.arm import Arm

KINDS: tuple[Callable[[Arm], Iterable[AddOn]], ...] = (
    builtin.of_arm,
    served.of_arm,
)
"""Each gives the add-ons of its kind that an arm asks for."""

MemoryKind = Literal["none", "builtin", "mcp"]


def addons_of(arm: Arm) -> list[AddOn]:
    return [addon for kind in KINDS for addon in kind(arm)]


def memory_kind(arm: Arm) -> MemoryKind:
    return "none" if arm.memory is None else "builtin" if arm.memory == "builtin" else "mcp"
