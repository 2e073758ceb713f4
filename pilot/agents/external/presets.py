"""Codex CLI, Claude Code, mini-swe-agent and the plain command.

Each preset turns off the program's own memory, retries and web tools, shows the model every tool
from the first request, and asks nobody for approval: the sandbox is the boundary.
"""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import yaml

from pilot.agents.external.program import (
    DUMMY_KEY,
    MCP_URL,
    ORIGIN,
    REPORT,
    SERVER,
    Launch,
    LaunchSpec,
    Program,
    SelfReport,
    json_lines,
    merged,
)
from pilot.design.agent import ExternalAgent
from pilot.design.gateway import DialectName
from pilot.errors import MemoryFault
from pilot.gateway import DIALECTS
from pilot.gateway.values import Json, count, mapping, mappings, string
from pilot.sandbox import HOME
from pilot.usage import Usage

ANY_DIALECT: Sequence[DialectName] = ("openai-chat", "anthropic-messages", "openai-responses")


class Codex:
    dialects: Sequence[DialectName] = ("openai-responses",)
    version_command: Sequence[str] = ("codex", "--version")
    speaks_mcp = True

    def launch(self, spec: LaunchSpec) -> Launch:
        off = ("plugins", "apps", "goals", "memories", "unbounded_connection_retries")
        provider = {
            "name": "pilot",
            "base_url": f"{ORIGIN}/v1",
            "wire_api": "responses",
            "request_max_retries": 0,
            "stream_max_retries": 0,
            "stream_idle_timeout_ms": _ms(spec),
        }
        server = {
            "url": MCP_URL,
            "required": True,
            "default_tools_approval_mode": "approve",
            "omit_tools_from": ["deferred", "code_mode"],
            "startup_timeout_sec": spec.timeout_s,
            "tool_timeout_sec": spec.timeout_s,
        }
        config = {
            "model": spec.model,
            "model_provider": "pilot",
            "approval_policy": "never",
            "sandbox_mode": "danger-full-access",
            "web_search": "disabled",
            "check_for_update_on_startup": False,
            "analytics": {"enabled": False},
            "features": dict.fromkeys(off, False),
            "agents": {"enabled": False},
            "model_providers": {"pilot": provider},
            "mcp_servers": {SERVER: server} if spec.has_tools else {},
        }
        settings = merged(config, spec.agent.settings)
        files = {
            ".codex/config.toml": "".join(f"{line}\n" for line in _toml_pairs(settings)),
            ".codex/AGENTS.md": spec.instructions,
        }
        options = ["--json", "--strict-config", "--skip-git-repo-check"]
        if "hooks" in settings or ".codex/hooks.json" in spec.agent.files:
            # Otherwise Codex skips a hook that nobody has approved in this home, which is new.
            options.append("--dangerously-bypass-hook-trust")
        return Launch(["codex", "exec", *options, "-"], spec.prompt, files=files)

    def self_report(self, output: str, report: str) -> SelfReport:
        answer, usage = None, Usage()
        for event in json_lines(output):
            if (item := mapping(event.get("item"))).get("type") == "agent_message":
                answer = string(item.get("text"))
            elif event.get("type") == "turn.completed":
                seen = mapping(event.get("usage"))
                names = ("input", "cached_input", "cache_write_input", "output")
                usage = Usage(*(count(seen.get(f"{name}_tokens")) for name in names))
        return SelfReport(answer, usage)


class ClaudeCode:
    dialects: Sequence[DialectName] = ("anthropic-messages",)
    version_command: Sequence[str] = ("claude", "--version")
    speaks_mcp = True

    def launch(self, spec: LaunchSpec) -> Launch:
        off = ("NONESSENTIAL_TRAFFIC", "AUTO_MEMORY", "NONSTREAMING_FALLBACK")
        sizes = ("HAIKU", "SONNET", "OPUS")
        waits = ("API_TIMEOUT_MS", "MCP_TIMEOUT", "MCP_TOOL_TIMEOUT")
        env = {
            "ANTHROPIC_BASE_URL": ORIGIN,
            "ANTHROPIC_API_KEY": DUMMY_KEY,
            "CLAUDE_CODE_MAX_RETRIES": "0",
            "ENABLE_TOOL_SEARCH": "false",
            **{f"CLAUDE_CODE_DISABLE_{name}": "1" for name in off},
            **{f"ANTHROPIC_DEFAULT_{size}_MODEL": spec.model for size in sizes},
            **dict.fromkeys(waits, str(_ms(spec))),
        }
        servers = {SERVER: {"type": "http", "url": MCP_URL}} if spec.has_tools else {}
        # Named on the command line, these outrank any settings that the snapshot brings along.
        settings = merged({"env": env, "autoMemoryEnabled": False}, spec.agent.settings)
        files = {
            ".claude/CLAUDE.md": spec.instructions,
            ".pilot/settings.json": json.dumps(settings),
            ".pilot/mcp.json": json.dumps({"mcpServers": servers}),
        }
        command = [
            *("claude", "--print", f"--model={spec.model}", "--verbose"),
            *("--output-format=stream-json", "--permission-mode=bypassPermissions"),
            *(f"--settings={HOME}/.pilot/settings.json", f"--mcp-config={HOME}/.pilot/mcp.json"),
            *("--strict-mcp-config", "--disallowedTools=WebSearch,WebFetch"),
        ]
        # It would take such a prompt for one of its own commands.
        label = spec.wording.task_label if spec.prompt.lstrip().startswith("/") else ""
        return Launch(command, label + spec.prompt, env, files)

    def self_report(self, output: str, report: str) -> SelfReport:
        self_report = SelfReport()
        for event in json_lines(output):
            if event.get("subtype") == "init" and event.get("memory_paths"):
                raise MemoryFault("Claude Code's own memory is on, so no arm is a control", True)
            if event.get("type") == "result":
                answer = None if event.get("is_error") else string(event.get("result"))
                self_report = SelfReport(answer, DIALECTS["anthropic-messages"].usage(event))
        return self_report


