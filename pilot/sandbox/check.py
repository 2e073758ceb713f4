"""Judging a candidate by one check."""

from dataclasses import dataclass
from typing import Literal

from pilot.design.check import Check
from pilot.errors import BadInput
from pilot.files import File, Files, Overlay
from pilot.sandbox.archive import parents
from pilot.sandbox.job import Finished, Job, Sandbox
from pilot.sandbox.junit import MAX_JUNIT_BYTES, required_results

STOPS = {"timeout": "timed out", "memory": "out of memory"}


@dataclass(frozen=True, slots=True)
class CheckResult:
    passed: bool
    reason: str
    """passed, exit status, timed out, out of memory, no results, unreadable results,
    or test failed, test missing, test skipped."""
    kind: Literal["exit-status", "junit"]
    exit_code: int
    tests: dict[str, str]
    """Each required id to passed, failed, skipped or missing."""
    output: str
    seconds: float


def run_check(
    sandbox: Sandbox, check: Check, candidate: Files, overlay: Files, image: str | None
) -> CheckResult:
    """Run `check` on the candidate with `overlay` laid over it. SandboxFault means unknown."""
    job = Job(
        command=check.command,
        files=_lay_over(candidate, overlay, check.junit),
        env=check.env,
        image=image,
        timeout_s=check.timeout_s,
        collect=[check.junit] if check.junit else [],
        collect_bytes=MAX_JUNIT_BYTES,
    )
    done = sandbox.run(job)
    if check.junit:
        reason, tests = _by_tests(done, check.junit, check.required)
    else:
        reason, tests = "passed" if done.exit_code == 0 else "exit status", {}
    if done.stopped:
        reason = STOPS[done.stopped]
    return CheckResult(
        passed=reason == "passed",
        reason=reason,
        kind="junit" if check.junit else "exit-status",
        exit_code=done.exit_code,
        tests=tests,
        output=done.output,
        seconds=done.seconds,
    )


def _lay_over(candidate: Files, overlay: Files, results: str | None) -> Files:
    """Clear whatever could stand in for the check's files or its results, then add the files."""
    taken = {*overlay, results} if results else set(overlay)
    folders = {folder for path in taken for folder in parents(path)}
    cleared: dict[str, File | None] = {
        path: None
        for path in candidate
        if path in folders
        or not taken.isdisjoint(parents(path))
        or "__pycache__" in path.split("/")  # cached bytecode can outrank its source
    }
    tree = Overlay(Overlay(candidate, cleared), overlay)
    return Overlay(tree, {results: None}) if results else tree


def _by_tests(done: Finished, path: str, required: list[str]) -> tuple[str, dict[str, str]]:
    missing = dict.fromkeys(required, "missing")
    file = done.files.get(path)
    if file is None:
        return "unreadable results" if done.too_large else "no results", missing
    try:
        tests = required_results(file.data, required)
    except BadInput:
        return "unreadable results", missing
    for status in ("failed", "missing", "skipped"):
        if status in tests.values():
            return f"test {status}", tests
    return "passed", tests
