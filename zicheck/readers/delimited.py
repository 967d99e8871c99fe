"""Delimited text: finds the header in the first lines, and has NumPy parse the rest."""

import itertools
import math
import re
import warnings
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TextIO

import numpy as np
from scipy.sparse import csr_array, vstack

from zicheck.errors import InputError
from zicheck.readers.headings import is_heading_of_names
from zicheck.readers.text import find_separator, split_fields, usual_width
from zicheck.storage.matrices import compressed
from zicheck.storage.resources import Budget

MISSING = ("", "na", "n/a", "#n/a", "<na>", "nan", "null")
_BOOLEANS = {"true": 1.0, "false": 0.0}
_CONSTANTS = dict.fromkeys(MISSING, math.nan) | _BOOLEANS
_NUMBER = re.compile(r"[+-]?((\d+[.,]?\d*|\.\d+)(e[+-]?\d+)?|inf(inity)?)", re.ASCII)
_FIRST_CHARACTERS = ["", *"0123456789+-.#<nNtTfFiI"]  # of a number or a constant
_INTEGER = re.compile(r" *[+-]?\d{1,9} *", re.ASCII)
_OPEN_FIELD = re.compile(r'(^|[\t;,| ])"[^"]*$')
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}(,\d{3}|\.000)")
_HEAD_LINES, _LONG_LINE = 60, 2_000
_BATCH_CHARACTERS = 2**19
_LONGEST_LINE = 2**26

_Lines = tuple[np.ndarray, list[str]]  # line numbers, and the lines


@dataclass
class Grid:
    """A table's body. `numbers` has NaN for missing values and for words."""

    header: list[str] | None
    lacks_corner: bool  # as R writes row names
    notes: list[str]
    numbers: csr_array = field(init=False)
    lines: np.ndarray = field(init=False)  # each row's line number
    words: np.ndarray = field(init=False)  # the row and the column of each word
    booleans: set[int] = field(default_factory=set)  # columns that have true or false
    # The text of the first column and of those with words, by the first row of each batch.
    texts: dict[int, dict[int, np.ndarray]] = field(default_factory=lambda: defaultdict(dict))

    def column(self, column: int) -> np.ndarray:
        return self.numbers[:, [column]].toarray()[:, 0]

    def spelling(self, column: int) -> np.ndarray:
        """A column as text."""
        parts = self.texts.get(column, {})
        if sum(map(len, parts.values())) == len(self.lines):
            return np.concatenate(list(parts.values()))
        spelt = _as_written(self.column(column))
        for start, part in parts.items():
            spelt[start : start + len(part)] = part
        return spelt

    def row_spelling(self, row: int) -> np.ndarray:
        spelt = _as_written(self.numbers[[row]].toarray()[0])
        for column, parts in self.texts.items():
            for start, part in parts.items():
                if start <= row < start + len(part):
                    spelt[column] = part[row - start]
        return spelt


def _as_written(numbers: np.ndarray) -> np.ndarray:
    return np.array(["" if math.isnan(x) else f"{x:.15g}" for x in numbers.tolist()], object)


def _number(text: str) -> float | None:
    """NaN for a missing value; None for a word."""
    text = text.strip().lower()
    return float(text.replace(",", ".")) if _NUMBER.fullmatch(text) else _CONSTANTS.get(text)


