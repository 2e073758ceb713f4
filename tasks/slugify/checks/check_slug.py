from slug import slugify


def test_runs_collapse():
    assert slugify("Salt & Pepper") == "salt-pepper"
    assert slugify("one--two---three") == "one-two-three"


def test_ends_are_trimmed():
    assert slugify("(Almost) ready?") == "almost-ready"


def test_plain_titles_are_unchanged():
    assert slugify("Release 2 notes") == "release-2-notes"
