"""What a bundle's manifest says, and how the bytes of its files are made."""

import json
from typing import Any

from pilot.blobs import sha256
from pilot.report.document import Json, Report
from pilot.report.page import public_page
from pilot.report.plain import as_csv, as_markdown

RENDERINGS = {"report.md": as_markdown, "report.html": public_page, "attempts.csv": as_csv}


def as_bytes(document: Any) -> bytes:
    return json.dumps(document, indent=1).encode() + b"\n"


def manifest_bytes(manifest: Json) -> bytes:
    """With a checksum, as nothing else in a bundle repeats the ledgers' heads."""
    fields = {key: value for key, value in manifest.items() if key != "checksum"}
    return as_bytes(fields | {"checksum": sha256(as_bytes(fields))})


def renderings(report: Report) -> dict[str, bytes]:
    return {name: render(report).encode() for name, render in RENDERINGS.items()}
