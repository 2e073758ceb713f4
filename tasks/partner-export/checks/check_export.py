from datetime import date

from export import Order, export


def rows():
    text = export([Order(41, "hinge", 12, date(2026, 2, 9))])
    return [line.split(";") for line in text.splitlines()]


def test_due_is_the_last_column():
    assert rows()[0] == ["order", "item", "quantity", "due"]


def test_the_date_format():
    assert rows()[1][-1] == "09.02.2026"


def test_other_columns_are_unchanged():
    assert rows()[1][:3] == ["41", "hinge", "12"]
