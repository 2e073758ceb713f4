"""A commit as a task: its parent is the snapshot, its tests are held out, the rest is the fix."""

import posixpath
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path

from pilot.addons.memory.scrub import scrub
from pilot.errors import BadInput
from pilot.sandbox import Sandbox
from pilot.study.task_folders import TASK_FILE
from pilot.tasks.drafts import TaskDraft, as_name, below, is_free
from pilot.tasks.importers import importing
from pilot.tasks.importers.importing import ImportOptions, ImportSource, RunnerResult
from pilot.tasks.solutions import difference, some
from pilot.tasks.test_runners.ids import shortened
from pilot.tasks.test_runners.runners import plan_runner, words_of
from pilot.trees.files import Changes, File, matches
from pilot.trees.git import git, read_commit
from pilot.trees.patch import make_patch

TEST_MODULE = re.compile(r"(?:^|/)(?:test_[^/]*\.py|tests?\.\w+|[^/]*[._](?:test|spec)\.\w+)$")
TEST_FOLDER = re.compile(r"(?:^|/)(?:tests?|testing|testdata|spec|__(?:tests|mocks|snapshots)__)/")
_CODE = (".py", ".js", ".cjs", ".mjs", ".jsx", ".ts", ".tsx")
_TRAILER = re.compile(r"^(?:[\w-]+-by|Change-Id): .*\n?", re.IGNORECASE | re.MULTILINE)


def git_text(repository: Path, *arguments: str) -> str:
    options = ("-c", "log.showSignature=false", "-c", "i18n.logOutputEncoding=UTF-8")
    return git(repository, *options, *arguments).decode(errors="replace").strip()


def local_copy(repository: str, clone_to: Path) -> Path:
    """The top of a repository on this machine. A URL is cloned, unless it was before."""
    if Path(repository).is_dir():
        up = git_text(Path(repository), "rev-parse", "--show-cdup")
        return Path(repository, up)
    if ":" not in repository:
        raise BadInput(f"{repository}: no such folder")
    if not clone_to.exists():
        clone_to.parent.mkdir(parents=True, exist_ok=True)
        command = ("clone", "--quiet", "--bare", "--", repository, clone_to.name)
        git(clone_to.parent, *command, about=repository)
    return clone_to


def commit_sources(
    origin: str, revisions: list[str], out: Path, options: ImportOptions, scratch: Path
) -> list[ImportSource]:
    if options.check is None:
        raise BadInput("--check: say which command runs the tests, such as 'python3 -m pytest'")
    words_of(options.check)
    repository = local_copy(origin, scratch / "clone")
    url = None if Path(origin).is_dir() else origin
    name = re.sub(r"/?\.git$", "", (url or str(repository.resolve())).rstrip("/"))
    group = as_name(posixpath.basename(name))
    commits = [commit for revision in revisions for commit in _commits(repository, revision)]
    alone = len(revisions) == 1 and ".." not in revisions[0] and is_free(out)
    if (out / TASK_FILE).exists():
        raise BadInput(f"{out}: is a task already")
    sources = []
    for commit in dict.fromkeys(commits):
        folder = out if alone else out / f"{group}-{commit[:10]}"
        location = url or importing.git_source(repository, folder)
        subject = git_text(repository, "log", "-1", "--format=%<(50,trunc)%s", commit, "--")
        draft = partial(_draft, repository, commit, location, group, options)
        sources.append(ImportSource(f"{commit[:10]} {scrub(subject)}", folder, draft))
    return sources


def _commits(repository: Path, revision: str) -> list[str]:
    """One commit, or those of a range `A..B` with the oldest first."""
    choice = ["--reverse", "--no-merges"] if ".." in revision else ["--no-walk"]
    try:
        found = git_text(repository, "rev-list", *choice, "--end-of-options", revision, "--")
    except BadInput:
        found = ""
    if not found:
        raise BadInput(f"{repository}: '{revision}' names no commit")
    return found.split()


