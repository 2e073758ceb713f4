"""An attempt's memory store: a fresh folder, recorded whenever it has changed."""

from collections.abc import Iterable
from pathlib import Path

from pilot.addons.memory.relocate import moved
from pilot.errors import BadInput, MemoryFault
from pilot.ledger.events import StoreChanged, StoredBy
from pilot.ledger.recorder import Recorder
from pilot.ledger.trees import tree_payloads
from pilot.trees.files import File, Files
from pilot.trees.folder import read_folder, write_folder


class Store:
    def __init__(self, folder: Path, first: Files, recorder: Recorder, logs: Iterable[str]) -> None:
        self.folder = folder
        self._recorder = recorder
        self._logs = [folder / name for name in logs]
        self._recorded: dict[str, File] | None = None
        write_folder(moved(first, folder), folder)

    def record(self, session: str, by: StoredBy) -> None:
        try:
            files = dict(read_folder(self.folder, hidden=self._logs))
        except FileNotFoundError:
            return  # The server is replacing a file. The session's end records the result.
        except BadInput as error:
            raise MemoryFault(f"the memory store cannot be recorded: {error}") from None
        if files != self._recorded:
            self._recorded = files
            self._recorder.append(StoreChanged(session, by), tree_payloads("store", files))
