"""Markers that follow from a test's fixtures and parameters. pyproject.toml defines them."""

from tests.support.lab import MCP_MEMORY

BY_FIXTURE = {
    "browser": ["browser"],
    "forks": ["slow"],
    "node_image": ["engine", "download"],
    "podman": ["engine", "slow"],
    "small_image": ["engine"],
    "outside": ["download", "slow"],
}
BY_PARAMETER = [("docker", "engine"), (MCP_MEMORY, "download")]


def implied_markers(item):
    for fixture in item.fixturenames:
        yield from BY_FIXTURE.get(fixture, [])
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    for value in _nested(parameters):
        yield from (marker for sign, marker in BY_PARAMETER if _equal(value, sign))


def _nested(mapping):
    """A parameter may be a part of a design, with the backend or the server some levels down."""
    for value in mapping.values():
        yield value
        if isinstance(value, dict):
            yield from _nested(value)


def _equal(value, sign):
    return type(value) is type(sign) and value == sign
