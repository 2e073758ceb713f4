"""A researcher's project folder, driven through the command line."""

import contextlib
import io
import json
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import yaml

from pilot.cli.main import invoke
from pilot.study import open_study

REPOSITORY = Path(__file__).parents[2]
FACT = "The answer file must say right."
FIX = "--- a/value.txt\n+++ b/value.txt\n@@ -1 +1 @@\n-wrong\n+right\n"
CHECK = {"name": "value", "command": ["grep", "-qx", "right", "value.txt"]}
MCP_MEMORY = {"command": ["mcp-server-memory"], "env": {"MEMORY_FILE_PATH": "{store}/m.jsonl"}}


@dataclass
class Done:
    code: int
    out: str
    err: str


class Lab:
    def __init__(self, root):
        self.root = root

    def write(self, path, content):
        target = self.root / path
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(content if isinstance(content, bytes) else content.encode())
        return target

    def task(self, name="one", **keys):
        """A task whose one-line fix a quick check verifies. `keys` replace those of task.yaml."""
        folder = f"tasks/{name}"
        self.write(f"{folder}/repo/value.txt", "wrong\n")
        self.write(f"{folder}/history/note.md", f"{FACT}\n")
        self.write(f"{folder}/fix.patch", FIX)
        spec = {
            "prompt": f"Correct the value for {name}.",
            "snapshot": "repo",
            "editable": ["value.txt"],
            "archive": "history",
            "solution": "fix.patch",
            "fact": FACT,
            "checks": [CHECK],
        }
        self.write(f"{folder}/task.yaml", yaml.safe_dump(spec | keys))
        return self.root / folder

    def example(self, name):
        return shutil.copytree(REPOSITORY / "tasks" / name, self.root / "tasks" / name)

    def design(self, gateway=None, **keys):
        """A two-arm design on every task: a rehearsal, unless a ScriptedGateway is given."""
        design = {
            "name": "study",
            "seed": 7,
            "tasks": ["tasks/*"],
            "model": "solver",
            "sandbox": {"backend": "bubblewrap"},
            "arms": {"control": {}, "memory": {"memory": "builtin"}},
        }
        if gateway:
            retry = {"attempts": 3, "max_wait_s": 0.01}
            design["gateway"] = {"base_url": gateway.base_url, "retry": retry}
        else:
            design["rehearsal"] = {"solve_rate": 1, "overload_rate": 0}
        return self.write("design.yaml", yaml.safe_dump(design | keys, sort_keys=False))

    def pilot(self, *arguments, code=0):
        """Run a command in this process, which saves the imports. `code=None` accepts any."""
        out, err = io.StringIO(), io.StringIO()
        with (
            contextlib.chdir(self.root),
            contextlib.redirect_stdout(out),
            contextlib.redirect_stderr(err),
        ):
            done = Done(invoke([str(word) for word in arguments]), "", "")
        done.out, done.err = out.getvalue(), err.getvalue()
        assert code in (None, done.code), f"exit {done.code}\n{done.out}\n{done.err}"
        return done

    def json(self, *arguments, code=0):
        return json.loads(self.pilot(*arguments, "--json", code=code).out)

    def spawn(self, *arguments, **options):
        """Start a command as a process of its own, to signal or kill it."""
        command = [sys.executable, "-m", "pilot", *map(str, arguments)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen(command, cwd=self.root, **pipes | options)

    def register(self, gateway=None, **keys):
        """Write the design and register it. Returns its id."""
        return self.json("register", self.design(gateway, **keys).name)["registration"]

    def run(self, gateway=None, jobs=1, **keys):
        """Register and run. Returns the Study."""
        registration = self.register(gateway, **keys)
        self.pilot("run", registration, "--jobs", jobs)
        return self.study(registration)

    def study(self, wanted="study"):
        return open_study(wanted, self.root)
