"""Mergeable bins of each gene's offset: refits from them cost the same for any number of cells."""

from typing import NamedTuple

import numpy as np

from zicheck.families.rows import Entries, Rows, ragged
from zicheck.maths import offset_tables
from zicheck.maths.likelihood import COUNTS, OFFSET, POSITIVES, ZEROS
from zicheck.maths.margins import narrow
from zicheck.maths.offset_tables import KEPT, LARGE, MOST_CELLS, POSITION_BITS, SUMS
from zicheck.maths.simd import aligned_zeros

_DOUBLINGS_BELOW, _DOUBLINGS_ABOVE = 12, 8  # the gene's mean count
_BINS_AT_ONCE = 2**15
_POSITIONS = 2**POSITION_BITS


class OffsetGrid(NamedTuple):
    genes: np.ndarray  # columns of the blocks
    mean_counts: np.ndarray  # of those genes: where their bins are centred
    largest_count: int
    fine: bool = True  # 8 bins per doubling, or 2

    @property
    def shift(self) -> int:
        return 20 if self.fine else 22

    @property
    def bins(self) -> int:
        return (_DOUBLINGS_BELOW + _DOUBLINGS_ABOVE) << (23 - self.shift)

    @property
    def classes(self) -> int:
        """Of the counts' histogram. The last one takes what is above `largest_count`."""
        return (max(self.largest_count, 1).bit_length() << (24 - self.shift)) + 1

    @property
    def nbytes(self) -> int:
        return len(self.genes) * (8 * (LARGE + 1 + SUMS + KEPT) * self.bins + 16 * self.classes)

    def overflow_bytes(self, cells: int) -> int:
        """What the table that merges so many cells takes on top."""
        return (cells > MOST_CELLS) * len(self.genes) * self.bins * (LARGE + 1) * 3 * 8


class Binned(NamedTuple):
    rows: Rows
    spread: np.ndarray  # per row: the relative standard deviation of its exposures
    candidates: Entries  # all that can be outliers
    last_kept: np.ndarray  # per candidate: its bin holds smaller counts that were not remembered
    raised_to: np.ndarray  # per gene: the exposure that any below the bins were raised to, or 0
    overflows: np.ndarray  # per gene: exposures or counts lie above the bins


