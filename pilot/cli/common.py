"""Arguments and output that every command shares."""

import json
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from pilot.display import printable

Id = Annotated[str, typer.Argument(metavar="ID", help="A registration's name or hash prefix.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]
Jobs = Annotated[int, typer.Option("--jobs", "-j", min=1, max=1024, help="How many at once.")]
DesignFile = Annotated[Path, typer.Argument(metavar="DESIGN", help="A design's YAML file.")]
Rehearse = Annotated[
    bool, typer.Option("--rehearsal", help="Use the free stand-in gateway, under another name.")
]


def emit(document: Any, text: str, as_json: bool) -> None:
    """Print a command's result on stdout, for a program or for a person."""
    if as_json:
        import msgspec

        text = json.dumps(msgspec.to_builtins(document, enc_hook=str), indent=2)
    print(text if as_json else printable(text), flush=True)


def note(text: str) -> None:
    """Print a warning or a step on stderr."""
    print(printable(text), file=sys.stderr, flush=True)
