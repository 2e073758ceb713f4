"""Tell what kind of thing the user wants to import."""

from pathlib import Path

from pilot.errors import BadInput
from pilot.tasks.importers.commits import commit_sources
from pilot.tasks.importers.harbor import CONFIG, harbor_sources
from pilot.tasks.importers.importing import ImportOptions, ImportSource
from pilot.tasks.importers.swebench import instance_sources, is_instance_folder


def find_sources(
    origin: str, revisions: list[str], out: Path, options: ImportOptions, scratch: Path
) -> list[ImportSource]:
    if file := next((p for p in (out, *out.parents) if p.exists() and not p.is_dir()), None):
        raise BadInput(f"{file}: is not a folder")
    path = Path(origin)
    if revisions:
        _unused("commits", clone=options.clone)
        return commit_sources(origin, revisions, out, options, scratch)
    path = path.parent if path.name == CONFIG else path
    folders = [path, *sorted(path.glob("*/")), *sorted(path.glob("tasks/*/"))]
    if harbor := [folder for folder in folders if (folder / CONFIG).is_file()]:
        unused = {"check": options.check, "tests": options.tests, "clone": options.clone}
        _unused("Harbor tasks", build=options.build, timeout=options.timeout_s, **unused)
        return harbor_sources(harbor, out, options)
    if instances := [path] if path.is_file() else list(filter(is_instance_folder, folders)):
        _unused("SWE-bench instances", tests=options.tests)
        return instance_sources(instances, out, options)
    if not path.exists() and ":" not in origin:
        raise BadInput(f"{origin}: no such file or folder")
    raise BadInput(
        f"{origin}: holds no Harbor task or SWE-bench instance; for a repository, add --commit"
    )


def _unused(kind: str, **options: object) -> None:
    for name, value in options.items():
        if value:
            raise BadInput(f"--{name} does not apply to {kind}")
