"""What the generated pages share."""


def one_line(text: str | None) -> str:
    return " ".join((text or "").split()).replace("|", "\\|")