class OffsetTable:
    def __init__(self, grid: OffsetGrid, columns: int) -> None:
        self.grid, self._cells, genes = grid, 0, len(grid.genes)
        self._rows = np.full(columns, -1, dtype=np.int32)
        self._rows[grid.genes] = np.arange(genes)
        self._lowest = np.zeros(columns, dtype=np.int32)
        floor = (grid.mean_counts / 2**_DOUBLINGS_BELOW).astype(np.float32)
        self._lowest[grid.genes] = floor.view(np.int32) >> grid.shift << grid.shift
        self._entries = aligned_zeros(genes, grid.bins, LARGE + 1).view(np.int64)
        self._earlier: np.ndarray | None = None  # the fields of cells that left `_entries`
        self._large = aligned_zeros(genes, grid.bins, SUMS + KEPT)
        self._histogram = aligned_zeros(genes, grid.classes, 2)

    def add(self, counts: np.ndarray, exposure: np.ndarray, strip: slice = slice(0, None)) -> None:
        """A block of cells, or a strip of its genes. Entries with an exposure of 0 are left out."""
        if len(counts) > MOST_CELLS:
            self.add(counts[:MOST_CELLS], exposure[:MOST_CELLS], strip)
            return self.add(counts[MOST_CELLS:], exposure[MOST_CELLS:], strip)
        self._make_room(len(counts) * (strip.start == 0))
        offset_tables.tally_offsets(
            *(narrow(counts), exposure, self._rows[strip], self._lowest[strip], self.grid.shift),
            *(self._entries, self._large, self._histogram),
        )

    def _make_room(self, cells: int) -> None:
        if self._cells + cells > MOST_CELLS:
            if self._earlier is None:
                self._earlier = np.zeros((*self._entries.shape, 3))
            for some in self.batches():
                used = np.flatnonzero(self._entries[some])
                sums = offset_tables.fields(self._entries[some].take(used))
                self._earlier[some].reshape(-1, 3)[used] += sums
            self._entries[:], self._cells = 0, 0
        self._cells += cells

    def merge(self, other: "OffsetTable") -> None:
        """`other` is a task's table, of at most MOST_CELLS cells."""
        assert other._earlier is None
        self._make_room(other._cells)
        self._entries += other._entries
        self._histogram += other._histogram
        offset_tables.merge_large(self._large, other._large)

    def batches(self) -> list[slice]:
        step = _BINS_AT_ONCE // self.grid.bins
        return [slice(start, start + step) for start in range(0, len(self._entries), step)]

    def binned(self, genes: slice) -> Binned:
        """Three rows a bin (zeros, positives, summed counts), each at its own average exposure."""
        entries, size = self._entries[genes], len(self._entries[genes])
        used = entries.any(axis=2)
        if self._earlier is not None:
            used |= self._earlier[genes, :, :, 0].any(axis=2)
        gene, slot = np.nonzero(used)
        sums = offset_tables.fields(entries[gene, slot])
        if self._earlier is not None:
            sums += self._earlier[genes][gene, slot]
        number, position, large = sums[..., 0], sums[..., 1], self._large[genes][gene, slot]
        start_bits = self._lowest[self.grid.genes[genes]][gene] + (slot << self.grid.shift)
        start, stop = (
            (start_bits + step).astype(np.int32).view(np.float32).astype(float)
            for step in (0, 1 << self.grid.shift)
        )

        def exposure(positions: np.ndarray, weight: np.ndarray) -> np.ndarray:
            return start + (stop - start) * (positions / np.maximum(weight, 1) + 0.5) / _POSITIONS

        total, small = number.sum(axis=1), np.arange(LARGE)
        variance = offset_tables.variance_in_bin(sums.sum(axis=1))
        variance *= ((stop - start) / (stop + start) * 2) ** 2
        positives = total - number[:, 0]
        parts = {
            ZEROS: (number[:, 0], position[:, 0], number[:, 0]),
            POSITIVES: (positives, position[:, 1:].sum(axis=1), positives),
            COUNTS: (
                number[:, :LARGE] @ small + large[:, 0],
                position[:, :LARGE] @ small + large[:, 1],
                positives,
            ),
        }
        columns = np.zeros((5, len(gene), 3))
        for kind, (part, (weight, positions, members)) in enumerate(parts.items()):
            columns[part, :, kind] = weight
            columns[OFFSET, :, kind] = np.log(exposure(positions, weight))
            columns[4, :, kind] = np.sqrt(variance * (1 - 1 / np.maximum(members, 1)))
        used = columns[:OFFSET].any(axis=0)
        owner = np.broadcast_to(gene[:, None], used.shape)[used]
        data = ragged(size, owner, *columns[:, used])
        places = used.cumsum().reshape(used.shape) - 1 - np.searchsorted(owner, gene)[:, None]
        histogram = self._values(genes, gene, number)
        rows = Rows(data[:, :4].copy(), np.bincount(owner, minlength=size), histogram)

        # A bin's equal small counts are one candidate; its remembered large ones are one each.
        values, means = offset_tables.unpack(large[:, SUMS:])
        small_means = [exposure(position[:, value], number[:, value]) for value in small[1:]]
        values = np.column_stack([np.tile(small[1:], (len(gene), 1)), values])
        means = np.column_stack([*small_means, means])
        weights = np.column_stack([number[:, 1:LARGE], large[:, SUMS:] > 0])
        at, rank = np.nonzero(weights)
        candidates = Entries(
            gene[at],
            values[at, rank],
            weights[at, rank],
            means[at, rank],
            places[at, 1],
            places[at, 2],
        )
        last_kept = (rank == weights.shape[1] - 1) & (number[at, LARGE] > KEPT)
        raised_to = np.bincount(gene, start * (slot == 0), size)
        overflows = self._histogram[genes, -1, 0] > 0
        overflows[gene[slot == self.grid.bins - 1]] = True
        return Binned(rows, data[:, 4], candidates, last_kept, raised_to, overflows)

    def _values(self, genes: slice, gene: np.ndarray, number: np.ndarray) -> np.ndarray:
        """The histogram of the positive counts, given each bin's gene and numbers."""
        frequency, total = self._histogram[genes].transpose(2, 0, 1)
        small = np.column_stack([np.bincount(gene, each, len(total)) for each in number.T[1:LARGE]])
        frequency = np.hstack([small, frequency])
        total = np.hstack([small * np.arange(1, LARGE), total])
        used = np.nonzero(frequency)
        return ragged(len(small), used[0], total[used] / frequency[used], frequency[used])