class MiniSweAgent:
    dialects = ANY_DIALECT
    version_command: Sequence[str] = ("mini", "--help")
    speaks_mcp = False

    def launch(self, spec: LaunchSpec) -> Launch:
        anthropic = spec.dialect == "anthropic-messages"
        connection = {
            "api_base": ORIGIN if anthropic else f"{ORIGIN}/v1",
            "api_key": DUMMY_KEY,
            "max_retries": 0,
            "timeout": spec.timeout_s,
        }
        model = {
            "model_name": f"{'anthropic' if anthropic else 'openai'}/{spec.model}",
            "model_class": "litellm_response" if spec.dialect == "openai-responses" else "litellm",
            "cost_tracking": "ignore_errors",
            "model_kwargs": connection,
        }
        task = f"{spec.prompt}\n\n{spec.instructions}"  # It has no instruction file.
        agent = {"agent_class": "default", "cost_limit": 0}
        config = {"run": {"task": task}, "model": model, "agent": agent}
        settings = yaml.safe_dump(merged(config, spec.agent.settings))
        env = {
            "MSWEA_CONFIGURED": "1",
            "MSWEA_MODEL_RETRY_STOP_AFTER_ATTEMPT": "1",
            "LITELLM_LOCAL_MODEL_COST_MAP": "True",
        }
        command = ["mini", "-c", "mini.yaml", "-c", f"{HOME}/.pilot/mini.yaml", "-o", REPORT]
        return Launch(command, env=env, files={".pilot/mini.yaml": settings})

    def self_report(self, output: str, report: str) -> SelfReport:
        trajectory: Json = {}
        with suppress(ValueError, RecursionError):
            trajectory = mapping(json.loads(report))
        messages = mappings(trajectory.get("messages"))
        replies = [mapping(mapping(m.get("extra")).get("response")) or m for m in messages]
        seen = [usage for reply in replies if (usage := mapping(reply.get("usage")))]

        def total(*names: str) -> int | None:
            counts = [count(*map(usage.get, names)) for usage in seen]
            return None if not counts or None in counts else sum(filter(None, counts))

        summed = Usage(
            input_tokens=total("prompt_tokens", "input_tokens"),
            output_tokens=total("completion_tokens", "output_tokens"),
        )
        submission = string(mapping(trajectory.get("info")).get("submission")).strip()
        return SelfReport(submission or None, summed)


class PlainCommand:
    dialects = ANY_DIALECT
    version_command: Sequence[str] = ()
    speaks_mcp = True

    def launch(self, spec: LaunchSpec) -> Launch:
        values = {"{prompt}": spec.prompt, "{model}": spec.model}
        command = [
            re.sub(r"\{prompt\}|\{model\}", lambda found: values[found[0]], word)
            for word in spec.agent.command or ()
        ]
        env = {
            "PILOT_MODEL": spec.model,
            "PILOT_DIALECT": spec.dialect,
            "PILOT_PROMPT_FILE": f"{HOME}/.pilot/prompt.md",
            "PILOT_INSTRUCTIONS_FILE": f"{HOME}/.pilot/instructions.md",
            "OPENAI_BASE_URL": f"{ORIGIN}/v1",
            "OPENAI_API_KEY": DUMMY_KEY,
            "ANTHROPIC_BASE_URL": ORIGIN,
            "ANTHROPIC_API_KEY": DUMMY_KEY,
        }
        files = {".pilot/prompt.md": spec.prompt, ".pilot/instructions.md": spec.instructions}
        return Launch(command, spec.prompt, env, files)

    def self_report(self, output: str, report: str) -> SelfReport:
        return SelfReport(output.strip() or None)


PROGRAMS: Mapping[str | None, Program] = {
    "codex": Codex(),
    "claude-code": ClaudeCode(),
    "mini-swe-agent": MiniSweAgent(),
    None: PlainCommand(),
}


def program_of(agent: ExternalAgent) -> Program:
    return PROGRAMS[agent.preset]


def _ms(spec: LaunchSpec) -> int:
    """The relay hands a reply over whole, so no client may give up before the session does."""
    return int(spec.timeout_s * 1000)


def _toml_pairs(table: Json) -> list[str]:
    return [f"{_toml(key)} = {_toml(value)}" for key, value in table.items() if value is not None]


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        return f"{{{', '.join(_toml_pairs(value))}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(_toml, value))}]"
    return json.dumps(value, ensure_ascii=False)
