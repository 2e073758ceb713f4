"""Images as files, so that another machine gets the very image that a task was pinned to."""

from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

from docker.errors import ImageNotFound

from pilot.ledger.blobs import replace_file
from pilot.sandbox import engine, keep_image


def save_images(images: Iterable[str], folder: Path) -> None:
    """`images` are ids. One that the folder has is left as it is."""
    for image in images:
        if not (path := _file(image, folder)).exists():
            folder.mkdir(parents=True, exist_ok=True)
            with closing(engine.connect()) as client, engine.faults(f"save {image} as {path}"):
                replace_file(path, client.api.get_image(image))


def load_images(images: Iterable[str], folder: Path) -> None:
    """Those that the engine lacks and the folder has. A run names any that is still missing."""
    for image in images:
        if (path := _file(image, folder)).exists():
            with closing(engine.connect()) as client, engine.faults(f"load {path}"):
                try:
                    client.images.get(image)
                except ImageNotFound:
                    with path.open("rb") as file:
                        client.images.load(file)
            keep_image(image)


def _file(image: str, folder: Path) -> Path:
    return folder / f"{image.removeprefix('sha256:')}.tar"
