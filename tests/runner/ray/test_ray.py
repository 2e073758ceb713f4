import json
import os
import subprocess
import sys
from collections import Counter
from secrets import token_hex

import pytest

from tests.support.lab import REPOSITORY, Lab

ALONE = ["bwrap", "--dev-bind", "/", "/", "--unshare-net", "--unshare-pid", "--proc", "/proc"]
ALONE += ["--tmpfs", "/dev/shm", "--die-with-parent"]


@pytest.mark.engine
@pytest.mark.slow
def test_a_run_survives_a_lost_worker_with_no_shared_disk(tmp_path):
    done = subprocess.run(
        [*ALONE, sys.executable, "-m", "tests.runner.ray.scenario", tmp_path],
        cwd=REPOSITORY,
        env=os.environ | {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": token_hex()},
        capture_output=True,
        text=True,
        timeout=900,
    )
    assert done.returncode == 0, done.stderr
    seen = json.loads(done.stdout)
    assert seen["code"] == 0, seen["said"]
    assert "was lost" in seen["said"]
    assert all(seen["durable"])
    assert not seen["key_logged"]
    lab = Lab(tmp_path / "project")
    study = lab.study()
    ends = Counter((attempt.outcome, attempt.stop) for attempt in study.history)
    assert ends == {("passed", "answered"): 7, ("unknown", "interrupted"): 1}
    assert len(study.requests) == seen["sent"] == 7 * 3 + 2
    assert [request.usage.total for request in study.requests if request.failed] == [None]
    lab.pilot("verify", "study")
    capped = Lab(tmp_path / "capped").study()
    assert [(it.outcome, it.stop) for it in capped.history] == [("unknown", "budget-fault")]
    assert (capped.stopped, len(capped.requests)) == ("budget", 3)
    said, sent = seen["broken"]
    assert "arms.broken: 'setup' failed (exit status 3: no database). No model was called" in said
    assert sent == 0


def test_a_bad_address_is_named_before_any_request(lab, scripted):
    lab.task()
    lab.register(scripted)
    assert "neither HOST:PORT" in lab.pilot("run", "study", "--ray", "head", code=2).err
    assert scripted.requests == []
