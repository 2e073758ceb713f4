"""Harbor task folders as tasks.

Harbor's scripts use absolute paths. The task gets an image in which those paths are links to
the places that a sandbox can write, so the scripts run unchanged.
"""

import posixpath
import re
import shlex
import tomllib
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field, ValidationError

from pilot.design.base import Seconds
from pilot.design.check import Check
from pilot.errors import BadInput
from pilot.sandbox import HOME, TREE, Job, Sandbox, engine, run_check
from pilot.sandbox.archive import TooLarge, parents, unpack
from pilot.sandbox.reward import VerifierFault
from pilot.tasks.drafts import TaskDraft, as_name, below
from pilot.tasks.environments import images
from pilot.tasks.environments.programs import last_lines
from pilot.tasks.importers import importing
from pilot.tasks.importers.importing import ImportOptions, ImportSource
from pilot.tasks.records import read_text
from pilot.tasks.solutions import difference, some
from pilot.trees import rules
from pilot.trees.files import Changes, File, Files, Overlay
from pilot.trees.folder import read_folder
from pilot.trees.patch import make_patch

CONFIG = "task.toml"
SCRATCH = "/tmp/harbor"
CARRIED = ".harbor"
"""Where tests or a solution enter the tree. They are moved out before they run."""
_FROM_HOST = re.compile(r"\$\{(\w+)(?::-([^}]*))?\}")
_CANARY = re.compile(r"\A(?:\s*(?:#|<!--)[^\n]*canary[^\n]*\n)+", re.IGNORECASE)


class _Phase(BaseModel, defer_build=True):
    env: dict[str, str] = Field(default_factory=dict)
    network_mode: Literal["public", "no-network", "allowlist"] | None = None
    allowed_hosts: Any = None


class _Verifier(_Phase):
    timeout_sec: Seconds = 600
    environment_mode: str | None = None
    environment: Any = None
    collect: Any = None


class _Environment(_Phase):
    docker_image: str | None = None
    os: str = "linux"
    workdir: str | None = None
    gpus: int = 0
    tpu: Any = None
    mcp_servers: Any = None
    healthcheck: Any = None
    skills_dir: Any = None


class _Config(BaseModel, defer_build=True):
    """The keys of task.toml that matter here. Like Harbor, this ignores the others."""

    steps: Any = None
    agent: _Phase = Field(default_factory=_Phase)
    solution: _Phase = Field(default_factory=_Phase)
    verifier: _Verifier = Field(default_factory=_Verifier)
    environment: _Environment = Field(default_factory=_Environment)


def harbor_sources(folders: list[Path], out: Path, options: ImportOptions) -> list[ImportSource]:
    names = [folder.resolve().name for folder in folders]
    return [
        ImportSource(name, out / as_name(name), partial(_draft, folder, options))
        for name, folder in zip(names, folders, strict=True)
    ]


def _draft(folder: Path, options: ImportOptions, sandbox: Sandbox) -> TaskDraft:
    config = _config(folder / CONFIG)
    if needs := list(_unsupported(folder, config)):
        raise BadInput(f"it needs what pilot cannot give: {some(needs, 10)}")
    for needed in ("instruction.md", "tests/test.sh", "solution/solve.sh"):
        if not (folder / needed).is_file():
            raise BadInput(f"it has no {needed}")
    if not (prompt := _CANARY.sub("", read_text(folder / "instruction.md")).strip()):
        raise BadInput("its instruction.md is empty")
    test_env = _expanded(config.environment.env | config.verifier.env)
    solve_env = _expanded(config.environment.env | config.solution.env)
    if sandbox.settings.backend != "docker":
        raise BadInput("its files are in an image, so importing it needs Docker")
    base = options.image or config.environment.docker_image or _build(folder / "environment")
    workdir = _workdir(base, config)
    snapshot, image = _files_in(base, workdir), _with_links(base, workdir)
    changes = _solve(folder, workdir, snapshot, solve_env, image, sandbox, config)
    solution, notes = importing.fit_solution(snapshot, changes, options)
    check = {
        "name": "verifier",
        "files": "checks",
        "command": _command("tests", "test.sh", workdir),
        "env": test_env,
        "timeout_s": config.verifier.timeout_sec,
        "reward": {"files": [f"{SCRATCH}/logs/verifier/reward.{end}" for end in ("json", "txt")]},
    }
    tests = below(CARRIED, read_folder(folder / "tests"))
    _try(Check.model_validate(check), snapshot, tests, solution, image, sandbox)
    spec = {
        "prompt": prompt,
        "snapshot": "repo",
        "editable": importing.editable_for(snapshot, solution, options.editable or ["**"]),
        "image": image,
        "solution": "fix.patch",
        "checks": [importing.given(check)],
    }
    files = {"fix.patch": File(make_patch(snapshot, solution)), **below("checks", tests)}
    notes.append(f"the snapshot is the image's {workdir}; the check passes at a reward of 1")
    return TaskDraft(spec, files | below("repo", snapshot), notes)


def _config(path: Path) -> _Config:
    try:
        return _Config.model_validate(tomllib.loads(read_text(path)))
    except ValidationError as error:
        first = error.errors()[0]
        raise BadInput(f"{path}: {'.'.join(map(str, first['loc']))}: {first['msg']}") from None
    except (ValueError, RecursionError) as error:
        raise BadInput(f"{path}: not valid TOML: {error}") from None


