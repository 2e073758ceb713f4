"""What holds for the package's names as a whole."""

import re
from collections import Counter

from tests.support.lab import REPOSITORY


def test_a_class_name_means_one_thing():
    sources = (path.read_text() for path in (REPOSITORY / "pilot").rglob("*.py"))
    names = Counter(name for text in sources for name in re.findall(r"^class (\w+)", text, re.M))
    assert [name for name, uses in names.items() if uses > 1] == []


def test_the_architecture_page_names_every_package():
    page = (REPOSITORY / "docs/reference/architecture.md").read_text()
    listed = {
        name for cell in re.findall(r"^\| (`.*?) \|", page, re.M) for name in cell.split("`")[1::2]
    }
    package = REPOSITORY / "pilot"
    present = {path.parent.name for path in package.glob("*/__init__.py")}
    present |= {path.stem for path in package.glob("[a-z]*.py")}
    assert {name for name in listed if name.islower()} == present
