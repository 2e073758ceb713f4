"""Turn a post's title into the last part of its URL."""

import re


def slugify(title):
    return re.sub(r"[^a-z0-9]", "-", title.lower())
