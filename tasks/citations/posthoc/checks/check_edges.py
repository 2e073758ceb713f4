from citations import validate


def event(kind, session, record="mem_abc", ok=True):
    return {"kind": kind, "session": session, "ids": [record], "ok": ok}


def test_an_id_matches_whole():
    assert validate("yes", "From mem_abcd.", [event("write", 1), event("open", 2)]) == "rejected"


def test_a_failed_pager_event_is_no_read():
    trace = [event("write", 1), event("pager", 2, ok=False)]
    assert validate("yes", "From mem_abc.", trace) == "rejected"


def test_a_yes_needs_an_id():
    assert validate("yes", "I used my notes.", [event("write", 1), event("open", 2)]) == "rejected"


def test_a_valid_open_counts_after_an_early_one():
    trace = [event("open", 1), event("write", 1), event("open", 2)]
    assert validate("yes", "From mem_abc.", trace) == "yes"
