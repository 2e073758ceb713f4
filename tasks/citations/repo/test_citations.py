from citations import validate


def event(kind, session, record="mem_abc", ok=True):
    return {"kind": kind, "session": session, "ids": [record], "ok": ok}


def test_write_then_open_is_confirmed():
    assert validate("yes", "See mem_abc.", [event("write", 1), event("open", 2)]) == "yes"


def test_a_write_alone_is_rejected():
    assert validate("yes", "See mem_abc.", [event("write", 1)]) == "rejected"


def test_an_open_before_the_write_is_rejected():
    assert validate("yes", "See mem_abc.", [event("open", 1), event("write", 2)]) == "rejected"


def test_other_claims_stay_as_they_are():
    assert validate("no", "Done.", []) == "no"
    assert validate("unknown", "Perhaps mem_abc.", []) == "unknown"
