"""Opens UTF-8 text, gzipped or not, and splits its lines into fields."""

import csv
import gzip
import io
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from zicheck.errors import InputError
from zicheck.storage.resources import reading

# What a file that is not UTF-8 text is, by its first bytes.
_OTHER_CONTENT = {
    (b"\xff\xfe", b"\xfe\xff"): "is UTF-16 text",
    (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"): "is a spreadsheet or an archive, not text",
}


@contextmanager
def open_text(place: str, stream: Any) -> Iterator[io.TextIOWrapper]:
    """`stream` gives bytes, and can peek."""
    if stream.peek(2).startswith(b"\x1f\x8b"):
        stream = gzip.GzipFile(fileobj=stream)
    advice = "Save it as UTF-8 text (in a spreadsheet: CSV UTF-8)."
    for starts, problem in _OTHER_CONTENT.items():
        if stream.peek(4).startswith(starts):
            raise InputError(place, problem, advice)
    text = io.TextIOWrapper(stream, "utf-8-sig")
    try:
        yield text
    except UnicodeError as error:
        advice += " docs/inputs.md lists the other formats that are read."
        raise InputError(place, "is neither UTF-8 text nor of a known format", advice) from error
    finally:
        text.detach()


def read_lines(place: str, path: Path) -> list[str]:
    """The lines that are not blank."""
    with reading(place), path.open("rb") as stream, open_text(place, stream) as text:
        return [line.rstrip("\n") for line in text if line.strip()]


def split_fields(lines: list[str], separator: str) -> list[list[str]]:
    lines = [line.strip() for line in lines] if separator == " " else lines
    return list(csv.reader(lines, delimiter=separator, skipinitialspace=True))


def usual_width(rows: list[list[str]]) -> int:
    """The commonest number of fields. A tie goes to the later rows, as titles come first."""
    return Counter(map(len, reversed(rows))).most_common(1)[0][0] if rows else 0


def find_separator(lines: list[str]) -> str:
    """The first candidate that splits most lines. Comments are ignored if there are others."""
    lines = [line for line in lines if not line.startswith("#")] or lines
    for separator in "\t;,| ":
        try:
            used = any(separator in line for line in lines)
            if used and usual_width(split_fields(lines, separator)) > 1:
                return separator
        except csv.Error:  # quotes that make sense only with another separator
            continue
    return "\t"
