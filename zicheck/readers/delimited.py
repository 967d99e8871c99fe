"""Delimited text as people save it: finds the separator and the header, and parses the rows."""

import csv
import itertools
import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np
from scipy.sparse import csr_array, vstack

from zicheck.errors import InputError
from zicheck.storage.matrices import compressed
from zicheck.storage.resources import Budget

NAME_HEADING = re.compile(
    r"|unnamed: 0|(?-i:X)|\.\.\.1|_?index|ids?|names?|symbols?|(ensembl|entrez).*"
    r"|(gene|feature|transcript|target|var|cell|barcode|sample|spot|obs|row)s?"
    r"[ _.-]?(id|name|symbol|barcode|index|number)?s?",
    re.IGNORECASE,
)
_MISSING = frozenset(("", "na", "n/a", "#n/a", "<na>", "nan", "null"))
_BOOLEANS = {"true": 1.0, "false": 0.0}
_DECIMAL_COMMA = re.compile(r"[+-]?\d+,\d+([eE][+-]?\d+)?")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}(,\d{3}|\.000)")
_HEAD_LINES = 60
_BATCH = 500_000  # values


@dataclass
class Grid:
    """A table's rows. `numbers` has NaN for what is missing, and for what is in `words`."""

    header: list[str] | None
    lacks_corner: bool  # as R writes row names
    first_column: list[str] = field(default_factory=list)  # as it is spelt
    lines: list[int] = field(default_factory=list)
    numbers: csr_array = field(default_factory=lambda: csr_array((0, 0)))
    words: dict[int, dict[int, str]] = field(default_factory=lambda: defaultdict(dict))
    booleans: set[int] = field(default_factory=set)  # columns that have true or false
    notes: list[str] = field(default_factory=list)


def _number(text: str) -> float | None:
    """NaN for a missing value; None for a word."""
    text = text.strip().lower()
    if text in _MISSING:
        return math.nan
    if text in _BOOLEANS:
        return _BOOLEANS[text]
    try:  # Python would read the label 1_2 as 12
        plain = text.replace(",", ".") if _DECIMAL_COMMA.fullmatch(text) else text
        return None if "_" in text else float(plain)
    except ValueError:
        return None


def _filled(row: list[str]) -> int:
    return sum(bool(text.strip()) for text in row)


