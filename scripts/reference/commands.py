"""The page of commands, from their help."""

import re
from collections.abc import Iterator
from typing import Any

import typer

from pilot.cli.main import app
from scripts.reference.markdown import one_line

OPENING = """# Commands

Generated from the command line's own help by `scripts/write_reference.py`.

`ID` is a study's name, or the start of its hash. With `--json`, a command prints one JSON
document, and progress goes to stderr. The exit status is 0 when done; 1 for unfinished work or a
failed verification; and 2 for bad input. What the arms scored does not change it, unless an
option says so.
"""
TYPE = re.compile(r" <(str|path|list\[\w+\])>$| range(?=>)")
"""Python's names for a value, which tell a reader nothing."""


def commands(context: Any = None) -> Iterator[Any]:
    """The context of each command that runs something, in the order of the help."""
    context = context or typer.Context(typer.main.get_command(app), info_name="pilot")
    group = context.command
    if not hasattr(group, "list_commands"):
        yield context
        return
    for name in group.list_commands(context):
        if not (command := group.get_command(context, name)).hidden:
            yield from commands(typer.Context(command, parent=context, info_name=name))


def describe(context: Any) -> Iterator[str]:
    command = context.command
    yield f"## {context.command_path}\n"
    for paragraph in (command.help or "").split("\n\n"):
        yield f"{one_line(paragraph)}\n"
    records = (it.get_help_record(context) for it in command.params if "--json" not in it.opts)
    if rows := [
        f"| `{one_line(TYPE.sub('', it[0]))}` | {one_line(it[1])} |" for it in records if it
    ]:
        yield from ["| Takes | Meaning |", "|---|---|", *rows, ""]


def commands_page() -> Iterator[str]:
    yield OPENING
    for context in commands():
        yield from describe(context)
