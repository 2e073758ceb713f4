"""The same workload and arguments as floor.py, in Inspect AI, run by its own Python."""

import sys
from pathlib import Path

import inspect_ai
from inspect_ai.dataset import Sample
from inspect_ai.model import get_model
from inspect_ai.solver import generate, use_tools
from inspect_ai.tool import tool

url, episodes, jobs, files = sys.argv[1], int(sys.argv[2]), int(sys.argv[3]), Path(sys.argv[4])


@tool
def repo_read():
    async def execute(path: str):
        """Read a text file.

        Args:
            path: Relative to the repository's root.
        """
        return (files / path).read_text()

    return execute


samples = [Sample(f"Read the files, episode {number}.") for number in range(episodes)]
(log,) = inspect_ai.eval(
    inspect_ai.Task(dataset=samples, solver=[use_tools(repo_read()), generate()]),
    model=get_model("openai-api/local/mock", base_url=url, api_key="unused"),
    max_connections=jobs,
    max_samples=jobs,
    display="none",
    log_dir="inspect-logs",
)
sys.exit(log.status != "success")
