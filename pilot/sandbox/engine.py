"""The user's Docker engine: reaching it, and its images."""

import io
from collections.abc import Iterator
from contextlib import closing, contextmanager
from http.client import HTTPException

import docker
from docker.errors import APIError, BuildError, DockerException, ImageNotFound
from urllib3.exceptions import HTTPError

from pilot.design.sandbox import DEFAULT_IMAGE
from pilot.errors import SandboxFault

ERRORS = (DockerException, OSError, HTTPException, HTTPError)


@contextmanager
def faults(doing: str) -> Iterator[None]:
    try:
        yield
    except ERRORS as error:
        cause = error.explanation if isinstance(error, APIError) else error
        raise SandboxFault(f"Docker failed to {doing}: {cause}") from error


def connect() -> docker.DockerClient:
    """The engine that DOCKER_HOST names, or else that of the current Docker context."""
    try:
        return docker.from_env(timeout=300, max_pool_size=64)
    except ERRORS as error:
        raise SandboxFault(
            "no Docker engine answers. Start Docker, set DOCKER_HOST, or choose "
            f"'sandbox: {{backend: bubblewrap}}' in the design. The cause: {error}",
            fatal=True,
        ) from error


def no_image(image: str) -> SandboxFault:
    if image.startswith("sha256:"):
        advice = "It is pinned by id: copy it here with 'docker save' and 'docker load'."
    elif image == DEFAULT_IMAGE:
        from pilot.sandbox.choose import recipe

        advice = f"Build it: docker build -t {image} {recipe().parent}"
    else:
        advice = "Build it or pull it first; pilot never pulls an image."
    return SandboxFault(f"the Docker engine has no image {image!r}. {advice}", fatal=True)


def inspect(image: str) -> tuple[str, str]:
    """An image's id and architecture."""
    with closing(connect()) as client:
        try:
            found = client.images.get(image).attrs
        except ImageNotFound as error:
            raise no_image(image) from error
        except ERRORS as error:
            raise SandboxFault(f"Docker cannot read image {image!r}: {error}", True) from error
    return found["Id"], found["Architecture"]


def tag(image: str, name: str) -> None:
    with closing(connect()) as client, faults(f"tag the image {image} as {name}"):
        client.images.get(image).tag(*name.split(":"))


def build(dockerfile: bytes, tag: str, arguments: dict[str, str]) -> None:
    with closing(connect()) as client, faults(f"build {tag}"):
        try:
            source = io.BytesIO(dockerfile)
            client.images.build(fileobj=source, tag=tag, buildargs=arguments, rm=True, forcerm=True)
        except BuildError as error:
            raise SandboxFault(f"Docker failed to build {tag}: {error.msg}", True) from error
