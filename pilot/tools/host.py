"""Where the researcher's own programs run: memory servers and pagers, never a model's code."""

import os
import shutil
import tempfile
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from pilot.design.arm import STORE

OWNER_VARIABLE = "PILOT_OWNER"


@dataclass(frozen=True)
class Host:
    folder: Path
    """The design's folder, from which its commands run."""
    owner: str = field(default_factory=lambda: uuid.uuid4().hex[:16])
    """Marks processes and folders, so that a resumed run can clear what a killed one left."""

    def command(self, words: Sequence[str], store: Path) -> list[str]:
        return [word.replace(STORE, str(store)) for word in words]

    def env(self, home: Path) -> dict[str, str]:
        return {"HOME": str(home), "PATH": os.environ.get("PATH", ""), OWNER_VARIABLE: self.owner}

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        prefix = f"pilot-host-{self.owner}-"
        with tempfile.TemporaryDirectory(prefix=prefix, ignore_cleanup_errors=True) as folder:
            yield Path(folder)

    def sweep(self) -> None:
        """End this owner's processes and remove its folders."""
        folders = list(Path(tempfile.gettempdir()).glob(f"pilot-host-{self.owner}-*"))
        import psutil

        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.environ().get(OWNER_VARIABLE) == self.owner:
                    process.kill()
        for folder in folders:
            shutil.rmtree(folder, ignore_errors=True)
