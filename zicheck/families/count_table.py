"""A table of each gene's counts by their predicted means, which stands in for its cells.

Fits on it cost the same for any number of cells. Entries start in records or in a list (see
`maths.count_tables`), and are pooled into weighted rows whenever either is full.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from zicheck.families.rows import Rows, similar_sizes
from zicheck.maths import count_tables
from zicheck.maths.count_tables import BINS, DOUBLINGS, GENE_SHIFT, MOST_CELLS
from zicheck.maths.likelihood import COUNTS, OFFSET
from zicheck.maths.margins import narrow

_MOST_RECORDED_COUNTS = 32
_MOST_LISTED = 512  # entries for an average gene; its pooled rows take about as much memory
_ROWS_AT_ONCE = 2**17


@dataclass(frozen=True)
class TableLayout:
    """Each gene's totals over the cells. Estimates will do: they only affect size and speed."""

    cells: int
    totals: np.ndarray
    nonzeros: np.ndarray

    @cached_property
    def _ratio(self) -> np.ndarray:
        """P(k + 1) / P(k), if the gene's positive counts were geometric."""
        return (1 - self.nonzeros / np.maximum(self.totals, 1)).clip(0.05, 1 - 1e-9)

    @cached_property
    def recorded(self) -> np.ndarray:
        """How many counts, from 0 on, get records: those that are too frequent to list."""
        ones = self.nonzeros * (1 - self._ratio) * min(MOST_CELLS / self.cells, 1)
        more = np.log(np.maximum(2 * ones / BINS, 1e-9)) / -np.log(self._ratio)
        has_zeros = self.cells - self.nonzeros >= BINS / 2
        positives = np.floor(1 + more).clip(0, _MOST_RECORDED_COUNTS - 1).astype(np.int64)
        return positives + (has_zeros | (positives > 0))

    @property
    def lowest_bits(self) -> np.ndarray:
        """Bins are centred on the gene's mean count, or on 1 if that is less."""
        centre = (np.maximum(self.totals, 1) / self.cells).clip(max=1)
        return count_tables.first_bin_bits(centre / 2 ** (DOUBLINGS / 2))

    def nbytes(self, tables: int = 1) -> int:
        """The memory of one table, where the cells are divided among `tables` of them.

        The list is copied to be sorted. Once it is full, the pooled rows take as much again.
        """
        listed = self.nonzeros @ self._ratio ** np.maximum(self.recorded - 1, 0) / tables
        return 8 * int(
            BINS * self.recorded.sum() + min(2 * listed, 3 * _MOST_LISTED * len(self.totals))
        )


