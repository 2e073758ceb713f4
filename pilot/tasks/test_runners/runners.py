"""Turn the command that a user types into a check, with per-test results where it has them."""

import json
import posixpath
import re
import shlex
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from pilot.errors import BadInput
from pilot.trees.files import File, Files

RESULTS = "pilot-results.xml"
REPORTER = "pilot-jest-junit.cjs"
PLACEHOLDER = "{tests}"
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.DOTALL)
_RUNNER = re.compile(
    r"(?:python[\d.]*(?: -[A-Za-z]+)* -m |npx |node )?(pytest|py\.test|jest|vitest)(?:\.m?js)? "
)


@dataclass(frozen=True)
class RunnerCommand:
    command: list[str]
    env: dict[str, str] = field(default_factory=dict)
    junit: str | None = None
    """None for a command that can be judged only by its exit status."""
    files: Files = field(default_factory=dict)
    """What the command needs beside the tests."""


def words_of(command: str) -> list[str]:
    try:
        if words := shlex.split(command):
            return words
    except ValueError as error:
        raise BadInput(f"the command {command!r} cannot be read: {error}") from None
    raise BadInput("the command is empty")


def plan_runner(command: str, tree: Files, tests: Sequence[str]) -> RunnerCommand:
    """`{tests}` in the command stands for the test files given."""
    if PLACEHOLDER in command and not tests:
        raise BadInput(f"it changes no test module for {PLACEHOLDER} to stand for")
    words = words_of(command.replace(PLACEHOLDER, shlex.join(tests)))
    if _needs_shell(command):
        return RunnerCommand(["sh", "-c", command.replace(PLACEHOLDER, shlex.join(tests))])
    env = {}
    while len(words) > 1 and (assignment := _ASSIGNMENT.fullmatch(words[0])):
        env[assignment[1]] = assignment[2]
        del words[0]
    words[0] = "python3" if words[0] == "python" else words[0]
    # Dependencies are at the root of the image, not in the tree.
    words = [re.sub(r"^(?:\./)?node_modules/", "/node_modules/", word) for word in words]
    script = _npm_script(words, tree)
    inner = [*script, *words] if script else words
    found = _RUNNER.match(" ".join([*map(posixpath.basename, inner), ""]))
    if not found:
        return RunnerCommand(words, env)
    words += ["--"] if script and "--" not in words else []
    if found[1] == "vitest":
        reporters = ["--reporter=default", "--reporter=junit", f"--outputFile.junit={RESULTS}"]
        return RunnerCommand([*words, *reporters], {"CI": "1"} | env, RESULTS)
    if found[1] == "jest":
        return _jest(words, env, inner)
    # The project is not installed, so its own code has to be on the path.
    in_src = any(path.startswith("src/") and path.endswith(".py") for path in tree)
    env = {"PYTHONPATH": "src:." if in_src else "."} | env
    # By default, one module that cannot load yet would stop all the others from running.
    options = ["--continue-on-collection-errors", "--rootdir=.", f"--junitxml={RESULTS}"]
    return RunnerCommand([*words, *options], env, RESULTS)


def _jest(words: list[str], env: dict[str, str], inner: list[str]) -> RunnerCommand:
    # Jest starts a worker for each of the host's cores, whatever the sandbox's limits are.
    chosen = any(word.startswith(("-w", "-i", "--maxWorkers", "--runInBand")) for word in inner)
    options = ["--ci", "--reporters=default", f"--reporters=./{REPORTER}"]
    reporter = File(Path(__file__).with_name("jest-junit.cjs").read_bytes())
    command = [*words, *([] if chosen else ["--runInBand"]), *options]
    return RunnerCommand(command, env, RESULTS, {REPORTER: reporter})


def _needs_shell(command: str) -> bool:
    bare = re.sub(r"""'[^']*'|"(?:\\.|[^"\\])*"|\\.""", "", command)
    return bool(re.search(r"[|&;<>$`*\n]", bare))


def _npm_script(words: list[str], tree: Files) -> list[str]:
    """The last command of the script that `npm test` or `npm run NAME` starts.

    That is the one which gets any further arguments.
    """
    name = re.match(r"npm (?:run (\S+)|(test)\b)", " ".join(words))
    with suppress(BadInput, ValueError, KeyError, TypeError, AttributeError):
        if name:
            script = json.loads(tree["package.json"].data)["scripts"][name[1] or name[2]]
            last = words_of(script.rpartition("&&")[2])
            return (
                []
                if _needs_shell(script.rpartition("&&")[2])
                else [w for w in last if not _ASSIGNMENT.match(w)]
            )
    return []
