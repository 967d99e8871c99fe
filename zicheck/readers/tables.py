"""CSV and TSV: one matrix, `table`, with any columns of annotations beside it."""

import gzip
import io
from collections.abc import Collection
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from zicheck.errors import InputError, listing
from zicheck.readers.delimited import NAME_HEADING, Grid, read_grid
from zicheck.readers.headings import columns_to_set_aside, rows_to_leave_out
from zicheck.readers.source import Axis, Element, Source, folded
from zicheck.storage.matrices import Matrix, in_memory, not_counts
from zicheck.storage.resources import Budget

_LISTED_COLUMNS = 30
_LEAST_NUMBERED_ROWS = 20  # fewer counts could run so by chance, or by hand
_LONGEST_LINE = 2**26


@dataclass(frozen=True)
class Headings:
    """What the options say about a table's columns."""

    annotations: Collection[str] = ()
    genes: Collection[str] = ()


def read_table(place: str, stream: Any, headings: Headings, budget: Budget) -> Source:
    """`stream` gives bytes, and can peek."""
    if stream.peek(2)[:2] == b"\x1f\x8b":
        stream = gzip.GzipFile(fileobj=stream)
    text = io.TextIOWrapper(stream, "utf-8-sig", newline="")
    try:
        grid = read_grid(place, iter(partial(text.readline, _LONGEST_LINE), ""), budget)
    except UnicodeError as error:
        advice = "Save a table as CSV UTF-8. docs/inputs.md lists the other formats that are read."
        raise InputError(place, "is neither UTF-8 text nor of a known format", advice) from error
    finally:
        text.detach()
    return _Table(place, grid).source(headings)


