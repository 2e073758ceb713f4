"""Payment plans. Amounts are whole cents."""


def split(total, parts):
    """Divide a total into `parts` monthly shares."""
    if parts < 1:
        raise ValueError("a plan needs at least one share")
    share = int(total / parts)
    return [share] * parts


def outstanding(total, parts, paid):
    """What is still owed once the first `paid` shares are in."""
    return sum(split(total, parts)[paid:])
