"""Where checks and external agents run, and within what limits."""

from typing import Annotated, Literal

from pilot.design.base import AnyCase, Count, Seconds, Section


class SandboxSettings(Section):
    backend: Annotated[Literal["docker", "bubblewrap"], AnyCase] = "docker"
    image: str = "pilot-python"
    """A Docker image. Registration pins its id. Bubblewrap does not use it."""
    memory_mb: Count = 1024
    processes: Count = 256
    timeout_s: Seconds = 120
    output_bytes: Count = 65536
    """How much of a command's output is kept."""
