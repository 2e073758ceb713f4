"""The help, and completion in a real shell."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import typer

from pilot.cli.main import app

ROOT = typer.main.get_command(app)


def commands(group=ROOT, words=()):
    for name, command in getattr(group, "commands", {}).items():
        yield (*words, name), command
        yield from commands(command, (*words, name))


def test_every_command_is_listed_in_a_stage_with_its_whole_description(lab):
    listings = {words: lab.pilot(*words, "--help").out for words in ((), ("task",), ("memory",))}
    for words, command in commands():
        summary = "".join(command.help.split("\n\n")[0].split())
        assert words[-1] + summary in "".join(listings[words[:-1]].split())
    assert "\nStart:\n" in listings[()] and "\nCommands:\n" not in listings[()]


def test_every_option_and_argument_is_explained():
    bare = [
        (*words, it.name)
        for words, command in commands()
        for it in command.params
        if not (it.help or it.hidden)
    ]
    assert bare == []


@pytest.mark.parametrize(
    ("typed", "offered"), [("reg", "register"), ("status --fo", "--follow"), ("run st", "study")]
)
def test_bash_completes_commands_options_and_studies(lab, typed, offered):
    lab.task(checks=[])
    lab.register()
    script = f"""
        eval "$(_PILOT_COMPLETE=source_bash pilot)"
        COMP_WORDS=(pilot {typed}) COMP_CWORD={len(typed.split())}
        _pilot_completion pilot
        echo "${{COMPREPLY[@]}}"
    """
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    done = subprocess.check_output(["bash", "-c", script], cwd=lab.root, env=env, text=True)
    assert done.split() == [offered]
