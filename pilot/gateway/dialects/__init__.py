"""The wire formats that a gateway may speak: a module for each name in `DialectName`."""

from collections.abc import Mapping
from importlib import import_module

from pilot.design.gateway import DIALECT_NAMES
from pilot.gateway.dialects.dialect import Dialect

DIALECTS: Mapping[str, Dialect] = {
    name: import_module(f"{__name__}.{name.replace('-', '_')}").DIALECT for name in DIALECT_NAMES
}
