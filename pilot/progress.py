"""Progress on stderr: a live bar on a terminal, and an occasional line in a log."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

LOG_INTERVAL_S = 5

Update = Callable[[int, str], None]
"""Takes how many are done, and a line of detail."""


@contextmanager
def progress(unit: str, total: int) -> Iterator[Update]:
    console = Console(stderr=True, markup=False, highlight=False)
    if console.is_terminal:
        columns = (
            BarColumn(),
            MofNCompleteColumn(),
            TextColumn("{task.description}", markup=False),
        )
        with Progress(*columns, TimeElapsedColumn(), console=console) as bar:
            task = bar.add_task(unit, total=total)
            yield lambda done, detail: bar.update(
                task, completed=done, description=f"{unit}  {detail}"
            )
        return
    shown, latest, printed = time.monotonic(), "", ""

    def update(done: int, detail: str) -> None:
        nonlocal shown, latest, printed
        latest = f"{done}/{total} {unit}  {detail}".rstrip()
        if time.monotonic() - shown >= LOG_INTERVAL_S:
            shown, printed = time.monotonic(), latest
            console.out(latest)

    yield update
    if latest != printed:
        console.out(latest)
