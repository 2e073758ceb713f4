"""Limits that come from the tasks: edits that did not count, edited tests, and who wrote them."""

from collections import Counter
from collections.abc import Iterator

from pilot.analysis.evidence import AttemptRow, Stage
from pilot.analysis.wording import listed
from pilot.display import count


def task_limits(stage: Stage) -> Iterator[tuple[str, str]]:
    """Each limit's kind and text."""
    if dropped := [row for row in stage.due if row.out_of_scope]:
        failed = [row for row in dropped if row.outcome == "failed"]
        tasks = listed(sorted({row.task for row in failed}))
        doubt = f" {len(failed):,} of them failed, perhaps for that: see {tasks}." if failed else ""
        yield (
            "dropped-edits",
            f"Changes to files that are not editable were dropped from {_by_arm(dropped)}.{doubt}",
        )
    if edited := [row for row in stage.due if row.tests_edited and row.outcome == "passed"]:
        yield (
            "tests-edited",
            f"Tests, their helpers or their data were changed in {_by_arm(edited)} that passed, as "
            "the task allowed. Such a pass may have made its own checks easier.",
        )
    if drafted := sum(task.model_written for task in stage.plan.tasks):
        yield (
            "model-written-prompts",
            f"A model wrote the prompt of {drafted:,} of {count(len(stage.plan.tasks), 'task')}, "
            "with the held-out tests in view.",
        )


def _by_arm(rows: list[AttemptRow]) -> str:
    arms = sorted(Counter(row.arm for row in rows).items())
    return f"{count(len(rows), 'attempt')} ({listed(f'{arm} {number:,}' for arm, number in arms)})"
