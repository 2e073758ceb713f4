"""Limits that come from the summaries of reviews, bills and memory."""

from collections.abc import Mapping
from typing import Any

from pilot.analysis.limits import Limit, Limits
from pilot.analysis.wording import listed
from pilot.audit import AuditSummary
from pilot.billing import CostSummary
from pilot.display import count
from pilot.posthoc import PosthocSummary
from pilot.review import ReviewSummary, measure_quality

Summary = Mapping[str, Any]


def review_limits(review: ReviewSummary) -> Limits:
    if conflicts := review.conflicts:
        adjudicated = sum(row.adjudicated for row in conflicts)
        yield Limit(
            "reviewer-conflicts",
            f"Reviewers conflicted on {count(len(conflicts), 'packet')}, of which "
            f"{adjudicated:,} had an adjudication.",
        )
    for panel in review.panels:
        if panel.reviewers and not panel.post_hoc and panel.rated < panel.candidates:
            rated = f"{panel.rated:,} of {count(panel.candidates, 'candidate')}"
            yield Limit("review-unfinished", f"The registered review has rated {rated}.")
    panels = [panel for panel in review.panels if panel.rated]
    if same := sorted({name for panel in panels for name in panel.solver_models}):
        yield Limit("reviewer-is-solver", f"The solver's model also reviewed, as {listed(same)}.")
    if any(row.leak for row in measure_quality(review).blind):
        yield Limit("blind-leak", "The review was not blind: a packet's content gave its arm away.")
    if any(panel.post_hoc for panel in review.panels):
        yield Limit("post-hoc-review", "A review chosen after registration is exploratory.")


def posthoc_limits(posthoc: PosthocSummary) -> Limits:
    passes = [
        row
        for matrix in posthoc.post_hoc_checks
        for row in matrix.candidates
        if row.by == "agent" and row.frozen == "passed"
    ]
    if failing := sum("failed" in row.results.values() for row in passes):
        yield Limit(
            "post-hoc-checks",
            f"Post-hoc checks failed {failing:,} of {count(len(passes), 'candidate')} that passed "
            "the frozen ones. They are exploratory, and change no outcome.",
        )


def billing_limits(billing: CostSummary) -> Limits:
    if kinds := billing.discrepancy_counts:
        found = listed(f"{kind} {number:,}" for kind, number in sorted(kinds.items()))
        yield Limit("billing-discrepancies", f"The bill and the ledger differ: {found}.")


def memory_limits(memory: AuditSummary) -> Limits:
    for arm, rungs in sorted(memory.arms.items()):
        others = rungs.other_entries
        if rungs.attempts and rungs.read is None:
            yield Limit("memory-unknown", f"Whether {arm} read its memory is unknown.")
        elif rungs.read == 0 and not (others and others.read):
            shown = rungs.reads and rungs.reads.only_listed
            rest = (
                f"though searches listed {shown}, and a listing can show an entry whole"
                if shown
                else "so this is no test of what reading one does"
            )
            unread = f"No memory entry was opened or paged in under {arm}, {rest}."
            yield Limit("memory-unread", unread)
        if faults := rungs.memory_faults:
            yield Limit(
                "memory-faults",
                f"The memory of {arm} failed in {count(faults, 'attempt')}: a fault of the "
                "harness, and no choice of the agent's.",
            )
