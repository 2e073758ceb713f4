import contextlib
import shutil

import pytest

from tests.publish.support import ARMS, ONLY_WITH_MEMORY, PANEL
from tests.support.lab import Lab


@pytest.fixture(scope="session")
def finished_once(tmp_path_factory):
    lab = Lab(tmp_path_factory.mktemp("finished"))
    lab.task("one")
    lab.task("two")
    with contextlib.chdir(lab.root):
        lab.run(arms=ARMS, rehearsal=ONLY_WITH_MEMORY, review=PANEL)
    lab.pilot("review", "study")
    lab.pilot("reconcile", "study", *lab.root.glob("statements/*"))
    lab.pilot("publish", "study", "--out", "public")
    return lab.root


@pytest.fixture
def done(lab, finished_once):
    """A project whose study has run, and been reviewed, reconciled and published in `public`."""
    shutil.copytree(finished_once, lab.root, dirs_exist_ok=True)
    return lab


@pytest.fixture
def stranger(tmp_path, finished_once):
    """Someone who has that bundle, and nothing else."""
    shutil.copytree(finished_once / "public", tmp_path / "elsewhere/public")
    return Lab(tmp_path / "elsewhere")
