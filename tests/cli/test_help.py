"""The help, and completion in a real shell."""

import os
import pty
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


def in_bash(typed, **options):
    script = f"""
        eval "$(_PILOT_COMPLETE=source_bash pilot)"
        COMP_WORDS=(pilot {typed}) COMP_CWORD={len(typed.split())}
        _pilot_completion pilot
        echo "${{COMPREPLY[@]}}"
    """
    return subprocess.check_output(["bash", "-c", script], text=True, **options).strip()


def in_fish(typed, **options):
    script = f"_PILOT_COMPLETE=source_fish pilot | source; complete -C 'pilot {typed}'"
    offered = subprocess.check_output(["fish", "--no-config", "-c", script], text=True, **options)
    assert "..." not in offered
    return offered.partition("\t")[0].strip()


def in_zsh(typed, **options):
    """zsh completes only at a terminal. The line is completed, and then given to `echo`."""
    keys = (
        'autoload compinit; compinit -uD; eval "$(_PILOT_COMPLETE=source_zsh pilot)"; bindkey -e\n'
        f"pilot {typed}\t\x01echo >typed \nexit\n"
    )
    terminal, end = pty.openpty()
    os.write(terminal, keys.encode())
    try:
        files = dict.fromkeys(("stdin", "stdout", "stderr"), end)
        subprocess.run(["zsh", "-fi"], start_new_session=True, timeout=120, **files, **options)
    finally:
        os.close(terminal), os.close(end)
    return (options["cwd"] / "typed").read_text().split()[-1]


@pytest.mark.slow
@pytest.mark.parametrize("complete", [in_bash, in_fish, in_zsh])
def test_a_shell_completes_commands_options_choices_and_studies(lab, complete):
    lab.task(checks=[])
    lab.register()
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    env = os.environ | {"PATH": path, "HOME": str(lab.root), "TERM": "xterm"}
    wanted = {
        "reg": "register",
        "review study --pa": "--panel",
        "report study --fail-on no": "no-gain",
        "run st": "study",
    }
    assert {typed: complete(typed, cwd=lab.root, env=env) for typed in wanted} == wanted
