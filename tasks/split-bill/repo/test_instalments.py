import pytest
from instalments import outstanding, split


def test_an_even_split():
    assert split(900, 3) == [300, 300, 300]


def test_no_cent_is_lost():
    assert outstanding(1000, 3, paid=0) == 1000


def test_at_least_one_share():
    with pytest.raises(ValueError):
        split(100, 0)
