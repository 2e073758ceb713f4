"""Trees from tar and zip files. Nothing is unpacked to disk."""

import hashlib
import lzma
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path

from pilot.errors import BadInput
from pilot.files import File, Files
from pilot.snapshots.rules import check_entries, left_out, without_stray_links

_UNREADABLE = (
    tarfile.TarError,
    zipfile.BadZipFile,
    zlib.error,
    lzma.LZMAError,
    EOFError,
    KeyError,
    RuntimeError,
)


def read_archive(path: Path, sha256: str | None = None) -> Files:
    """The files in an archive, less a single top folder."""
    try:
        with path.open("rb") as file:
            actual = hashlib.file_digest(file, "sha256").hexdigest()
        if sha256 not in (None, actual):
            raise BadInput(f"{path}: its SHA-256 is {actual}, not {sha256}")
        files = dict(_tar(path) if tarfile.is_tarfile(path) else _zip(path))
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror or error}") from None
    except _UNREADABLE as error:
        raise BadInput(f"{path}: not a readable tar or zip file: {error}") from None
    files = {name: files[name] for name in sorted(files) if not left_out(name)}
    tops = {name.partition("/")[0] for name in files}
    if len(tops) == 1 and not tops & files.keys():
        files = {name.partition("/")[2]: file for name, file in files.items()}
    return without_stray_links(path, files, [name for name, file in files.items() if file.link])


def _tar(path: Path) -> Iterator[tuple[str, File]]:
    with tarfile.open(path) as tar:
        check_entries(path, ((_name(m.name), _size(tar, m)) for m in tar if m.name != "."))
        for member in tar:
            if member.issym():
                yield _name(member.name), File(member.linkname.encode(), link=True)
            elif content := tar.extractfile(member):
                yield _name(member.name), File(content.read(), bool(member.mode & stat.S_IXUSR))


def _size(tar: tarfile.TarFile, member: tarfile.TarInfo) -> int:
    return tar.getmember(member.linkname).size if member.islnk() else member.size


def _zip(path: Path) -> Iterator[tuple[str, File]]:
    with zipfile.ZipFile(path) as archive:
        members = [
            member
            for member in archive.infolist()
            if not member.is_dir() and not member.filename.startswith("__MACOSX/")
        ]
        check_entries(path, ((_name(member.filename), member.file_size) for member in members))
        for member in members:
            mode = member.external_attr >> 16
            link = stat.S_ISLNK(mode)
            executable = bool(mode & stat.S_IXUSR) and not link
            yield _name(member.filename), File(archive.read(member), executable, link)


def _name(name: str) -> str:
    return name.removeprefix("./")
