"""A sandbox for the length of one command, and work spread over it."""

import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import TypeVar

from pilot.design.sandbox import SandboxSettings
from pilot.progress import progress
from pilot.sandbox import Sandbox, open_sandbox, pin

A = TypeVar("A")
B = TypeVar("B")


@dataclass(frozen=True)
class Bench:
    settings: SandboxSettings
    sandbox: Sandbox

    def image_id(self, image: str | None) -> str | None:
        """The id of a task's own image, or of the default one. None under bubblewrap."""
        pinned = pin(self.settings, image)
        return pinned.id if pinned else None


@contextmanager
def open_bench(settings: SandboxSettings) -> Iterator[Bench]:
    with closing(open_sandbox(settings, f"prepare-{uuid.uuid4().hex}")) as sandbox:
        yield Bench(settings, sandbox)


def each(work: Callable[[A], B], items: Sequence[A], jobs: int, unit: str) -> list[B]:
    """`work` on every item, with progress. The results keep the items' order."""
    pool = ThreadPoolExecutor(jobs)
    try:
        with progress(unit, len(items)) as update:
            futures = [pool.submit(work, item) for item in items]
            for done, future in enumerate(as_completed(futures), 1):
                future.result()
                update(done, "")
        return [future.result() for future in futures]
    finally:
        # After Ctrl-C, closing the sandbox ends what runs; waiting here would delay that.
        pool.shutdown(wait=False, cancel_futures=True)
