"""What the studies through a real server share: starting it, and running pilot against it."""

import json
import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import httpx
from measuring import PILOT, measure

from pilot.study import open_study

START_LIMIT_S = 600


@contextmanager
def serving(command, health, log, env=None):
    """Start a server that takes --host and --port, and give its address once it is well."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    command = [*map(str, command), "--host", "127.0.0.1", "--port", str(port)]
    options = {"stderr": subprocess.STDOUT, "env": os.environ | (env or {})}
    with log.open("w") as output, subprocess.Popen(command, stdout=output, **options) as server:
        try:
            deadline = time.monotonic() + START_LIMIT_S
            while server.poll() is None and time.monotonic() < deadline:
                with suppress(httpx.HTTPError):
                    httpx.get(url + health, trust_env=False).raise_for_status()
                    break
                time.sleep(1)
            else:
                sys.exit(f"{command[0]} did not start:\n{log.read_text()}")
            yield url
        finally:
            server.kill()


def run_study(root, design):
    """Register, run and verify. Any failure ends the script."""
    name = design["name"]
    (root / "design.yaml").write_text(json.dumps(design))
    for command in (("register", "design.yaml"), ("run", name), ("verify", name)):
        measure(PILOT, *command, cwd=root)
    return open_study(name, root)


def doctor(root):
    """Whether `pilot doctor` passes the latest design, and what it says of the gateway."""
    done = subprocess.run([PILOT, "doctor", "--json"], cwd=root, capture_output=True, check=False)
    [found] = [it for it in json.loads(done.stdout)["findings"] if it["part"].startswith("gateway")]
    return found["ok"], found["detail"]
