from instalments import split


def test_where_the_remainder_goes():
    assert split(1003, 4) == [250, 250, 250, 253]
    assert split(2, 3) == [0, 0, 2]


def test_a_refund_mirrors_its_charge():
    assert split(-1003, 4) == [-250, -250, -250, -253]
