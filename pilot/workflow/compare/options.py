"""Turn the options of `pilot compare`, and what is at hand, into the keys of a design."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

from pydantic import JsonValue, ValidationError

from pilot.addons.kinds import pack_arm
from pilot.agents.external.preflight import agent_versions, installed_version
from pilot.agents.presets import preset_named
from pilot.design.agent import PRESET_NAMES
from pilot.design.design import Design
from pilot.design.providers import PROVIDERS
from pilot.design.sandbox import SandboxSettings
from pilot.errors import BadInput
from pilot.gateway.key import Key
from pilot.register.addons import settled
from pilot.register.prices import OWN_HARDWARE, with_prices
from pilot.register.rounds import LOOP_ROUNDS, PROGRAM_ROUNDS
from pilot.sandbox import temporary_sandbox
from pilot.tasks.drafts import as_name
from pilot.workflow.compare.repository import committed_as

Keys = dict[str, JsonValue]
"""A part of a design, as a user would write it."""

LOOP = "loop"
MODELS = {
    "anthropic": "claude-sonnet-5-5",
    "openai": "gpt-5.4",
    "openrouter": "anthropic/claude-sonnet-4.5",
    "gemini": "gemini-2.5-pro",
}
"""The providers that are chosen by their key being set, in this order, each with its model."""
AGENTS = {"anthropic": "claude-code", "openai": "codex", "azure": "codex"}
ADDRESS_VARIABLES = {
    "anthropic": "ANTHROPIC_BASE_URL",
    "openai": "OPENAI_BASE_URL",
    "azure": "AZURE_OPENAI_ENDPOINT",
}
"""As the providers' own clients read them. A key for a proxy must go to that proxy."""
STAND_IN: Keys = {"solve_rate": 0.1, "overload_rate": 0}
"""With so few passes by luck, a dozen pairs tell a planted effect from none."""


@dataclass(frozen=True)
class CompareOptions:
    """As `pilot compare --help` describes them. Paths are absolute."""

    repo: Path
    backend: str
    skill: Path | None = None
    plugin: Path | None = None
    mcp: Path | None = None
    file: str | None = None
    source: Path | None = None
    """What to lay at `file`, if not the repository's own."""
    memory: str | None = None
    agent: str | None = None
    provider: str | None = None
    model: str | None = None
    budget: Decimal | None = None
    rehearsal: bool = False
    plant: str | None = None

    @property
    def name(self) -> str:
        words = [path.stem for path in (self.skill, self.plugin, self.mcp) if path]
        words += [Path(self.file).stem] if self.file else []
        words += [f"{self.memory}-memory"] if self.memory else []
        if not words:
            raise BadInput("name what to compare: --skill, --plugin, --mcp, --file or --memory")
        return as_name("-".join(words).lower())[:40] + "-rehearsal" * self.rehearsal

    @property
    def needs_program(self) -> bool:
        return bool(self.skill or self.plugin or self.mcp or self.memory == "own")


def design_keys(options: CompareOptions, written: Callable[[Path], str]) -> Keys:
    """All but the tasks, the plan and the budget. `written` spells a path for the design."""
    provider = _provider(options)
    agent = _agent(options, provider)
    if not (model := options.model or MODELS.get(provider)):
        raise BadInput(f"--model: name one, since {provider} has no usual model")
    keys: Keys = {"name": options.name, "model": model, "agent": agent}
    if options.rehearsal:
        planted: Keys = {"plant": options.plant, "solve_rate_with_fact": 1} if options.plant else {}
        keys["rehearsal"] = STAND_IN | planted
        keys |= {"gateway": provider} if provider in MODELS else {}  # For its dialect and prices.
    else:
        address = os.environ.get(ADDRESS_VARIABLES.get(provider, ""))
        keys["gateway"] = {"provider": provider, "base_url": address} if address else provider
    keys["rounds"] = LOOP_ROUNDS if agent == LOOP else PROGRAM_ROUNDS
    room: Keys = {} if agent == LOOP else {"memory_mb": 4096, "processes": 1024}
    return keys | {"sandbox": {"backend": options.backend, **room}, "arms": _arms(options, written)}


