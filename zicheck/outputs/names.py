"""Users' names, made safe to show."""

import re

# Control codes, line separators, marks that reorder text, and bytes that were not UTF-8.
_UNPRINTABLE = re.compile("[\0-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def printable(text: object, keep: str = "") -> str:
    """With control characters spelled out, so that a name cannot steer a terminal."""
    return _UNPRINTABLE.sub(lambda m: m[0] if m[0] in keep else ascii(m[0])[1:-1], str(text))


def shortened(text: object, length: int) -> str:
    """For a label. Both ends stay, since names that share a prefix differ at the end."""
    name, half = printable(text), (length - 1) // 2
    return name if len(name) <= length else f"{name[:half]}…{name[-half:]}"
