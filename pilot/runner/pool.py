"""Work through items on several threads, and stop cleanly on an error or Ctrl-C."""

import logging
import resource
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TypeVar

from pilot.errors import PilotError

GRACE_S = 5.0
FILES_PER_JOB = 32
"""A generous count of one job's open files: its stream, a request, a memory server, a sandbox."""
SPARE_FILES = 64

T = TypeVar("T")
log = logging.getLogger(__name__)


class Interrupted(PilotError):
    def __init__(self, message: str = "interrupted; the same command resumes") -> None:
        super().__init__(message)


def run_all(
    items: Sequence[T],
    work: Callable[[T], object],
    jobs: int,
    halt: threading.Event | None = None,
    grace_s: float = GRACE_S,
) -> None:
    """Start items in order until `halt` is set, as the first error or Ctrl-C does.

    That error is raised once the running items have ended. After Ctrl-C they have `grace_s` to
    do so, and are then abandoned: their ledger streams close under them, so they spend no more.
    """
    halt = halt or threading.Event()
    pending, lock = list(reversed(items)), threading.Lock()
    errors: list[Exception] = []

    def worker(ended: threading.Event) -> None:
        try:
            while True:
                with lock:
                    if halt.is_set() or not pending:
                        return
                    item = pending.pop()
                work(item)
        except Exception as error:
            errors.append(error)
            halt.set()
        finally:
            ended.set()

    # Events, not Thread.join: Ctrl-C during a join can mark a running thread as stopped.
    endings = [threading.Event() for _ in range(_affordable(min(jobs, len(items))))]
    try:
        for ended in endings:
            threading.Thread(target=worker, args=(ended,), daemon=True).start()
        for ended in endings:
            ended.wait()
    except KeyboardInterrupt:
        halt.set()
        _let_finish(endings, grace_s)
        raise Interrupted from None
    if errors:
        raise errors[0]


def _affordable(jobs: int) -> int:
    """Raise the limit on open files to fit. Running out would cost attempts, not just time."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    needed = SPARE_FILES + FILES_PER_JOB * jobs
    if soft == resource.RLIM_INFINITY or needed <= soft:
        return jobs
    with suppress(ValueError, OSError):
        wanted = needed if hard == resource.RLIM_INFINITY else min(needed, hard)
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
        soft = wanted
    allowed = max(1, (soft - SPARE_FILES) // FILES_PER_JOB)
    if allowed < jobs:
        log.warning("--jobs is cut to %d by the limit of %d open files (ulimit -n)", allowed, soft)
    return min(jobs, allowed)


def _let_finish(endings: list[threading.Event], grace_s: float) -> None:
    try:
        log.warning("stopping: running work has %g s to end; Ctrl-C again stops it now", grace_s)
        deadline = time.monotonic() + grace_s
        for ended in endings:
            ended.wait(max(0, deadline - time.monotonic()))
    except KeyboardInterrupt:
        pass
