"""A summary as worded tables, for a terminal or a page. Nothing here is escaped."""

from collections.abc import Iterator, Sequence

from pilot.display import Table, count
from pilot.review.quality import AgreementRow, BlindRow, CalibrationRow, measure_quality
from pilot.review.rows import AcceptanceRow, ConflictRow, PanelRow, RatingRow, ReviewSummary


def sections(summary: ReviewSummary) -> list[Table]:
    return [
        *(section for panel in summary.panels for section in panel_sections(summary, panel)),
        *_acceptance(summary.acceptance),
    ]


def panel_sections(summary: ReviewSummary, panel: PanelRow) -> Iterator[Table]:
    name, quality = panel.panel, measure_quality(summary)
    mark = f" ({name}, post hoc)" if panel.post_hoc else ""
    ratings = [row for row in summary.ratings if row.panel == name]
    if panel.reviewers:
        by_models = [row for row in ratings if row.raters == "model"]
        yield _model_ratings(f"Model ratings{mark}", panel, by_models)
    if by_people := [row for row in ratings if row.raters == "human"]:
        yield _human_ratings(f"Human ratings{mark}", panel, by_people)
    if conflicts := [row for row in summary.conflicts if row.panel == name]:
        yield _conflicts(f"Conflicts{mark}", conflicts)
    if agreement := [row for row in quality.agreement if row.panel == name]:
        yield _agreement(f"Agreement{mark}", agreement)
    if blind := [row for row in quality.blind if row.panel == name]:
        yield _blind(f"Blind test{mark}", blind)
    if calibration := [row for row in quality.calibration if row.panel == name]:
        yield _calibration(f"Calibration{mark}", calibration)


def _grid(panel: PanelRow, rows: Sequence[RatingRow], raters: Sequence[str]) -> list[list[str]]:
    lines: dict[str, list[str]] = {}
    for row in rows:
        label = row.attempt + " (before rerun)" * row.superseded
        line = lines.setdefault(row.stream, [label, *["not rated"] * len(panel.dimensions)])
        cell = ", ".join(_given(row, rater) for rater in raters)
        cell += f" -> {_score(row.adjudication)}" if row.adjudicated else ""
        line[1 + panel.dimensions.index(row.dimension)] = cell + " (cut)" * row.cut
    return list(lines.values())


def _given(row: RatingRow, rater: str) -> str:
    if rater not in row.scores:
        return "not rated"
    earlier = ", ".join(map(_score, row.earlier.get(rater, ())))
    return _score(row.scores[rater]) + (f" (was {earlier})" if earlier else "")


def _model_ratings(title: str, panel: PanelRow, rows: Sequence[RatingRow]) -> Table:
    names = [reviewer.name for reviewer in panel.reviewers]
    judge = panel.adjudicator
    key = f"Scores from 0 to 2 by {', '.join(names)}"
    key += f"; after the arrow, by the adjudicator {judge.name}." if judge else "."
    notes = [key, "Ratings are opinions of models, and change no outcome."] if rows else []
    header = ["Attempt", *panel.dimensions]
    return Table(title, header, _grid(panel, rows, names), notes + panel.warnings)


def _human_ratings(title: str, panel: PanelRow, rows: Sequence[RatingRow]) -> Table:
    names = sorted({name for row in rows for name in row.scores})
    notes = [f"Scores from 0 to 2 by {', '.join(names)}, as imported from rating sheets."]
    notes += [] if panel.reviewers else panel.warnings
    return Table(title, ["Attempt", *panel.dimensions], _grid(panel, rows, names), notes)


def _conflicts(title: str, rows: Sequence[ConflictRow]) -> Table:
    def line(row: ConflictRow) -> list[str]:
        upheld = f"{_score(row.upheld)} of {row.concerns}" if row.concerns else "-"
        why = [", ".join(row.dimensions), ", ".join(row.triggers)]
        return [row.attempt, *why, "yes" if row.adjudicated else "no", upheld]

    header = ["Attempt", "Dimensions", "Why", "Adjudicated", "Concerns upheld"]
    return Table(title, header, list(map(line, rows)))


