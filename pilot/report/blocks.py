"""What a report says, apart from the form in which it is shown."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    title: str = ""

    @property
    def cells(self) -> list[list[str]]:
        return [[shown(value) for value in row] for row in self.rows]


@dataclass(frozen=True)
class Bullets:
    items: Sequence[str]


Block = str | Table | Bullets


@dataclass(frozen=True)
class Part:
    title: str
    blocks: Sequence[Block]


def shown(value: object) -> str:
    if value is None:
        return "unknown"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int):
        return f"{value:,}"
    return f"{value:.2f}" if isinstance(value, float) else str(value)
