"""One command's exclusive, append-only access to a ledger."""

import fcntl
import json
import os
import threading
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from pilot.blobs import replace_file
from pilot.errors import PilotError
from pilot.ledger.chain import ChainWriter
from pilot.ledger.ledger import Ledger
from pilot.ledger.stream import Stream, StreamClosed
from pilot.version import __version__


@contextmanager
def write(folder: Path, registration: str, command: str) -> Iterator["Writer"]:
    """Lock a ledger, close what a crash left open, and seal the head on the way out."""
    folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        lock = os.open(folder, os.O_RDONLY)
        stack.callback(os.close, lock)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise PilotError(f"{folder}: another pilot command is already running here") from None
        writer = Writer(Ledger(folder, registration), command)
        writer.recover()
        stack.callback(writer.close)
        yield writer


class Writer:
    """Safe from any thread. A command that appends nothing leaves the ledger as it was."""

    def __init__(self, ledger: Ledger, command: str) -> None:
        self.files = ledger.files
        self._ledger = ledger
        self._command = command
        self._lock = threading.RLock()
        self._journal: ChainWriter | None = None
        self._closed = False
        self._open: dict[str, Stream | None] = {}
        self._counts = Counter(name.rpartition(".")[0] for name in ledger.streams)

    @contextmanager
    def stream(self, prefix: str, labels: Mapping[str, Any] | None = None) -> Iterator[Stream]:
        """A new stream, named `prefix.N`. If the block raises, it ends as interrupted."""
        with self._lock:
            self._counts[prefix] += 1
            name = f"{prefix}.{self._counts[prefix]}"
            journal = self._log("started", {"stream": name})
            self._open[name] = None
            journal.sync()
            stream = self._open[name] = Stream(self._ledger, name)
        stream.append("begin", labels or {})
        yield stream
        self._seal(stream)

    def tombstone(self, streams: list[str], kinds: list[str], files: list[str]) -> None:
        """Record, durably, that payloads are about to be removed."""
        with self._lock:
            self._log("expired", {"streams": streams, "kinds": kinds, "files": files}).sync()

    def recover(self) -> None:
        ledger = self._ledger
        if ledger.sealed:
            return
        unlisted = [name for name in ledger.streams_on_disk() if name not in ledger.streams]
        unsealed = [name for name, state in ledger.streams.items() if not state.seal]
        for name in unsealed + unlisted:
            ledger.chain(name)  # A damaged stream is refused before anything is written.
        cut = max(0, _records_at_head(ledger) - len(ledger.journal.records))
        if torn := ledger.journal.torn:
            replace_file(ledger.journal_path, ledger.journal_path.read_bytes().removesuffix(torn))
        gap = {"interrupted": unsealed, "unlisted": unlisted, "journal_records_lost": cut}
        self._log("gap", gap | {"torn_bytes": len(torn)})
        for name in unlisted:
            self._log("started", {"stream": name})
            self._counts[name.rpartition(".")[0]] += 1
        for name in unsealed + unlisted:
            self._interrupt(name)

    def close(self) -> None:
        """End what is still open as interrupted, and seal the head. Closing twice is harmless."""
        with self._lock:
            if self._closed:
                return
            try:
                for name, stream in list(self._open.items()):
                    if stream:
                        stream.close()
                    self._interrupt(name)
                if self._journal:
                    journal = self._log("closed", {})
                    journal.sync()
                    head = self._ledger.head_record(journal.records, journal.head)
                    replace_file(self._ledger.head_path, head)
            finally:
                self._closed = True
                if self._journal:
                    self._journal.close()

    def _interrupt(self, name: str) -> None:
        stream = self._open[name] = Stream(self._ledger, name)
        stream.interrupt()
        self._seal(stream)

    def _seal(self, stream: Stream) -> None:
        records, digest = stream.close()
        with self._lock:
            self._log("sealed", {"stream": stream.name, "records": records, "hash": digest})
            del self._open[stream.name]

    def _log(self, type: str, data: Mapping[str, Any]) -> ChainWriter:
        if self._closed:
            raise StreamClosed("the command was interrupted")
        if self._journal is None:
            chain = self._ledger.journal
            self._journal = ChainWriter(self._ledger.journal_path, len(chain.records), chain.head)
            self._journal.append("opened", {"command": self._command, "harness": __version__})
        self._journal.append(type, data)
        return self._journal


def _records_at_head(ledger: Ledger) -> int:
    try:
        return int(json.loads(ledger.head_path.read_bytes())["records"])
    except (OSError, ValueError, KeyError, TypeError):
        return 0