def _unsupported(folder: Path, config: _Config) -> Iterator[str]:
    place, verifier = config.environment, config.verifier
    phases = (place, verifier, config.agent)
    needs = {
        "steps": config.steps or (folder / "steps").is_dir(),
        "compose services": any(folder.glob("environment/*compose.y*ml")),
        "a GPU or TPU": place.gpus or place.tpu,
        f"the system {place.os}": place.os.lower() != "linux",
        "MCP servers": place.mcp_servers,
        "a service's health check": place.healthcheck,
        "skills": place.skills_dir,
        "a network allow-list": any(
            p.network_mode == "allowlist" or p.allowed_hosts for p in phases
        ),
        "a separate verifier image": verifier.environment_mode == "separate"
        or verifier.environment,
        "collect hooks": verifier.collect,
        "a preloaded trajectory": (folder / "trajectory.json").exists(),
    }
    return (name for name, needed in needs.items() if needed)


def _expanded(env: dict[str, str]) -> dict[str, str]:
    """Harbor fills ${NAME} from the host, where a task could find the gateway's key."""

    def default(found: re.Match[str]) -> str:
        if found[2] is None:
            raise BadInput(
                f"it reads {found[1]} from the host, as a verifier that calls a model does"
            )
        return found[2]

    return {name: _FROM_HOST.sub(default, value) for name, value in env.items()}


def _build(context: Path) -> str:
    if not (context / "Dockerfile").is_file():
        raise BadInput("it has neither environment/Dockerfile nor a docker_image")
    files = read_folder(context)
    tag = images.tag_for("harbor-base", *(b"%s\0%s" % (p.encode(), files[p].data) for p in files))
    images.build(tag, path=str(context))
    return tag


def _workdir(image: str, config: _Config) -> str:
    if (settings := images.settings_of(image)) is None:
        raise engine.no_image(image)
    workdir = posixpath.normpath(config.environment.workdir or settings.get("WorkingDir") or "/")
    taken = ("/tmp/", "/sandbox/", f"{HOME}/", "/tests/", "/logs/", "/solution/")
    if not re.fullmatch(r"(/[\w.+ -]+)+", workdir) or f"{workdir}/".startswith(taken):
        raise BadInput(f"its working directory, {workdir}, cannot be a snapshot")
    return workdir


def _files_in(image: str, workdir: str) -> Files:
    with closing(engine.connect()) as client, engine.faults(f"read {workdir} from {image}"):
        box = client.api.create_container(
            image, ["true"], working_dir=workdir, network_disabled=True
        )
        try:
            files = _tidy(unpack(client.api.get_archive(box, workdir)[0], rules.MAX_BYTES))
        except TooLarge:
            raise BadInput(f"its {workdir} is too large for a snapshot") from None
        finally:
            client.api.remove_container(box, v=True)
    if "" in files:
        raise BadInput(f"its working directory, {workdir}, is not a folder")
    links = [path for path, file in files.items() if file.link]
    # A snapshot cannot be empty.
    return rules.without_stray_links(image, files, links) or {".keep": File(b"")}


def _tidy(files: Files) -> Files:
    return {path: file for path, file in files.items() if not rules.left_out(path)}


def _with_links(base: str, workdir: str) -> str:
    links = {workdir: TREE} | {f"/{n}": f"{SCRATCH}/{n}" for n in ("tests", "solution", "logs")}
    steps = [["rm", "-rf", *links], ["mkdir", "-p", posixpath.dirname(workdir)]]
    steps += [["chmod", "a+x", parent] for parent in parents(workdir)]
    steps += [["ln", "-s", target, path] for path, target in links.items()]
    command = " && ".join(["cd /", *map(shlex.join, steps)])
    tag = images.tag_for("harbor", engine.inspect(base)[0].encode(), command.encode())
    images.add_to_image(base, {}, tag, [command])
    return tag


def _command(part: str, script: str, workdir: str) -> list[str]:
    steps = [
        f"mkdir -p {SCRATCH}/logs/verifier {SCRATCH}/logs/agent {SCRATCH}/logs/artifacts",
        f"mv {CARRIED} {SCRATCH}/{part}",
        f"chmod +x /{part}/{script}",
        f"cd {shlex.quote(workdir)}",
        f"exec /{part}/{script}",
    ]
    return ["sh", "-c", " && ".join(steps)]


def _solve(
    folder: Path,
    workdir: str,
    snapshot: Files,
    env: dict[str, str],
    image: str,
    sandbox: Sandbox,
    config: _Config,
) -> Changes:
    files = Overlay(snapshot, below(CARRIED, read_folder(folder / "solution")))
    command, limit = _command("solution", "solve.sh", workdir), config.verifier.timeout_sec
    done = sandbox.run(Job(command, files, env, image, limit, collect_tree=True))
    if done.exit_code or done.stopped or done.too_large:
        cause = "solve.sh fails here, with no network and not as root"
        raise BadInput(f"{cause}:\n{last_lines(done.output)}")
    return difference(snapshot, _tidy(done.files))


def _try(
    check: Check, snapshot: Files, tests: Files, solution: Changes, image: str, sandbox: Sandbox
) -> None:
    try:
        after = run_check(sandbox, check, Overlay(snapshot, solution), tests, image)
        if not after.passed:
            cause = "with no network and not as root, the verifier rejects the solution's files"
            raise BadInput(f"{cause} ({after.reason}):\n{last_lines(after.output)}")
        if run_check(sandbox, check, snapshot, tests, image).passed:
            raise BadInput("the verifier passes without the solution")
    except VerifierFault as fault:
        raise BadInput(str(fault)) from None
