"""Work through items on several threads, and stop cleanly on an error or Ctrl-C."""

import logging
import threading
import time
from collections.abc import Callable, Sequence
from typing import TypeVar

from pilot.errors import PilotError

GRACE_S = 5.0

T = TypeVar("T")
log = logging.getLogger(__name__)


class Interrupted(PilotError):
    pass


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
    endings = [threading.Event() for _ in range(min(jobs, len(items)))]
    try:
        for ended in endings:
            threading.Thread(target=worker, args=(ended,), daemon=True).start()
        for ended in endings:
            ended.wait()
    except KeyboardInterrupt:
        halt.set()
        _let_finish(endings, grace_s)
        raise Interrupted("interrupted; the same command resumes") from None
    if errors:
        raise errors[0]


def _let_finish(endings: list[threading.Event], grace_s: float) -> None:
    try:
        log.warning("stopping: running work has %g s to end; Ctrl-C again stops it now", grace_s)
        deadline = time.monotonic() + grace_s
        for ended in endings:
            ended.wait(max(0, deadline - time.monotonic()))
    except KeyboardInterrupt:
        pass
