"""The manual's links, and pilot installed outside the checkout."""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import jsonschema
import pytest
import yaml

from tests.support.lab import REPOSITORY

PAGES = [REPOSITORY / "README.md", *sorted(REPOSITORY.glob("docs/**/*.md"))]
NOBODY = 65534


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_in_the_manual_leads_somewhere(page):
    others = "".join(other.read_text() for other in PAGES if other != page)
    assert page == PAGES[0] or re.search(rf"[(/]{page.name}[)#]", others), "no page links to it"
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]


@pytest.mark.parametrize(
    ("name", "examples"),
    [
        ("design", ["pilot/cli/starter/*.yaml", "examples/*/[0-9]*.yaml"]),
        ("task", ["tasks/*/task.yaml"]),
    ],
)
def test_the_editor_schemas_accept_the_examples(name, examples):
    schema = json.loads((REPOSITORY / f"docs/schemas/{name}.json").read_text())
    for path in (path for pattern in examples for path in REPOSITORY.glob(pattern)):
        jsonschema.validate(yaml.safe_load(path.read_text().replace("$backend", "docker")), schema)


@pytest.fixture(scope="module")
def outside():
    """A folder that any user can enter, with a git repository of the checkout's files."""
    with tempfile.TemporaryDirectory(prefix="pilot-stranger-") as name:
        folder = Path(name)
        folder.chmod(0o755)
        listed = run("git", "ls-files", "-zco", "--exclude-standard", cwd=REPOSITORY)
        for path in filter(os.path.lexists, (REPOSITORY / p for p in listed.split("\0") if p)):
            copy = folder / "source" / path.relative_to(REPOSITORY)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, copy, follow_symlinks=False)
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        for words in (["init", "-q"], ["add", "."], [*identity, "commit", "-qm", "All"]):
            run("git", *words, cwd=folder / "source")
        yield folder


def install(folder, requirement):
    """With the system's Python where this one, under root's home, is closed to other users."""
    python = "/usr/bin/python3" if sys.base_prefix.startswith("/root") else sys.executable
    run(python, "-m", "venv", "--without-pip", folder)
    run(
        sys.executable,
        "-m",
        "pip",
        "--python",
        folder / "bin/python",
        "install",
        "-q",
        "--no-compile",
        requirement,
    )
    return folder / "bin/pilot"


def check_demo(printed, sandbox):
    demo = json.loads(printed)
    assert demo["sandbox"] == sandbox
    steps = demo["steps"]
    assert {a["outcome"] for a in steps["report"]["attempts"]} == {"passed", "failed", "unverified"}
    assert list(steps) == ["register", "run", "review", "reconcile", "audit", "report", "verify"]
    assert steps["verify"]["ok"]


def test_the_demo_runs_from_a_wheel_as_an_ordinary_user_with_no_engine(outside):
    run(sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", outside / "source", cwd=outside)
    pilot = install(outside / "from-wheel", next(outside.glob("pilot-*.whl")))
    home = outside / "home"
    home.mkdir()
    home.chmod(0o777)
    env = {"PATH": "/usr/bin:/bin", "HOME": str(home), "DOCKER_HOST": f"unix://{home}/none"}
    user = {"user": NOBODY, "group": NOBODY, "extra_groups": []} if os.geteuid() == 0 else {}
    check_demo(run(pilot, "demo", "--json", cwd=home, env=env, **user), "bubblewrap")


@pytest.mark.engine
def test_the_demo_runs_from_a_git_url_in_docker(outside):
    pilot = install(outside / "from-git", f"git+{(outside / 'source').as_uri()}")
    check_demo(run(pilot, "demo", "--json", cwd=outside), "docker")
    assert (outside / "pilot-demo/report.html").exists()