class CountTable:
    def __init__(self, layout: TableLayout) -> None:
        self._lowest, self._genes = layout.lowest_bits, len(layout.totals)
        self._starts = _starts(BINS * layout.recorded)
        self._records = np.zeros(self._starts[-1] + BINS, np.int64)
        self._fullest = 0  # no record holds more entries
        self._listed = [np.empty(0, np.uint64)]
        self._listed_starts: np.ndarray | None = None  # known while the list is one sorted array
        self._pooled = np.empty((0, 3), np.float32)  # count, weight and log mean
        self._pooled_starts = np.zeros(self._genes + 1, np.int64)

    @classmethod
    def of_cells(cls, counts: np.ndarray, exposure: np.ndarray) -> Self:
        """From counts and exposures [genes, cells]."""
        totals, nonzeros = counts.sum(axis=1), np.count_nonzero(counts, axis=1)
        table = cls(TableLayout(max(counts.shape[1], 1), totals, nonzeros))
        table.add(counts.T, np.broadcast_to(exposure, counts.shape).T)
        return table

    def add(self, counts: np.ndarray, mean: np.ndarray, strip: slice = slice(0, None)) -> None:
        """A block of cells, or its strips of genes from left to right. Means of 0 are left out."""
        if len(counts) > MOST_CELLS:
            self.add(counts[:MOST_CELLS], mean[:MOST_CELLS], strip)
            return self.add(counts[MOST_CELLS:], mean[MOST_CELLS:], strip)
        if strip.start == 0:
            if not self._has_room(len(counts), 0):
                self._pool()
            self._fullest += len(counts)
        listed = np.empty(counts.size, np.uint64)
        size = count_tables.tally_entries(
            narrow(counts), mean, strip.start, self._lowest, self._starts, self._records, listed
        )
        self._listed.append(listed[:size].copy())
        self._listed_starts = None

    def merge(self, other: Self) -> None:
        """Adds a table with the same layout."""
        listed = sum(map(len, other._listed))
        self._fullest, theirs = (count_tables.fullest(each._records) for each in (self, other))
        if len(other._pooled) or not self._has_room(theirs, listed):
            return self._pool(other)
        self._records += other._records
        self._fullest += theirs
        self._listed, self._listed_starts = self._listed + other._listed, None

    def batches(self, genes: np.ndarray | None = None) -> list[np.ndarray]:
        """These genes, by default all, in batches of a good size for `rows`."""
        genes = np.arange(self._genes) if genes is None else genes
        return [genes[some] for some in similar_sizes(self._most_rows()[genes], _ROWS_AT_ONCE)]

    def rows(self, genes: np.ndarray) -> Rows:
        """Threads may call this at once, after `batches`."""
        return _read([self], genes).pooled()

    def _has_room(self, cells: int, listed: int) -> bool:
        listed += sum(map(len, self._listed))
        return self._fullest + cells <= MOST_CELLS and listed <= _MOST_LISTED * self._genes

    def _most_rows(self) -> np.ndarray:
        """For each gene, before they are pooled. The first call after a change sorts the list."""
        if self._listed_starts is None:
            self._listed = [np.concatenate(self._listed)]
            self._listed[0].sort()
            firsts = np.arange(self._genes + 1, dtype=np.uint64) << np.uint64(GENE_SHIFT)
            starts = np.searchsorted(self._listed[0], firsts)
            used = np.searchsorted(np.flatnonzero(self._records != 0), self._starts)
            self._sizes = np.diff(2 * used + starts + self._pooled_starts)
            self._listed_starts = starts
        return self._sizes

    def _pool(self, *others: Self) -> None:
        """Replaces all that this table holds by the pooled rows of itself and the others."""
        tables = [self, *others]
        pieces: dict[int, np.ndarray] = {}
        sizes = np.sum([table._most_rows() for table in tables], axis=0)
        for genes in similar_sizes(sizes, _ROWS_AT_ONCE):
            rows = _read(tables, genes).pooled()
            counts = rows.data[:, COUNTS] / np.where(rows.weights > 0, rows.weights, 1)
            kept = np.stack([counts, rows.weights, rows.data[:, OFFSET]], -1, dtype=np.float32)
            for gene, own, length in zip(genes.tolist(), kept, rows.lengths.tolist(), strict=True):
                pieces[gene] = own[:length]
        self._listed, self._listed_starts = [np.empty(0, np.uint64)], None
        self._records[:], self._fullest = 0, 0
        ordered = [pieces[gene] for gene in range(self._genes)]
        self._pooled = np.concatenate(ordered)
        self._pooled_starts = _starts(list(map(len, ordered)))


def pooled_rows(counts: np.ndarray, exposure: np.ndarray) -> Rows:
    """From counts and exposures [genes, cells], by way of a table."""
    return CountTable.of_cells(counts, exposure).rows(np.arange(len(counts)))


def _read(tables: Sequence[CountTable], genes: np.ndarray) -> Rows:
    """The rows of these tables together. They lack a histogram until they are pooled."""
    size = np.sum([table._most_rows()[genes] for table in tables], axis=0).max(initial=1)
    data, lengths = np.zeros((len(genes), 4, size)), np.zeros(len(genes), np.int64)
    for table in tables:
        count_tables.read_entries(
            genes,
            table._lowest,
            table._starts,
            table._records,
            table._listed_starts,
            table._listed[0],
            table._pooled_starts,
            table._pooled,
            data,
            lengths,
        )
    return Rows(data, lengths, np.empty((len(genes), 2, 0)))


def _starts(sizes: np.ndarray | list[int]) -> np.ndarray:
    return np.append(0, np.cumsum(sizes))
