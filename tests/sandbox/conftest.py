import uuid

import pytest

from pilot.design.sandbox import SandboxSettings
from pilot.sandbox import open_sandbox
from tests.sandbox.support import leftovers


@pytest.fixture(params=["docker", "bubblewrap"])
def backend(request):
    return request.param


@pytest.fixture
def make(backend):
    """Opens sandboxes, and afterwards holds each to leaving nothing behind."""
    opened = []

    def make(owner=None, **limits):
        settings = SandboxSettings(backend=backend, **limits)
        opened.append(open_sandbox(settings, owner or uuid.uuid4().hex))
        return opened[-1]

    yield make
    for sandbox in opened:
        sandbox.close()
    assert [left for sandbox in opened for left in leftovers(sandbox)] == []


@pytest.fixture
def sandbox(make):
    return make()
