"""A verifier, as a task file declares it."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from pilot.design.base import Command, Name, OneOrMany, Seconds, Section


class Check(Section):
    name: Name
    command: Command
    """Runs at the root of the candidate's tree."""
    files: str | None = None
    """A folder that is laid over the candidate's tree first."""
    visible: bool = False
    """Whether the agent may run it with `repo_test`. Otherwise it is held out."""
    junit: str | None = None
    """The JUnit XML file that the command writes."""
    required: Annotated[list[str], OneOrMany] = Field(default_factory=list)
    """Test ids that must each run and pass."""
    env: dict[str, str] = Field(default_factory=dict)
    timeout_s: Seconds | None = None
    """Replaces the sandbox's time limit."""

    @model_validator(mode="after")
    def _junit_with_required(self) -> Self:
        if bool(self.junit) != bool(self.required):
            raise ValueError("'junit' and 'required' go together: give both, or neither")
        return self