class _Table:
    def __init__(self, place: str, grid: Grid) -> None:
        self.place, self.grid = place, grid
        self.notes = grid.notes
        height, width = grid.numbers.shape
        self.header = grid.header or [f"V{column + 1}" for column in range(width)]
        summary = np.array(rows_to_leave_out(grid.first_column))
        # Where the first column holds labels, such as batches, it is no list of names.
        labels = summary.all() or len(set(np.array(grid.first_column)[summary])) < summary.sum()
        self.kept = np.flatnonzero(~summary | labels)
        if len(self.kept) < height:
            dropped = listing(np.array(grid.first_column)[summary])
            self.notes.append(f"Left out the rows of totals or annotations in {place}: {dropped}.")
        self.numbers = grid.numbers[self.kept] if len(self.kept) < height else grid.numbers
        self.filled = len(self.kept) - self._per_column(np.isnan(self.numbers.data))
        # A few words among numbers are slips, which must not turn a gene into an annotation.
        self.text = {j for j, words in grid.words.items() if len(words) > self.filled[j]}
        self.used = [
            column
            for column in range(width)
            if self.filled[column] or column in self.text or (grid.header and grid.header[column])
        ]
        if not self.used:
            raise InputError(place, "has no values", "Give a file that holds a table.")
        self.names = self._column_of_names()
        title = "" if self.names is None else self.header[self.names]
        self.rows = Axis(len(self.kept), title=title)
        if self.names is not None:
            self.rows = Axis.named(self._spelt(self.names).fillna("NA"), title=title)

    def _per_column(self, marked: np.ndarray) -> np.ndarray:
        return np.bincount(self.numbers.indices[marked], minlength=self.numbers.shape[1])

    def _column_of_names(self) -> int | None:
        first, grid = self.used[0], self.grid
        if len(self.used) == 1:
            return None
        repeats = len(set(grid.first_column)) < len(grid.lines)
        if grid.lacks_corner and repeats and first not in self.text:
            problem = "its header is one field short, but its first column cannot be row names"
            advice = "Give each column one heading; write decimals with a point."
            raise InputError(self.place, problem, advice)
        headed = [j for j in self.used if grid.header and NAME_HEADING.fullmatch(self.header[j])]
        texts = sorted(self.text)
        if found := [column for column in texts if column in headed]:
            if first in headed and first not in self.text:
                self.used.remove(first)  # R and pandas put row numbers before the names
            return found[0]
        labels = 2 * len(set(grid.first_column)) <= len(grid.lines) and first not in headed
        if (first in self.text and not labels) or (
            first in headed and not (repeats and self.header[first] == "X")
        ):
            return first
        return next((j for j in texts if self._spelt(j).is_unique), None)

    def _numbers(self, column: int) -> np.ndarray:
        return self.numbers[:, [column]].toarray()[:, 0]

    def _spelt(self, column: int) -> pd.Series:
        words = self.grid.words.get(column, {})
        values = zip(self.kept.tolist(), self._numbers(column).tolist(), strict=True)
        first = self.grid.first_column
        spelt = [
            words.get(row) or (None if x != x else first[row] if column == 0 else f"{x:.15g}")
            for row, x in values
        ]
        return pd.Series(spelt, dtype=object)

    def _refuse_words(self, columns: Collection[int]) -> None:
        for column in sorted(self.grid.words.keys() & columns):
            row, word = next(iter(self.grid.words[column].items()))
            where = f"line {self.grid.lines[row]}, column {self.header[column]}"
            advice = "Put a plain number there. If the column is an annotation, name it with --by."
            raise InputError(self.place, f"{where}: {word[:60]!r} is not a number", advice)

    def _column(self, column: int, named: bool) -> Element:
        """`named` as an annotation, it may mix words with numbers."""
        text = column in self.text or (named and column in self.grid.words)
        dtype = "text" if text else "bool" if column in self.grid.booleans else "float64"

        def read() -> pd.Series:
            if text:
                return self._spelt(column)
            self._refuse_words([column])
            values = pd.Series(self._numbers(column))
            if dtype == "bool" and values.dropna().isin((0, 1)).all():
                return values.astype("boolean" if values.hasnans else bool)
            whole = not not_counts(values.abs().to_numpy()).any()
            return values.astype(np.int64) if whole else values

        name = self.header[column]
        return Element(self.place, name, (self.rows,), dtype, read, "table", name)

    def source(self, headings: Headings) -> Source:
        named = {folded(name) for name in headings.annotations}
        columns = [column for column in self.used if column != self.names or self.header[column]]
        numeric = [j for j in columns if j != self.names and j not in self.text]
        inside = self._matrix_columns(numeric, named, headings.genes)
        outside = set(columns).difference(inside)
        if aside := [j for j in numeric if j in outside and folded(self.header[j]) not in named]:
            names = listing(self.header[column] for column in aside)
            self.notes.append(f"Columns taken as annotations, not counts: {names}.")
        elements = [
            self._column(column, folded(self.header[column]) in named)
            for column in columns
            if column in outside or len(inside) <= _LISTED_COLUMNS
        ]

        def lookup(name: str) -> Element | None:
            return self._column(self.header.index(name), False) if name in self.header else None

        def read() -> Matrix:
            self._refuse_words(inside)
            return in_memory(self.place, self.numbers[:, inside])

        if inside:
            names_inside = [self.header[column] for column in inside]
            across = Axis.named(names_inside) if self.grid.header else Axis(len(inside))
            dtype = "bool" if self.grid.booleans.issuperset(inside) else "float64"
            elements.insert(
                0, Element(self.place, "table", (self.rows, across), dtype, read, "table")
            )
        return Source(self.place, "table", elements, {"": ["table"]}, self.notes, lookup)

    def _matrix_columns(
        self, numeric: list[int], named: set[str], genes: Collection[str]
    ) -> list[int]:
        genes = {folded(name) for name in genes}
        chosen = {column for column in numeric if folded(self.header[column]) in genes}
        doubtful = set() if self.grid.booleans.issuperset(numeric) else set(self.grid.booleans)
        if chosen:  # a data frame with a response: measurements beside it are no genes
            doubtful.update(
                np.flatnonzero(self._per_column(not_counts(self.numbers.data))).tolist()
            )
        free = [column for column in numeric if folded(self.header[column]) not in named]
        aside = columns_to_set_aside([self.header[column] for column in free])
        doubtful.update(filter(self._identifies_rows, free))
        inside = [
            column
            for column, annotation in zip(free, aside, strict=True)
            if column in chosen or not (column in doubtful or annotation)
        ]
        return inside or free

    def _identifies_rows(self, column: int) -> bool:
        """By its heading; or, among the first columns, by running 0, 1, 2, ... or 1, 2, 3, ..."""
        if self.header[column] not in ("", "X") and NAME_HEADING.fullmatch(self.header[column]):
            return True
        if column > 1 or self.rows.size < _LEAST_NUMBERED_ROWS:
            return False
        values = self._numbers(column)
        return values[0] in (0, 1) and bool((np.diff(values) == 1).all())
