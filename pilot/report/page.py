"""The report as one HTML file, with no script and no request to any other file."""

import math
from collections.abc import Sequence

from jinja2 import Environment, PackageLoader, StrictUndefined

from pilot.display import Table, count, printable, shown
from pilot.report.blocks import Bullets
from pilot.report.content import parts
from pilot.report.document import Report
from pilot.report.plain import task_grid
from pilot.report.plots import plots
from pilot.report.private import Side, Words, read_pairs
from pilot.study import Study

MARKS = {"passed": "✓", "failed": "✗", "unverified": "○", "unknown": "?"}
GRID_COLUMNS = 3


def public_page(report: Report) -> str:
    """From the public document alone, so it cannot hold a transcript or a diff."""
    return _render(report, None, None, 0)


def full_page(report: Report, study: Study, words: Words) -> str:
    return _render(report, words, *read_pairs(study, words))


def _render(
    report: Report, words: Words | None, pairs: Sequence[list[Side]] | None, left_out: int
) -> str:
    environment = Environment(
        loader=PackageLoader("pilot.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"shown": shown, "counted": count}
    environment.tests |= {
        "table": lambda block: isinstance(block, Table),
        "bullets": lambda block: isinstance(block, Bullets),
    }
    grid = list(task_grid(report).items())
    height = max(6, math.ceil(len(grid) / GRID_COLUMNS))
    firsts = (pair[0].attempt for pair in pairs or ())
    page = environment.get_template("report.html").render(
        stage=report.stage,
        found=report.findings,
        parts=parts(report, words),
        plots=plots(report),
        grids=[grid[start : start + height] for start in range(0, len(grid), height)],
        marks=MARKS,
        pairs=pairs,
        anchors={(attempt.task, attempt.repeat): n for n, attempt in enumerate(firsts, 1)},
        left_out=left_out,
    )
    return printable(page)
