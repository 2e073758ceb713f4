"""`pilot report`"""

import gc
from pathlib import Path
from typing import Annotated

import typer

from pilot.cli.common import Id, Json, emit, note
from pilot.errors import BadInput


def report(
    id: Id,
    html: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write a page, with transcripts and diffs.")
    ] = None,
    markdown: Annotated[Path | None, typer.Option(metavar="FILE", help="Write Markdown.")] = None,
    csv: Annotated[Path | None, typer.Option(metavar="FILE", help="Write attempts as CSV.")] = None,
    as_json: Json = False,
) -> None:
    """Give a study's verdict, its limits and the figures behind it."""
    from pilot.report.document import build_report
    from pilot.report.page import full_page
    from pilot.report.plain import as_csv, as_markdown, as_text
    from pilot.report.private import read_words
    from pilot.study import open_study

    gc.set_threshold(100_000)  # Rows hold no cycles, and scanning them takes a tenth of the time.
    study = open_study(id)
    built, words = build_report(study), read_words(study)
    if html:
        _write(html, full_page(built, study, words))
    if markdown:
        _write(markdown, as_markdown(built, words))
    if csv:
        _write(csv, as_csv(built))
    document = built.document() | {"private": vars(words)} if as_json else None
    emit(document, as_text(built, words), as_json)


def _write(path: Path, content: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content, encoding="utf-8")
    except OSError as error:
        raise BadInput(f"{path} cannot be written: {error.strerror}") from None
    note(f"Wrote {path}")
