import os
import random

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


def pytest_terminal_summary(terminalreporter):
    if "PILOT_CAMPAIGN" in os.environ:
        terminalreporter.section(f"fault campaign, seed {SEED}")
        for name, number in sorted(FIGURES.items()):
            terminalreporter.line(f"{number:7,}  {name}")
