"""A session of Claude Code under pilot, and the same session in a bare `docker run`."""

import json
import subprocess
import time
from dataclasses import replace
from statistics import median

from measuring import PILOT, measure, scratch

from pilot.agents.external.agent import launch_of, launch_spec
from pilot.agents.external.program import PORT
from pilot.design.rehearsal import Rehearsal
from pilot.design.sandbox import SandboxSettings
from pilot.rehearsal.server import RehearsalGateway
from pilot.sandbox import HOME, TREE, temporary_sandbox
from pilot.study import open_study
from pilot.study.task_folders import load_task
from pilot.tasks.environments.agents import with_agents
from pilot.trees.files import File
from pilot.trees.folder import write_folder

TASK = {"prompt": "Correct the value.", "snapshot": "repo", "editable": ["value.txt"]}
FIX = b"--- a/value.txt\n+++ b/value.txt\n@@ -1 +1 @@\n-wrong\n+right\n"


def session_seconds(turns):
    """The medians under pilot and bare. They take turns, against one stand-in with no latency."""
    settings = SandboxSettings()
    with temporary_sandbox(settings) as sandbox:
        image = with_agents(settings.image, ["claude-code"], sandbox)
    with scratch() as root:
        spec = json.dumps(TASK | {"solution": "fix.patch"}).encode()
        files = {
            "task.yaml": File(spec),
            "fix.patch": File(FIX),
            "repo/value.txt": File(b"wrong\n"),
        }
        write_folder(files, root / "task")
        certain, bill = Rehearsal(solve_rate=1, overload_rate=0), root / "bill.jsonl"
        with RehearsalGateway(
            [load_task(root / "task")], certain, 0, bill=bill, port=PORT
        ) as standin:
            ours, bare, calls = [], [], 0
            for turn in range(turns):
                study = under_pilot(root, f"turn{turn}", image, standin.base_url)
                ours += [attempt.seconds for attempt in study.attempts]
                bare += [in_docker(root, study.design, image) for _ in study.attempts]
                calls += 2 * len(study.requests)
        assert len(bill.read_text().splitlines()) == calls, "the two did other work"
    return median(ours), median(bare)


def under_pilot(root, name, image, url):
    design = {"name": name, "tasks": ["task"], "model": "mock", "sandbox": {"image": image}}
    design["gateway"] = {"base_url": url, "dialect": "anthropic-messages"}
    design["arms"] = {arm: {"agent": "claude-code"} for arm in "ab"}
    (root / "design.yaml").write_text(json.dumps(design))
    measure(PILOT, "register", "design.yaml", cwd=root)
    measure(PILOT, "run", name, "--jobs", 1, cwd=root)
    study = open_study(name, root)
    assert all(attempt.edited for attempt in study.attempts), "pilot's session made no edit"
    return study


def in_docker(root, design, image):
    """With no relay, limits, git or ledger. The stand-in listens where the relay would."""
    spec = launch_spec(design, "a", TASK["prompt"], "Change only value.txt.")
    launch = launch_of(replace(spec, has_tools=False))
    write_folder({path: File(text.encode()) for path, text in launch.files.items()}, root / "home")
    options = ["--rm", "-i", "--network=host", "--user=65534", f"--workdir={TREE}"]
    options += [f"--tmpfs={folder}:exec,uid=65534" for folder in (HOME, TREE)]
    options += [
        f"--volume={root / 'home'}:/in/home:ro",
        f"--volume={root / 'task/repo'}:/in/tree:ro",
    ]
    options += [f"--env={name}={value}" for name, value in {**launch.env, "HOME": HOME}.items()]
    script = 'cp -r /in/home/. ~ && cp -r /in/tree/. . && "$@" && grep -q right value.txt'
    command = ["docker", "run", *options, image, "sh", "-c", script, "sh", *launch.command]
    started = time.perf_counter()
    done = subprocess.run(command, input=launch.stdin, text=True, capture_output=True)
    assert done.returncode == 0, done.stderr + done.stdout[-1000:]
    return time.perf_counter() - started