def _draft(
    repository: Path,
    commit: str,
    location: str,
    group: str,
    options: ImportOptions,
    sandbox: Sandbox,
) -> TaskDraft:
    parents = git_text(repository, "log", "-1", "--format=%P", commit, "--").split()
    if not parents:
        raise BadInput("it has no parent to be the snapshot")
    message = git_text(repository, "log", "-1", "--format=%B", commit, "--")
    if not (prompt := scrub(_TRAILER.sub("", message)).strip()):
        raise BadInput("it has no message to be the prompt")
    snapshot = read_commit(repository, parents[0])
    changes, is_test = difference(snapshot, read_commit(repository, commit)), _test_rule(options)
    tests, rest = _split(changes, is_test)
    solution, notes = importing.fit_solution(snapshot, rest, options)
    editable = importing.editable_for(snapshot, solution, options.editable)
    runner = plan_runner(options.check or "", snapshot, runnable(tests))
    # A glob can open tests that the commit left alone, and then editing one could pass the check.
    exposed = (p for p in snapshot if p not in changes and is_test(p) and matches(p, editable))
    overlay = {path: snapshot[path] for path in exposed}
    overlay |= {**importing.frozen_config(snapshot, editable, solution), **tests, **runner.files}
    image = importing.image_for(snapshot, options.image, sandbox, options)
    before, after = importing.try_runner(sandbox, image, runner, snapshot, overlay, solution)
    if runner.junit:
        required = _required(before, after, notes)
    elif before.succeeded:
        raise BadInput("the check passes without the solution")
    else:
        required = []
        notes.append("judged by exit status: the command is not plain pytest, Jest or Vitest")
    spec = {
        "prompt": prompt,
        "snapshot": {"git": location, "commit": parents[0]},
        "editable": editable,
        "group": group,
        "order": int(git_text(repository, "rev-list", "--count", commit, "--")),
        "image": image,
        "solution": "fix.patch",
        "checks": [importing.check_for(runner, required, options)],
    }
    files = {"fix.patch": File(make_patch(snapshot, solution)), **below("checks", overlay)}
    return TaskDraft(importing.given(spec), files, notes)


def _test_rule(options: ImportOptions) -> Callable[[str], bool]:
    named = {posixpath.normpath(word.split("::")[0]) for word in words_of(options.check or "")}

    def is_test(path: str) -> bool:
        if options.tests:
            return matches(path, options.tests)
        return path in named or bool(TEST_MODULE.search(path) or TEST_FOLDER.search(path))

    return is_test


def _split(changes: Changes, is_test: Callable[[str], bool]) -> tuple[dict[str, File], Changes]:
    """The tests, with their configuration, and everything else."""
    if not any(file and is_test(path) for path, file in changes.items()):
        raise BadInput("it adds or changes no test")
    held = {path for path in changes if is_test(path) or importing.configures_tests(path)}
    tests = {path: file for path, file in changes.items() if file and path in held}
    return tests, {path: file for path, file in changes.items() if path not in held}


def runnable(tests: dict[str, File]) -> list[str]:
    """The test modules, without their data and helpers, where names tell them apart."""
    code = [path for path in tests if path.endswith(_CODE) and not importing.configures_tests(path)]
    return [path for path in code if TEST_MODULE.search(path)] or code


def _required(before: RunnerResult, after: RunnerResult, notes: list[str]) -> list[str]:
    passing = after.having("passed")
    fixed = [test for test in passing if before.tests.get(test) != "passed"]
    failing = after.having("failed")
    if not fixed:
        still = f"; these fail even with it: {some(failing)}" if failing else ""
        raise BadInput(f"no test fails without the solution and passes with it{still}")
    notes.append(
        f"tests that start to pass: {len(fixed)}; that keep passing: {len(passing) - len(fixed)}"
    )
    if failing:
        notes.append(f"not required, since they fail with the solution: {some(failing)}")
    if flaky := after.having("flaky"):
        notes.append(f"not required, since they are flaky: {some(flaky)}")
    return shortened(dict.fromkeys(fixed + passing), after.tests)
