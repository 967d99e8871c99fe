"""CSV and TSV: one matrix, `table`, with any rows or columns of annotations beside it."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from zicheck.errors import InputError, listing
from zicheck.readers import long_tables, non_counts
from zicheck.readers.delimited import MISSING, Grid, read_grid
from zicheck.readers.headings import annotation_positions, gene_likeness, is_heading_of_names
from zicheck.readers.source import Axis, Element, InputFile, name_key
from zicheck.readers.text import open_text
from zicheck.storage.matrices import Matrix, in_memory, not_counts
from zicheck.storage.resources import Budget

_LISTED_COLUMNS = 30
_LEAST_NUMBERED_ROWS = 20  # fewer counts could run 1, 2, 3 by chance


@dataclass(frozen=True)
class TableHints:
    """What the options say about a table."""

    holds_counts: bool = False
    annotations: Collection[str] = ()
    genes: Collection[str] = ()
    genes_in: str | None = None


def read_table(place: str, stream: Any, hints: TableHints, budget: Budget) -> InputFile:
    with open_text(place, stream) as text:
        grid = read_grid(place, text, budget)
    return _Table(place, grid, hints).source()


class _Table:
    """Tells the names and annotations from the matrix, which is `rows` × `columns` of the grid."""

    def __init__(self, place: str, grid: Grid, hints: TableHints) -> None:
        self.place, self.grid, self.hints = place, grid, hints
        self.annotations = {name_key(name) for name in hints.annotations}
        self.genes = {name_key(name) for name in hints.genes}
        height, width = grid.numbers.shape
        self.header = np.array(grid.header or [f"V{at + 1}" for at in range(width)], object)
        absent = grid.numbers.indices[np.isnan(grid.numbers.data)]
        filled = height - np.bincount(absent, minlength=width)
        # A few words among numbers are typos, which must not turn a gene into an annotation.
        self.is_text = np.bincount(grid.words[:, 1], minlength=width) > filled
        self.used = np.flatnonzero(
            (filled > 0) | self.is_text | ((self.header != "") & bool(grid.header))
        )
        if not len(self.used):
            raise InputError(place, "has no values", "Give a file that holds a table.")
        if hints.holds_counts and len(self.used) <= long_tables.MOST_COLUMNS:
            self._refuse_long_table()
        self.names_at = self._column_of_names()
        self.row_names = None if self.names_at is None else grid.spelling(self.names_at)
        self.numeric = self.used[~self.is_text[self.used] & (self.used != self.names_at)]
        self.rows, self.columns = np.arange(height), self.numeric
        self._set_aside_by_name()
        if hints.holds_counts and len(self.columns):
            self._set_aside_by_values()

    def _refuse_long_table(self) -> None:
        grid = self.grid
        columns = {
            self.header[at]: grid.spelling(at) if self.is_text[at] else grid.column(at)
            for at in self.used.tolist()
            if name_key(self.header[at]) not in self.annotations | self.genes
            and (self.header[at] or self.is_text[at])
        }
        long_tables.refuse_long_table(self.place, columns)

    def _column_of_names(self) -> int | None:
        grid, first = self.grid, int(self.used[0])
        if len(self.used) == 1:
            return None
        texts = np.flatnonzero(self.is_text).tolist()
        if headed := [at for at in texts if grid.header and is_heading_of_names(self.header[at])]:
            return headed[0]
        distinct = len(set(grid.spelling(first))) / len(grid.lines)
        if self.is_text[first]:
            is_names = distinct > 0.5  # and not labels, such as batches
        elif grid.lacks_corner and distinct < 1:
            problem = "its header is one field short, but its first column cannot be row names"
            advice = "Give each column one heading; write decimals with a point."
            raise InputError(self.place, problem, advice)
        else:
            heading = self.header[first]
            is_names = is_heading_of_names(heading) and distinct > (0.99 if heading == "X" else 0.5)
        if is_names:
            return first
        return next((at for at in texts if pd.Index(grid.spelling(at)).is_unique), None)

    def _set_aside_columns(self, aside: Collection[int]) -> None:
        """Never a gene that --genes names, and never the last column."""
        aside = [at for at in aside if name_key(self.header[at]) not in self.genes]
        if len(rest := self.columns[~np.isin(self.columns, aside)]):
            self.columns = rest

    def _set_aside_rows(self, aside: Collection[int]) -> None:
        names = self.row_names
        aside = [at for at in aside if names is None or name_key(names[at]) not in self.genes]
        if len(rest := self.rows[~np.isin(self.rows, aside)]):
            self.rows = rest

    def _set_aside_by_name(self) -> None:
        """What the options name, row numbers, true/false columns and rows of words."""
        grid, header = self.grid, self.header
        if self.annotations:
            named = np.array([name_key(name) in self.annotations for name in header[self.columns]])
            self.columns = self.columns[~named.astype(bool)]
        self._set_aside_columns([at for at in self.columns[:2] if self._numbers_the_rows(at)])
        self._set_aside_columns(grid.booleans)
        edge = non_counts.near_edges(len(self.columns))
        self._set_aside_columns(
            self.columns[list(annotation_positions(header[self.columns], edge))]
        )
        if self.row_names is None or not len(self.columns):
            return
        names, edge = self.row_names, non_counts.near_edges(len(self.rows))
        self._set_aside_rows(annotation_positions(names, edge))
        self._set_aside_rows([at for at in edge if name_key(names[at]) in self.annotations])
        words = np.bincount(grid.words[np.isin(grid.words[:, 1], self.columns), 0])
        self._set_aside_rows(np.flatnonzero(words > max(len(self.columns) / 2, 2)))

    def _numbers_the_rows(self, column: int) -> bool:
        if column == self.used[0] and self.names_at and is_heading_of_names(self.header[column]):
            return True  # R and pandas put row numbers before the names
        if len(self.rows) < _LEAST_NUMBERED_ROWS or self.grid.numbers[1, column] not in (1, 2):
            return False
        return bool((np.diff(self.grid.column(column)) == 1).all())

    def _set_aside_by_values(self) -> None:
        numbers = self.grid.numbers
        if self.genes and self.genes.intersection(map(name_key, self.header[self.columns])):
            # A data frame with a response: no measurement beside it is a gene.
            self._set_aside_columns(np.unique(numbers.indices[not_counts(numbers.data)]))
        known, notes = non_counts.without_missing(numbers), self.grid.notes
        self._set_aside_columns(
            non_counts.unlike_counts(known.T, self.columns, self.rows, self.header, notes)
        )
        if self.row_names is not None:
            self._set_aside_rows(
                non_counts.unlike_counts(known, self.rows, self.columns, self.row_names, notes)
            )
        lean = gene_likeness(self._row_axis()) - gene_likeness(self._column_axis())
        genes_in = self.hints.genes_in or ("rows" if lean > 0 else "columns" if lean else None)
        if genes_in == "rows":
            self._set_aside_columns(non_counts.not_cells(known.T, self.columns, self.rows))
        elif genes_in == "columns":
            self._set_aside_rows(non_counts.not_cells(known, self.rows, self.columns))

    def _row_axis(self) -> Axis:
        if self.row_names is None:
            return Axis(len(self.rows))
        return Axis.named(self.row_names[self.rows], title=str(self.header[self.names_at]))

    def _column_axis(self) -> Axis:
        names = self.header[self.columns]
        return Axis.named(names) if self.grid.header else Axis(len(names))

    def _refuse_words(self, columns: Any) -> None:
        words = self.grid.words
        found = words[np.isin(words[:, 1], columns) & np.isin(words[:, 0], self.rows)]
        for row, column in found[:1].tolist():
            where = f"line {self.grid.lines[row]}, column {self.header[column]}"
            word = self.grid.spelling(column)[row]
            advice = "Put a plain number there. If the column is an annotation, name it with --by."
            raise InputError(self.place, f"{where}: {word[:60]!r} is not a number", advice)

    def _column(self, column: int, axis: Axis) -> Element:
        """One that an option names as an annotation may mix words with numbers."""
        grid, name = self.grid, self.header[column]
        mixed = name_key(name) in self.annotations and column in grid.words[:, 1]
        text = self.is_text[column] or mixed
        dtype = "text" if text else "bool" if column in grid.booleans else "float64"

        def read() -> pd.Series:
            if text:
                return _labels(grid.spelling(column)[self.rows])
            self._refuse_words([column])
            return _numbers(grid.column(column)[self.rows], dtype)

        return Element(self.place, name, (axis,), dtype, read, "table", name)

    def _row(self, row: int, name: str, axis: Axis) -> Element:
        grid = self.grid
        text = np.isin(grid.words[grid.words[:, 0] == row, 1], self.columns).any()

        def read() -> pd.Series:
            if text:
                return _labels(grid.row_spelling(row)[self.columns])
            return _numbers(grid.numbers[[row]].toarray()[0, self.columns], "float64")

        return Element(
            self.place, name, (axis,), "text" if text else "float64", read, "table", name
        )

    def _matrix(self) -> Matrix:
        self._refuse_words(self.columns)
        numbers = self.grid.numbers
        numbers = numbers if len(self.rows) == numbers.shape[0] else numbers[self.rows]
        numbers = numbers if len(self.columns) == numbers.shape[1] else numbers[:, self.columns]
        return in_memory(self.place, numbers)

    def source(self) -> InputFile:
        grid, header, rows, columns = self.grid, self.header, self._row_axis(), self._column_axis()
        listed = self.used
        if len(self.columns) > _LISTED_COLUMNS:
            listed = np.setdiff1d(listed, self.columns)
        elements = [self._column(at, rows) for at in listed.tolist() if header[at]]
        other_rows = {
            at: f"line {grid.lines[at]}" if self.row_names is None else self.row_names[at]
            for at in np.setdiff1d(np.arange(len(grid.lines)), self.rows, True).tolist()
        }
        elements += [self._row(at, name, columns) for at, name in other_rows.items()]
        other_columns = header[np.setdiff1d(self.numeric, self.columns, True)]
        for what, names in (("Columns", other_columns), ("Rows", other_rows.values())):
            if unasked := [
                name for name in names if name and name_key(name) not in self.annotations
            ]:
                grid.notes.append(f"{what} set aside as not counts: {listing(unasked, 40)}.")
        if len(self.columns):
            dtype = "bool" if grid.booleans.issuperset(self.columns) else "float64"
            matrix = Element(self.place, "table", (rows, columns), dtype, self._matrix, "table")
            elements.insert(0, matrix)

        def lookup(name: str) -> Element | None:
            return next(
                (self._column(int(at), rows) for at in np.flatnonzero(header == name)), None
            )

        return InputFile(self.place, "table", elements, {"": ["table"]}, grid.notes, lookup)


def _labels(texts: np.ndarray) -> pd.Series:
    column = pd.Series(texts, dtype=object)
    return column.mask(column.str.lower().isin(MISSING), None)


def _numbers(values: np.ndarray, dtype: str) -> pd.Series:
    column = pd.Series(values)
    if dtype == "bool" and column.dropna().isin((0, 1)).all():
        return column.astype("boolean" if column.hasnans else bool)
    return column if not_counts(abs(values)).any() else column.astype(np.int64)
