"""What an arm's prompt says of memory: nothing, to look, or the content itself."""

import json
import subprocess
from collections.abc import Sequence
from pathlib import Path

from pilot.design.arm import Arm
from pilot.design.design import Design
from pilot.errors import MemoryFault
from pilot.ledger.recorder import Payload, Recorder
from pilot.memory.toolset import BuiltinMemory
from pilot.text import clip
from pilot.tools.host import Host

PAGER_TIMEOUT_S = 60


class Delivery:
    def __init__(
        self, design: Design, arm: Arm, recorder: Recorder, host: Host, store: Path
    ) -> None:
        self._design = design
        self._arm = arm
        self._recorder = recorder
        self._host = host
        self._store = store

    def prompt(self, session: str, question: str, record: str | None) -> str:
        """`record` is what a `handed` arm is given in this session, if anything."""
        prompts, how = self._design.prompts, self._arm.delivery
        if how == "look":
            return f"{question}\n\n{prompts.look}"
        if how == "silent" or (how == "handed" and record is None):
            return question
        source = "command" if self._arm.pager else "builtin" if how == "paged" else how
        event = {"session": session, "source": source}
        try:
            text, ids = self._context(source, session, question, record or "")
        except MemoryFault:
            self._recorder.append("paged", event | {"ok": False, "ids": []})
            raise
        payloads = {"text": Payload("transcript", text)}
        self._recorder.append("paged", event | {"ok": True, "ids": ids}, payloads)
        return f"{question}\n\n{prompts.context}\n{text}" if text.strip() else question

    def _context(
        self, source: str, session: str, question: str, record: str
    ) -> tuple[str, list[str]]:
        limit = self._design.tool_output_chars
        if self._arm.pager:
            text, ids = self._run_pager(self._arm.pager, question)
            shown = clip(text, limit)
            return shown, [name for name in ids if shown == text or name in shown]
        if source == "handed":
            return record, []
        memory = BuiltinMemory(self._store, session)
        return memory.digest() if source == "digest" else memory.page(limit)

    def _run_pager(self, words: Sequence[str], question: str) -> tuple[str, list[str]]:
        """A pager prints plain text, or `{"text": ..., "ids": [...]}` to name what it paged."""
        try:
            with self._host.scratch() as home:
                done = subprocess.run(
                    self._host.command(words, self._store),
                    input=question,
                    capture_output=True,
                    encoding="utf-8",
                    errors="replace",
                    cwd=self._host.folder,
                    env=self._host.env(home),
                    timeout=PAGER_TIMEOUT_S,
                    check=False,
                )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise MemoryFault(f"the pager ({words[0]}) failed: {error}") from None
        if done.returncode:
            cause = f"exit status {done.returncode}: {done.stderr[-600:].strip()}"
            raise MemoryFault(f"the pager ({words[0]}) failed with {cause}")
        try:
            page = json.loads(done.stdout)
            return str(page["text"]), [str(name) for name in page["ids"]]
        except (ValueError, KeyError, TypeError):
            return done.stdout, []
