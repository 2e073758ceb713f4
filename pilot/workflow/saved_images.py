"""Images as files, so that another machine gets the very image that a task was pinned to."""

from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

from pilot.ledger.blobs import replace_file
from pilot.runner.executor import images_of
from pilot.runner.run import due_tasks
from pilot.sandbox import engine, keep_image
from pilot.study import Study
from pilot.tasks.environments.images import settings_of


def exchange_images(study: Study, folder: Path) -> None:
    """Load those that the work which is due needs, and save all that the folder lacks."""
    load_images(filter(None, images_of(study, due_tasks(study))), folder)
    save_images(filter(None, images_of(study)), folder)


def save_images(images: Iterable[str], folder: Path) -> None:
    """Those that the engine has and the folder lacks. `images` are ids."""
    for image in images:
        if not (path := _file(image, folder)).exists() and settings_of(image) is not None:
            with closing(engine.connect()) as client, engine.faults(f"save {image} as {path}"):
                folder.mkdir(parents=True, exist_ok=True)
                replace_file(path, client.api.get_image(image))


def load_images(images: Iterable[str], folder: Path) -> None:
    """Those that the engine lacks and the folder has. A run names any that is still missing."""
    for image in images:
        if (path := _file(image, folder)).exists():
            if settings_of(image) is None:
                with (
                    closing(engine.connect()) as client,
                    engine.faults(f"load {path}"),
                    path.open("rb") as file,
                ):
                    client.images.load(file)
            keep_image(image)


def _file(image: str, folder: Path) -> Path:
    return folder / f"{image.removeprefix('sha256:')}.tar"