def check_options(options: CompareOptions, out: Path) -> None:
    """Raises BadInput for all that can be refused before tasks are made, which takes minutes."""
    if options.plant is not None and not (options.rehearsal and options.plant.strip()):
        raise BadInput("--plant needs --rehearsal and a text: it steers the stand-in")
    if out.exists() and not out.is_dir():
        raise BadInput(f"--out: {out} is not a folder")
    own_file = options.repo / options.file if options.file else None
    for folder in (options.skill, options.plugin, options.source or own_file):
        if folder and out.is_relative_to(folder):
            raise BadInput(f"--out: {out} would be a part of the add-on {folder}; name another")
    keys = design_keys(options, str)
    if options.budget:
        keys["budget"] = {"total": str(options.budget)}
    elif not (options.rehearsal or _provider(options) in OWN_HARDWARE):
        raise BadInput("--budget: give the most dollars to spend, or try --rehearsal for free")
    try:
        design = settled(with_prices(Design.model_validate(keys)), Path())
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        raise BadInput(f"{place}: {first['msg'].removeprefix('Value error, ')}") from None
    agent_versions(design)
    for arm in design.arms:
        pack_arm(design, arm, Path(), [])
    if design.gateway and not options.rehearsal:
        Key(design.gateway.api_key_env)
    if keys["agent"] != LOOP and not _is_at_hand(agent := str(keys["agent"]), options.backend):
        cure = "start Docker" if options.needs_program else "start Docker, or add --agent loop"
        raise BadInput(
            f"bubblewrap runs this machine's programs, and finds no {agent} "
            f"{preset_named(agent).version}. Install that, or {cure}"
        )


def _provider(options: CompareOptions) -> str:
    if options.provider:
        if (named := options.provider.lower()) not in PROVIDERS:
            raise BadInput(f"--provider: there is no '{named}'; use {', '.join(PROVIDERS)}")
        return named
    agent = "claude-code" if options.plugin else (options.agent or "").lower()
    fitting = [name for name in MODELS if AGENTS.get(name) == agent] or list(MODELS)
    variables = {name: PROVIDERS[name]["api_key_env"] for name in fitting}
    for name, variable in variables.items():
        if options.rehearsal or os.environ.get(variable):
            return name
    raise BadInput(
        f"no key is at hand: set {' or '.join(variables.values())}, name a --provider, "
        "or try --rehearsal for free"
    )


def _agent(options: CompareOptions, provider: str) -> str:
    if options.agent:
        if (named := options.agent.lower()) not in (known := (*PRESET_NAMES, LOOP)):
            raise BadInput(f"--agent: there is no '{named}'; use {', '.join(known)}")
        return named
    if not (usual := AGENTS.get(provider)):
        return LOOP
    return usual if options.needs_program or _is_at_hand(usual, options.backend) else LOOP


def _is_at_hand(agent: str, backend: str) -> bool:
    """Bubblewrap has no image to add a program to, and uses this machine's."""
    if backend == "docker":
        return True
    with temporary_sandbox(SandboxSettings(backend="bubblewrap")) as sandbox:
        return installed_version(sandbox, None, agent) == preset_named(agent).version


def _arms(options: CompareOptions, written: Callable[[Path], str]) -> Keys:
    addon: Keys = {}
    without, with_it = _files(options, written)
    if options.skill:
        addon["skills"] = [written(options.skill)]
    if options.plugin:
        addon["plugins"] = [written(options.plugin)]
    if options.mcp:
        addon["mcp"] = written(options.mcp)
    for path in (options.skill, options.mcp):
        if path and (place := committed_as(options.repo, path)):
            without[place] = with_it[place] = None  # Or the snapshots would give it to both.
    if options.memory == "builtin":
        addon |= {"memory": "builtin", "delivery": "look", "carry": True}
    elif options.memory:
        addon |= {"own_memory": True, "carry": True}
    if with_it:
        addon["repo"] = with_it
    return {"control": {"repo": without} if without else {}, "addon": addon}


def _files(options: CompareOptions, written: Callable[[Path], str]) -> tuple[Keys, Keys]:
    """Each arm's `repo`. Today's file is laid over every snapshot, as older ones may lack it."""
    if not (path := options.file):
        return {}, {}
    own = options.repo / path
    if options.source in (None, own.resolve()):
        if not own.exists():
            raise BadInput(f"--file: {options.repo} has no {path}; to add one, write {path}=SOURCE")
        return {path: None}, {path: written(own)}
    assert options.source
    return ({path: written(own)} if own.exists() else {}), {path: written(options.source)}