def _agreement(title: str, rows: Sequence[AgreementRow]) -> Table:
    lines = [
        [
            row.dimension,
            f"{pair.first}, {pair.second} ({row.raters}s)",
            f"{pair.both_rated} of {row.items}",
            str(pair.unknown),
            _percent(pair.raw),
            _figure(pair.kappa),
            _figure(row.alpha),
            " / ".join(_counts(counts) for counts in pair.table),
        ]
        for row in rows
        for pair in row.pairs
    ]
    header = ["Dimension", "Raters", "Both rated", "Unknown", "Same", "Kappa", "Alpha", "Table"]
    notes = [
        "Counts are of attempts. Kappa is linearly weighted; alpha is ordinal, over all raters. "
        "The table's rows are the first rater's 0, 1 and 2.",
        "Two raters can share a bias: agreement is not accuracy.",
    ]
    return Table(title, header, lines, notes)


def _blind(title: str, rows: Sequence[BlindRow]) -> Table:
    def line(row: BlindRow) -> list[str]:
        interval = " to ".join(map(_percent, row.interval)) if row.interval else "unknown"
        finding = {True: "the arm leaks", False: "no leak detected", None: "unknown"}[row.leak]
        hits = [f"{row.hits} of {row.guesses}", str(row.unusable), _percent(row.rate)]
        p = "unknown" if row.p is None else f"{row.p:.2g}"
        chance = _percent(row.chance)
        return [row.packet, row.reviewer, *hits, interval, chance, p, finding]

    header = ["Packets", "Guesser", "Hits", "Unusable", "Rate", "95% interval", "Chance", "p"]
    header.append("Finding")
    notes = ["A leak is p below 0.05 in an exact test. A wide interval cannot rule one out."]
    if any(row.leak is None for row in rows):
        notes.append("Unknown: too few guesses, or packets of one arm only, to show any leak.")
    return Table(title, header, list(map(line, rows)), notes)


def _calibration(title: str, rows: Sequence[CalibrationRow]) -> Table:
    def line(row: CalibrationRow) -> list[str]:
        about = [row.model or "human"] * (row.model != row.rater)
        about += ["adjudicator"] * (row.role == "adjudication")
        rater = row.rater + (f" ({', '.join(about)})" if about else "")
        counts = [_counts(row.passed), _counts(row.failed)]
        counts += [str(row.no_held_out), str(row.unknown)]
        length = f"{_figure(row.length_rho)} ({count(row.length_n, 'attempt')})"
        return [rater, *counts, _figure(row.auc), length]

    header = ["Rater", "Passed", "Failed", "No held-out", "Unknown", "AUC", "Rho with length"]
    notes = [
        f"Attempts scored 0, 1 and 2 on {rows[0].dimension}, by what their held-out checks "
        f"said; prompt version {rows[0].prompt_version}.",
        "AUC is the chance that a pass outscores a failure (0.5 is no better than a coin). "
        "Rho is Spearman's, with the answer's characters.",
    ]
    return Table(title, header, list(map(line, rows)), notes)


def _acceptance(rows: Sequence[AcceptanceRow]) -> Iterator[Table]:
    def line(row: AcceptanceRow) -> list[str]:
        words = {True: "yes", False: "no", None: "unknown"}
        votes = ", ".join(f"{rater}: {words[vote]}" for rater, vote in row.votes.items())
        return [row.attempt, votes, row.outcome]

    if rows:
        header = ["Attempt", "Accepted", "Outcome"]
        yield Table("Blind human acceptance", header, list(map(line, rows)))


def _score(value: int | None) -> str:
    return "unknown" if value is None else str(value)


def _counts(counts: Sequence[int]) -> str:
    return " ".join(map(str, counts))


def _percent(value: float | None) -> str:
    return "unknown" if value is None else f"{value:.0%}"


def _figure(value: float | None) -> str:
    return "undefined" if value is None else f"{value:.2f}"
