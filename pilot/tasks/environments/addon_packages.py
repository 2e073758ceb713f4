"""Put an arm's `install` into an image, after the task's own packages and never in their place."""

import re
import tempfile
import threading
from importlib.resources import files
from pathlib import Path

from pilot.addons.servers import LAUNCHERS
from pilot.design.addons import Packages
from pilot.errors import BadInput
from pilot.sandbox import Job, Sandbox, image_id
from pilot.tasks.environments.dependencies import pip_install, python_facts
from pilot.tasks.environments.images import add_to_image, build, settings_of, tag_for
from pilot.tasks.environments.programs import run
from pilot.trees.files import File

LAYOUT = b"1"
"""Raise this when the same packages are laid out otherwise, so that no older image is reused."""
PYTHON_FOLDER = "/opt/pilot/addons/python"
NODE_FOLDER = "/home/node_modules"
"""Node looks here from anywhere in the home, where plugins are, and from nowhere in the tree."""
_CPUS = {"x86_64": "x64", "aarch64": "arm64"}
_ENTRY_POINT = re.compile(rb"\A#!(?:/bin/sh\n'''exec' .*\n' '''|.*python.*)\n")
_building = threading.Lock()

Entries = dict[str, Path | File]


def with_packages(base: str, packages: Packages, sandbox: Sandbox) -> str:
    """The id of an image that is `base`, an id, plus these packages."""
    launcher = (files(__package__) / "installed_runner.py").read_bytes()
    tag = tag_for("arm", LAYOUT, base.encode(), packages.model_dump_json().encode(), launcher)
    with _building, tempfile.TemporaryDirectory(prefix="pilot-build-") as scratch:
        if settings_of(tag) is None:
            if packages.apt:
                base = _with_apt(base, packages.apt, Path(scratch))
            script = File(b"#!/usr/bin/env python3\n" + launcher, executable=True)
            entries: Entries = {f"{LAUNCHERS}/{name}": script for name in ("npx", "uvx")}
            if packages.pip:
                entries |= _python(packages.pip, base, sandbox, Path(scratch, "python"))
            if packages.npm:
                entries |= _node(packages.npm, base, sandbox, Path(scratch, "node"))
            # The image is read-only in a run, which would compile every module in every session.
            commands = [f"python3 -I -S -m compileall -qq {PYTHON_FOLDER}; true"]
            commands += [_linked(f"{PYTHON_FOLDER}/bin"), _linked(f"{NODE_FOLDER}/.bin")]
            add_to_image(base, entries, tag, commands)
    return str(image_id(sandbox.settings, tag))


def _linked(folder: str) -> str:
    """A command that the image has already stays, so that the arms differ only by what is new."""
    link = 'command -v "${it##*/}" >/dev/null || ln -s "$it" /usr/local/bin/'
    return f'for it in {folder}/*; do [ ! -e "$it" ] || {link}; done'


def _with_apt(base: str, packages: list[str], scratch: Path) -> str:
    """The one step that needs the engine's network, since only the image knows its sources."""
    tag = tag_for("apt", base.encode(), *map(str.encode, packages))
    if settings_of(tag) is None:
        install = f"apt-get install --yes --no-install-recommends {' '.join(packages)}"
        command = f"apt-get update && {install} && rm -rf /var/lib/apt/lists/*"
        steps = [f"FROM {base}", "USER 0", f"RUN export DEBIAN_FRONTEND=noninteractive; {command}"]
        (scratch / "Dockerfile").write_text("\n".join(steps))
        build(tag, path=str(scratch))
    return tag


def _python(packages: list[str], base: str, sandbox: Sandbox, target: Path) -> Entries:
    facts = python_facts(sandbox, base)
    command = [word for word in pip_install(facts, target) if word != "--no-deps"]
    run([*command, *packages], "pip could not fetch wheels of these packages and all they need")
    first = f"import site, sys; sys.path.insert(1, {PYTHON_FOLDER!r}); site.addsitedir(sys.path[1])"
    for script in filter(Path.is_file, target.glob("bin/*")):
        opening = f"#!/usr/bin/env python3\n{first}\n".encode()
        script.write_bytes(_ENTRY_POINT.sub(opening, script.read_bytes()))
    last = File(f"import site; site.addsitedir({PYTHON_FOLDER!r})\n".encode())
    return {PYTHON_FOLDER: target, f"{facts['site']}/zz-pilot-addons.pth": last}


def _node(packages: list[str], base: str, sandbox: Sandbox, target: Path) -> Entries:
    if sandbox.run(Job(["env", "node", "-v"], image=image_id(sandbox.settings, base))).exit_code:
        raise BadInput("npm: the image has no node; name one that has, or add nodejs under 'apt'")
    facts = python_facts(sandbox, base)
    machine, libc = facts["markers"]["platform_machine"], facts["libc"][0] or "musl"
    system = ["--os=linux", f"--cpu={_CPUS.get(machine, machine)}", f"--libc={libc}"]
    options = ["--ignore-scripts", "--no-audit", "--no-fund", f"--prefix={target}", *system]
    target.mkdir()
    run(["npm", "install", *options, *packages], "npm could not fetch these packages", target)
    return {NODE_FOLDER: target / "node_modules"}
