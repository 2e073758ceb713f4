"""The attempts that can be judged after the run, and how a summary names one."""

from typing import TypedDict

from pilot.study.rows import Attempt
from pilot.study.study import Study


class AttemptName(TypedDict):
    attempt: str
    task: str
    arm: str
    repeat: int
    stream: str


def candidates(study: Study) -> dict[str, Attempt]:
    """By stream, every ended attempt that left a candidate, the originals of reruns too."""
    return {
        attempt.stream: attempt
        for attempt in study.history
        if attempt.stream and attempt.edited is not None and attempt.stop.ended
    }


def named(attempt: Attempt) -> AttemptName:
    """The fields by which a summary's row names an attempt that has begun."""
    assert attempt.stream
    return AttemptName(
        attempt=attempt.label,
        task=attempt.task,
        arm=attempt.arm,
        repeat=attempt.repeat,
        stream=attempt.stream,
    )
