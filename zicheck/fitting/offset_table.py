"""Mergeable bins of each gene's offset: refits from them cost the same for any number of cells."""

from typing import NamedTuple

import numpy as np

from zicheck.fitting.rows import Entries, Rows, ragged
from zicheck.maths import offset_tables
from zicheck.maths.likelihood import COUNTS, OFFSET, POSITIVES, ZEROS
from zicheck.maths.margins import narrow
from zicheck.maths.offset_tables import KEPT, LARGE, POSITION_BITS, SUMS
from zicheck.maths.simd import aligned_zeros

_DOUBLINGS_BELOW, _DOUBLINGS_ABOVE = 12, 8  # the gene's mean count
_BINS_AT_ONCE = 2**15
_POSITIONS = 2**POSITION_BITS
_INT32_CELLS = 2**31 // _POSITIONS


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
        return len(self.genes) * (
            (16 * (LARGE + 1) + 8 * (SUMS + KEPT)) * self.bins + 16 * self.classes
        )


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
        self._entries = aligned_zeros(genes, grid.bins, LARGE + 1, 2).view(np.int32)
        self._large = aligned_zeros(genes, grid.bins, SUMS + KEPT)
        self._histogram = aligned_zeros(genes, grid.classes, 2)

    def add(self, counts: np.ndarray, exposure: np.ndarray, strip: slice = slice(0, None)) -> None:
        """A block of cells, or a strip of its genes. Entries with an exposure of 0 are left out."""
        self._cells += len(counts) * (strip.start == 0)
        offset_tables.tally_offsets(
            *(narrow(counts), exposure, self._rows[strip], self._lowest[strip], self.grid.shift),
            *(self._entries, self._large, self._histogram),
        )

    def merge(self, other: "OffsetTable") -> None:
        self._cells += other._cells
        if self._cells >= _INT32_CELLS:
            self._entries = self._entries.astype(np.int64, copy=False)
        self._entries += other._entries
        self._histogram += other._histogram
        offset_tables.merge_large(self._large, other._large)

    def batches(self) -> list[slice]:
        step = _BINS_AT_ONCE // self.grid.bins
        return [slice(start, start + step) for start in range(0, len(self._entries), step)]

    def binned(self, genes: slice) -> Binned:
        """Three rows a bin (zeros, positives, summed counts), each at its own average exposure."""
        entries, large = self._entries[genes], self._large[genes]
        size, numbers = len(entries), entries[..., 0]
        gene, slot = np.nonzero(numbers.any(axis=2))
        number, position, square = entries[gene, slot, :, :3].astype(float).transpose(2, 0, 1)
        large = large[gene, slot]
        start_bits = self._lowest[self.grid.genes[genes]][gene] + (slot << self.grid.shift)
        start, stop = (
            (start_bits + step).astype(np.int32).view(np.float32).astype(float)
            for step in (0, 1 << self.grid.shift)
        )

        def exposure(positions: np.ndarray, weight: np.ndarray) -> np.ndarray:
            return start + (stop - start) * (positions / np.maximum(weight, 1) + 0.5) / _POSITIONS

        total, small = number.sum(axis=1), np.arange(LARGE)
        variance = (square.sum(axis=1) / total + 0.5) * _POSITIONS - (
            position.sum(axis=1) / total
        ) ** 2
        variance *= ((stop - start) / (stop + start) * 2 / _POSITIONS) ** 2
        variance = np.maximum(variance, 0) * total / np.maximum(total - 1, 1)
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
        rows = Rows(data[:, :4].copy(), np.bincount(owner, minlength=size), self._values(genes))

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
        overflows = numbers[:, -1].any(axis=1) | (self._histogram[genes, -1, 0] > 0)
        return Binned(rows, data[:, 4], candidates, last_kept, raised_to, overflows)

    def _values(self, genes: slice) -> np.ndarray:
        """The histogram of the positive counts."""
        small = self._entries[genes, :, 1:LARGE, 0].sum(axis=1)
        frequency, total = self._histogram[genes].transpose(2, 0, 1)
        frequency = np.hstack([small, frequency])
        total = np.hstack([small * np.arange(1, LARGE), total])
        used = np.nonzero(frequency)
        return ragged(len(small), used[0], total[used] / frequency[used], frequency[used])
