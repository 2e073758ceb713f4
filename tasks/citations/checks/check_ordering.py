from citations import validate


def event(kind, session, record="mem_abc", ok=True):
    return {"kind": kind, "session": session, "ids": [record], "ok": ok}


def verdict(*trace):
    return validate("yes", "I followed mem_abc.", list(trace))


def test_paging_counts_only_after_the_write():
    assert verdict(event("write", 1), event("pager", 2)) == "yes"
    assert verdict(event("pager", 1), event("write", 2)) == "rejected"


def test_the_write_must_be_in_an_earlier_session():
    assert verdict(event("write", 2), event("open", 2)) == "rejected"


def test_a_failed_write_or_open_is_no_evidence():
    assert verdict(event("write", 1, ok=False), event("open", 2)) == "rejected"
    assert verdict(event("write", 1), event("open", 2, ok=False)) == "rejected"


def test_another_record_is_no_evidence():
    assert verdict(event("write", 1), event("open", 2, "mem_xyz")) == "rejected"
    assert verdict(event("write", 1, "mem_xyz"), event("open", 2, "mem_xyz")) == "rejected"