def _rows(lines: Iterable[str], separator: str) -> Iterator[tuple[int, list[str]]]:
    lines = ("" if line.startswith("```") else line.replace("\xa0", " ") for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    return ((reader.line_num, row) for row in reader if any(map(str.strip, row)))


def _usual_width(rows: list[list[str]]) -> int:
    """That of most rows; a tie goes to the later ones, as titles come first."""
    return Counter(map(len, reversed(rows))).most_common(1)[0][0] if rows else 0


def _separator(head: list[str]) -> str:
    for separator in "\t;,| ":
        try:
            if _usual_width([row for _, row in _rows(head, separator)]) > 1:
                return separator
        except csv.Error:  # quotes that make sense only with another separator
            continue
    return "\t"


def _counts_up(row: list[str]) -> bool:
    """As pandas and R number the columns that have no names."""
    return row in ([str(first + at) for at in range(len(row))] for first in (0, 1))


def _find_header(rows: list[list[str]], width: int) -> tuple[int | None, int]:
    """The position of the header, if there is one, and that of the first row of data."""
    full = [row for row in rows if len(row) == width][-5:]
    numeric = [
        column
        for column in range(min(width, 200))
        if 2 * sum(bool(r[column].strip()) and _number(r[column]) is not None for r in full)
        >= len(full)
    ]

    def is_data(row: list[str]) -> bool:
        values = [_number(row[column]) for column in numeric if column < len(row)]
        numbers = sum(value is not None and not math.isnan(value) for value in values)
        return numbers > values.count(None) and len(row) >= width - 1

    first = next((at for at, row in enumerate(rows) if is_data(row)), len(rows))
    columns = max(map(_filled, full))
    above = [at for at in range(first) if _filled(rows[at]) >= max(columns - 1, 1)]
    whole = [at for at in above if len(rows[at]) == width > 1 and rows[at][-1].strip()]
    if above:
        header = whole[0] if whole else above[-1] if first < len(rows) else above[0]
        return header, header + 1
    if first < len(rows):  # numbers as headings
        row = [text.strip() for text in rows[first]]
        # Under a few such headings, only values of another kind show that they are headings.
        unlike = not any(text.strip().isdigit() for each in rows[first + 1 :] for text in each)
        counting = _counts_up(row) and (width > 4 or (unlike and len(rows) > first + 2))
        if counting or len(row) < width or (width > 1 and NAME_HEADING.fullmatch(row[0])):
            return first, first + 1
    if above := [at for at in range(first) if len(rows[at]) == width < 2 * _filled(rows[at])]:
        return above[0], above[0] + 1  # with gaps
    return None, first if first < len(rows) else 0


def read_grid(place: str, lines: Iterator[str], budget: Budget) -> Grid:
    head: list[str] = []
    for line in lines:
        head.append(line)
        if len(head) >= _HEAD_LINES and sum(bool(each.strip()) for each in head) >= _HEAD_LINES:
            break
    if any("\0" in line for line in head):
        raise UnicodeError
    separator = _separator(head)
    rows = _rows(itertools.chain(head, lines), separator)
    top = list(itertools.islice(rows, _HEAD_LINES))
    if not top:
        raise InputError(place, "is empty", "Give a file that holds a table.")
    width = _usual_width([row for _, row in top])
    at, first = _find_header([row for _, row in top], width)
    header = None if at is None else [text.strip() for text in top[at][1]]
    if header and (header[0] + " ").startswith("# "):  # as NumPy writes it
        header = header[1:] if len(header) == width + 1 else [header[0][2:], *header[1:]]
    grid = Grid(header, header is not None and len(header) == width - 1)
    if header is None and width > 1 and _counts_up(row := top[first][1]):
        grid.notes.append(f"The first row of {place} ({', '.join(row)}) was taken as values.")
    if header is not None:
        if not width - 1 <= len(header) <= width and any(header[width:] or ["short"]):
            problem = f"its header has {len(header):,} fields, but its rows have {width:,}"
            raise InputError(place, problem, "Give each column one heading.")
        grid.header = [""] * grid.lacks_corner + header[:width]
    if titles := first if at is None else at:
        grid.notes.append(f"Passed over the text before line {top[titles][0]} of {place}.")
    _Parser(place, grid, width, separator, budget).parse(itertools.chain(top[first:], rows))
    return grid


class _Parser:
    def __init__(self, place: str, grid: Grid, width: int, separator: str, budget: Budget) -> None:
        self.place, self.grid, self.width, self.budget = place, grid, width, budget
        # 1,000 may be one or a thousand, and so may 1.000 among semicolons, until another
        # number shows that the mark is a decimal one.
        self.unproven = {",", "."} if separator == ";" else {","}
        self.doubts: dict[str, tuple[int, str]] = {}

    def parse(self, rows: Iterator[tuple[int, list[str]]]) -> None:
        grid, blocks, size = self.grid, [], 0
        values = (each for line, row in rows if (each := self._values(line, row)) is not None)
        while batch := list(itertools.islice(values, 1 + _BATCH // (self.width + 16))):
            blocks.append(compressed(np.array(batch)))
            size += 24 * blocks[-1].nnz + 100 * len(batch) * (1 + len(grid.words))
            advice = ", or convert it to .h5ad, which is streamed"
            self.budget.require(self.place, "this table", size, advice)
        if not blocks:
            raise InputError(self.place, "has no rows of data", "Give a file that holds a table.")
        for mark in self.unproven & self.doubts.keys():
            line, text = self.doubts[mark]
            problem = f"line {line}: the {mark!r} in {text} could mark thousands or decimals"
            raise InputError(self.place, problem, "Save numbers without thousands separators.")
        grid.numbers = vstack(blocks, "csr")

    def _values(self, line: int, row: list[str]) -> np.ndarray | None:
        grid = self.grid
        if row[0].startswith("#") and _filled(row) < self.width:
            return None
        if len(row) != self.width:
            if len(row) < self.width or _filled(row[self.width :]):
                problem = f"line {line} has {len(row):,} fields, where others have {self.width:,}"
                advice = "Mend or remove that line; if it is the last, the file may be cut short."
                raise InputError(self.place, problem, advice)
            del row[self.width :]
        grid.first_column.append(row[0].strip())
        grid.lines.append(line)
        # Columns known to need care are set aside, so that the rest can go at full speed.
        slow = {column: self._value(line, column, row[column]) for column in list(grid.words)}
        for column in slow:
            row[column] = "0"
        try:
            joined = "".join(row)
            if "_" in joined or any(mark in joined for mark in self.unproven):
                raise ValueError
            values = np.fromiter(map(float, row), np.float64, self.width)
        except ValueError:
            values = np.array([self._value(line, *entry) for entry in enumerate(row)])
        for column, value in slow.items():
            values[column] = value
        return values

    def _value(self, line: int, column: int, text: str) -> float:
        value, text = _number(text), text.strip()
        if value is None:
            self.grid.words[column][len(self.grid.lines) - 1] = text
            return math.nan
        if text.lower() in _BOOLEANS:
            self.grid.booleans.add(column)
        for mark in [mark for mark in self.unproven if mark in text]:
            if _GROUPED.fullmatch(text):
                self.doubts.setdefault(mark, (line, text))
            else:
                self.unproven.remove(mark)
        return value