def _numbers(texts: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """Their values, and which are words. The first letter rules out most names."""
    numbers, is_word = np.full(len(texts), np.nan), np.ones(len(texts), bool)
    for at in np.flatnonzero(np.isin(np.array(texts, "U1"), _FIRST_CHARACTERS)).tolist():
        if (value := _number(texts[at])) is not None:
            numbers[at], is_word[at] = value, False
    return numbers, is_word


def _filled(row: list[str]) -> int:
    return sum(map(bool, map(str.strip, row)))


def _counts_up(row: list[str]) -> bool:
    """Whether it runs 0, 1, 2 or 1, 2, 3, as pandas and R number unnamed columns."""
    return row[0] in ("0", "1") and row == [str(at) for at, _ in enumerate(row, int(row[0]))]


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
    above = [at for at in above if not rows[at][0].startswith("#")] or above
    whole = [at for at in above if len(rows[at]) == width > 1 and rows[at][-1].strip()]
    if above:
        header = whole[0] if whole else above[-1] if first < len(rows) else above[0]
        return header, header + 1
    if first < len(rows):  # the headings may be numbers
        row = [text.strip() for text in rows[first]]
        # A short run 0, 1, 2 could be counts, unless no value below it is a whole number.
        unlike = not any(text.strip().isdigit() for each in rows[first + 1 :] for text in each)
        counting = _counts_up(row) and (width > 4 or (unlike and len(rows) > first + 2))
        if counting or len(row) < width or (width > 1 and is_heading_of_names(row[0])):
            return first, first + 1
    if above := [at for at in range(first) if len(rows[at]) == width < 2 * _filled(rows[at])]:
        return above[0], above[0] + 1  # some headings are empty
    return None, first if first < len(rows) else 0


def _join_broken_fields(lines: list[str]) -> None:
    """Puts a row with a line break inside quotes on its first line, and blanks the others."""
    unpaired = [at for at, line in enumerate(lines) if line.count('"') % 2]
    for first, last in zip(unpaired[::2], unpaired[1::2], strict=False):
        if _OPEN_FIELD.search(lines[first]):
            lines[first : last + 1] = [" ".join(lines[first : last + 1])] + [""] * (last - first)


def _batches(text: TextIO) -> Iterator[_Lines]:
    """The lines, without blank rows or the fences of a table pasted from Markdown."""
    done = 0
    while chunk := text.read(_BATCH_CHARACTERS) + text.readline(_LONGEST_LINE):
        if "\0" in chunk:
            raise UnicodeError
        lines = chunk.replace("\xa0", " ").removesuffix("\n").split("\n")
        if '"' in chunk:
            _join_broken_fields(lines)
        filled = [line.lstrip(" \t,;|")[:3] not in ("", "```") for line in lines]
        yield done + 1 + np.flatnonzero(filled), list(itertools.compress(lines, filled))
        done += len(lines)


def read_grid(place: str, text: TextIO, budget: Budget) -> Grid:
    batches = _batches(text)
    numbers = np.empty(0, int)
    lines: list[str] = []
    while len(lines) < 8 and (batch := next(batches, None)):
        numbers, lines = np.append(numbers, batch[0]), lines + batch[1]
    if not lines:
        raise InputError(place, "is empty", "Give a file that holds a table.")
    # Of a wide table, only the lines up to its fourth long one.
    long = np.cumsum([len(line) > _LONG_LINE for line in lines[:_HEAD_LINES]])
    head = lines[: np.count_nonzero(long <= 4)]
    separator = find_separator(head)
    rows = [split_fields([line], separator)[0] for line in head]
    width = usual_width([row for row in rows if not row[0].startswith("#")] or rows)
    at, first = _find_header(rows, width)
    header = None if at is None else [text.strip() for text in rows[at]]
    if header and (header[0] + " ").startswith("# "):  # as NumPy writes it
        header = header[1:] if len(header) == width + 1 else [header[0][2:], *header[1:]]
    grid = Grid(header, header is not None and len(header) == width - 1, [])
    if header is None and width > 1 and _counts_up(row := rows[first]):
        grid.notes.append(f"The first row of {place} ({', '.join(row)}) was taken as values.")
    if header is not None:
        if not width - 1 <= len(header) <= width and any(header[width:] or ["short"]):
            problem = f"its header has {len(header):,} fields, but its rows have {width:,}"
            raise InputError(place, problem, "Give each column one heading.")
        grid.header = [""] * grid.lacks_corner + header[:width]
    if titles := first if at is None else at:
        grid.notes.append(f"Skipped the text before line {numbers[titles]} of {place}.")
    parser = _Parser(place, grid, width, separator)
    parser.learn_types(rows[first : first + 3])
    parser.parse(itertools.chain([(numbers[first:], lines[first:])], batches), budget)
    return grid


class _Parser:
    """Calls `numpy.loadtxt` on a batch of lines at a time, and keeps the non-zero values.

    A column that holds anything but plain numbers is loaded as codes for its distinct texts.
    """

    def __init__(self, place: str, grid: Grid, width: int, separator: str) -> None:
        self.place, self.grid, self.width, self.separator = place, grid, width, separator
        self.dtype: type = np.int32  # parsed more than twice as fast as floats
        self.coded = np.arange(width) == 0
        # 1,000 may be one or a thousand, and so may 1.000 among semicolons, until another
        # number shows that the mark is a decimal one.
        self.unclear_marks = {",", "."} if separator == ";" else {","}
        self.examples: dict[str, tuple[int, str]] = {}

    def learn_types(self, rows: list[list[str]]) -> None:
        for row in rows:
            texts = set(itertools.filterfalse(_INTEGER.fullmatch, set(row[1 : self.width])))
            plain = {
                text
                for text in texts
                if _NUMBER.fullmatch(text.strip().lower()) and self.unclear_marks.isdisjoint(text)
            }
            if plain:
                self.dtype = np.float64
            if others := texts - plain:
                self.coded[[at for at, text in enumerate(row[: self.width]) if text in others]] = 1

    def parse(self, batches: Iterator[_Lines], budget: Budget) -> None:
        grid, blocks, lines, words, height, size = self.grid, [], [], [], 0, 0
        for numbers, batch in map(self._without_comments, batches):
            if not batch:
                continue
            try:
                values, texts = self._load(batch)
            except ValueError:
                self.learn_types(self._checked_rows(numbers, batch))
                values, texts = self._load(batch)
            block, found = self._decode(values, texts, height, numbers)
            blocks.append(block)
            words.append(found)
            lines.append(numbers[: len(values)])
            height += len(values)
            size += 24 * block.nnz + len(values) * 100 + found.size * 50
            advice = ", or convert it to .h5ad, which is streamed"
            budget.require(self.place, "this table", size, advice)
        if not blocks:
            raise InputError(self.place, "has no rows of data", "Give a file that holds a table.")
        for mark in self.unclear_marks & self.examples.keys():
            line, text = self.examples[mark]
            problem = f"line {line}: the {mark!r} in {text} could mark thousands or decimals"
            raise InputError(self.place, problem, "Save numbers without thousands separators.")
        grid.numbers = vstack(blocks, "csr")
        grid.lines, grid.words = np.concatenate(lines), np.concatenate(words)

    def _without_comments(self, batch: _Lines) -> _Lines:
        """A full row is data even if it starts with #, as a spreadsheet's #N/A does."""
        numbers, lines = batch
        kept = [
            line[0] != "#" or _filled(split_fields([line], self.separator)[0]) == self.width
            for line in lines
        ]
        return batch if all(kept) else (numbers[kept], list(itertools.compress(lines, kept)))

    def _load(self, lines: list[str]) -> tuple[np.ndarray, list[str]]:
        """The values or codes, and the text of each code."""
        codes = defaultdict(itertools.count(1).__next__, {"0": 0})
        with warnings.catch_warnings(action="error"):  # NumPy 2.2 would only warn of 0.5 as int32
            values: np.ndarray = np.loadtxt(
                lines,
                self.dtype,
                comments=None,
                delimiter=self.separator.strip(" ") or None,
                converters=dict.fromkeys(np.flatnonzero(self.coded).tolist(), codes.__getitem__),
                quotechar='"',
                ndmin=2,
            )
        if values.shape[1] != self.width:
            raise ValueError(f"rows of {values.shape[1]} fields")
        return values, [text.strip(' \t"') for text in codes]

    def _checked_rows(self, numbers: np.ndarray, lines: list[str]) -> list[list[str]]:
        """Refuses a row of another width, unless it only has separators to spare."""
        rows = split_fields(lines, self.separator)
        for at, row in enumerate(rows):
            if len(row) < self.width or _filled(row[self.width :]):
                problem = (
                    f"line {numbers[at]} has {len(row):,} fields, where others have {self.width:,}"
                )
                advice = "Mend or remove that line; if it is the last, the file may be cut short."
                raise InputError(self.place, problem, advice)
            lines[at] = lines[at].rsplit(self.separator, len(row) - self.width)[0]
        return rows

    def _decode(
        self, values: np.ndarray, texts: list[str], start: int, lines: np.ndarray
    ) -> tuple[csr_array, np.ndarray]:
        """The batch with numbers in place of its codes, and where its words are."""
        columns = np.flatnonzero(self.coded)
        codes = values[:, columns].astype(np.intp)
        numbers, is_word = _numbers(texts)
        spelt, words = np.array(texts, object), is_word[codes]
        for at in np.flatnonzero(words.any(axis=0) | (columns == 0)):
            self.grid.texts[int(columns[at])][start] = spelt[codes[:, at]]
        booleans = [at for at in np.flatnonzero(~is_word) if texts[at].lower() in _BOOLEANS]
        self.grid.booleans.update(columns[np.isin(codes, booleans).any(axis=0)].tolist())
        for at in np.flatnonzero(np.isfinite(numbers)):
            for mark in self.unclear_marks.intersection(texts[at]):
                if not _THOUSANDS.fullmatch(texts[at]):
                    self.unclear_marks.remove(mark)
                elif mark not in self.examples:
                    self.examples[mark] = lines[np.argwhere(codes == at)[0, 0]], texts[at]
        block = compressed(values)
        block.data = block.data.astype(np.float64, copy=False)
        coded = np.flatnonzero(self.coded.take(block.indices))
        block.data[coded] = numbers[block.data[coded].astype(np.intp)]
        rows, among_coded = np.nonzero(words)
        return block, np.column_stack([start + rows, columns[among_coded]])
