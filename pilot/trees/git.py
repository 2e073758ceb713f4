"""Trees from git commits: the committed bytes, and no history."""

import io
import os
import subprocess
import tempfile
from pathlib import Path

from pilot.errors import BadInput
from pilot.trees.files import File, Files
from pilot.trees.rules import check_entries, left_out, without_stray_links

_LOCATION_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")


def git(folder: Path, *arguments: str, stdin: bytes = b"", about: object = None) -> bytes:
    """Run git in `folder`. A failure is BadInput that names `about` and quotes git."""
    env = {key: value for key, value in os.environ.items() if key not in _LOCATION_VARIABLES}
    command = ["git", "-C", str(folder), *arguments]
    try:
        done = subprocess.run(command, input=stdin, capture_output=True, env=env, check=False)
    except FileNotFoundError:
        raise BadInput(f"{about or folder}: this needs git, which is not installed") from None
    if done.returncode:
        raise BadInput(f"{about or folder}: {done.stderr.decode(errors='replace').strip()}")
    return done.stdout


def read_commit(repository: str | Path, commit: str) -> Files:
    """The tree of one commit, from a repository's folder or URL."""
    if Path(repository).is_dir():
        return _read_tree(Path(repository), commit, repository)
    with tempfile.TemporaryDirectory(prefix="pilot-git-") as scratch:
        git(Path(scratch), "clone", "-q", "--mirror", "--", str(repository), ".", about=repository)
        return _read_tree(Path(scratch), commit, repository)


def _read_tree(folder: Path, commit: str, source: object) -> Files:
    # Not `git archive`, which obeys export-ignore and export-subst.
    about = f"{source} at {commit}"
    listing = git(folder, "ls-tree", "-rlz", "--full-tree", "--end-of-options", commit, about=about)
    entries = {}
    for line in listing.split(b"\0")[:-1]:
        facts, _, name = line.partition(b"\t")
        mode, kind, blob, size = facts.split()
        path = os.fsdecode(name)
        if kind == b"commit":
            raise BadInput(f"{about}: {path} is a submodule; use a checked-out folder instead")
        if not left_out(path):
            entries[path] = (mode, blob, int(size))
    check_entries(about, ((path, size) for path, (_, _, size) in entries.items()))
    wanted = b"".join(blob + b"\n" for _, blob, _ in entries.values())
    contents = io.BytesIO(git(folder, "cat-file", "--batch", stdin=wanted, about=about))
    files = {}
    for path, (mode, _, length) in entries.items():
        contents.readline()
        files[path] = File(contents.read(length), mode == b"100755", mode == b"120000")
        contents.read(1)
    return without_stray_links(about, files, [path for path, file in files.items() if file.link])
