import os
import random
from collections import Counter

import pytest

from tests.faults.campaign import FIGURES, SEED, witness
from tests.faults.forks import Forks


@pytest.fixture(scope="session")
def forks(tmp_path_factory):
    forks = Forks(tmp_path_factory.mktemp("forks"))
    with forks.server:
        yield forks


@pytest.fixture
def gateway():
    with witness() as server:
        yield server


@pytest.fixture
def draw(request):
    return random.Random(f"{SEED}/{request.node.name}")


@pytest.fixture(autouse=True)
def _figures_in_the_report(record_property):
    """Workers share no memory with the process that prints the counts."""
    yield
    record_property("figures", dict(FIGURES))
    FIGURES.clear()


def pytest_terminal_summary(terminalreporter):
    if "PILOT_CAMPAIGN" in os.environ:
        figures = Counter()
        for report in terminalreporter.stats.get("", []):
            if report.when == "teardown":
                figures.update(dict(report.user_properties).get("figures", {}))
        terminalreporter.section(f"fault campaign, seed {SEED}")
        for name, number in sorted(figures.items()):
            terminalreporter.line(f"{number:7,}  {name}")
