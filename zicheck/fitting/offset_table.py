"""Mergeable bins of each gene's offset: refits from them cost the same for any number of cells."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from zicheck.fitting.rows import Entries, Rows, compact
from zicheck.maths import offset_tables
from zicheck.maths.likelihood import COUNTS, OFFSET, POSITIVES, ZEROS
from zicheck.maths.offset_tables import KEPT, SUMS
from zicheck.maths.simd import aligned_zeros

_DOUBLINGS_BELOW, _DOUBLINGS_ABOVE = 14, 10  # the gene's mean count
_BINS_AT_ONCE = 2**15


class OffsetGrid(NamedTuple):
    genes: np.ndarray  # columns of the blocks
    mean_counts: np.ndarray  # of those genes: where their bins are centred
    largest_count: int
    fine: bool = True  # 8 bins per doubling, or 2

    @property
    def shift(self) -> int:
        return 20 if self.fine else 22

    @property
    def shapes(self) -> tuple[tuple[int, ...], ...]:
        per_doubling = 2 ** (23 - self.shift)
        bins = (_DOUBLINGS_BELOW + _DOUBLINGS_ABOVE) * per_doubling
        classes = 2 * per_doubling * max(self.largest_count, 1).bit_length()
        genes = len(self.genes)
        return (genes, bins, 4), (genes, bins, SUMS + KEPT), (genes, classes, 2)

    @property
    def nbytes(self) -> int:
        return 8 * sum(int(np.prod(shape)) for shape in self.shapes)


class Binned(NamedTuple):
    rows: Rows
    spread: np.ndarray  # per row: the relative standard deviation of its exposures
    largest: Entries  # all that can be outliers
    last_kept: np.ndarray  # per entry: its bin holds smaller counts that were not remembered
    lowest_exposure: np.ndarray  # per gene: the average in the open bin at the bottom
    overflows: np.ndarray  # per gene: the open bin at the top is in use


class OffsetTable:
    def __init__(self, grid: OffsetGrid, columns: int) -> None:
        self._shift = grid.shift
        self._rows = np.full(columns, -1, dtype=np.int32)
        self._rows[grid.genes] = np.arange(len(grid.genes))
        self._lowest = np.zeros(columns, dtype=np.int32)
        floor = (grid.mean_counts / 2**_DOUBLINGS_BELOW).astype(np.float32)
        self._lowest[grid.genes] = floor.view(np.int32) >> grid.shift
        self._entries, self._positives, self._histogram = (
            aligned_zeros(*shape) for shape in grid.shapes
        )

    def add(self, counts: csr_array, exposure: np.ndarray) -> None:
        """A block of cells. Entries with an exposure of 0 are left out."""
        offset_tables.tally_offsets(
            *(counts.indptr[:-1].copy(), counts.indptr[1:], counts.indices, counts.data),
            *(exposure, self._rows, self._lowest, self._shift),
            *(self._entries, self._positives, self._histogram),
        )

    def merge(self, other: "OffsetTable") -> None:
        self._entries += other._entries
        self._histogram += other._histogram
        offset_tables.merge_positives(self._positives, other._positives)

    def batches(self) -> list[slice]:
        step = _BINS_AT_ONCE // self._entries.shape[1]
        return [slice(start, start + step) for start in range(0, len(self._entries), step)]

    def binned(self, genes: slice) -> Binned:
        """Three rows a bin (zeros, positives, summed counts), each at its own average exposure."""
        entries, positives = self._entries[genes], self._positives[genes]
        number, exposure = entries[..., 0], entries[..., 1]
        parts = {
            ZEROS: (number - positives[..., 0], exposure - positives[..., 1]),
            POSITIVES: (positives[..., 0], positives[..., 1]),
            COUNTS: (positives[..., 2], positives[..., 3]),
        }
        used = np.concatenate([weight > 0 for weight, _ in parts.values()], axis=1)
        size, bins = number.shape
        variance = entries[..., 2] * number / np.maximum(exposure, 1e-100) ** 2 - 1
        variance = (variance * number / np.maximum(number - 1, 1)).clip(0, 0.25)
        data = np.zeros((size, 5, 3, bins))
        for kind, (part, (weight, total)) in enumerate(parts.items()):
            data[:, part, kind] = weight
            data[:, OFFSET, kind] = total / np.maximum(weight, 1)
            members = weight if part == ZEROS else positives[..., 0]
            data[:, 4, kind] = variance * (1 - 1 / np.maximum(members, 1))
        data, places = compact(data.reshape(size, 5, -1), used)
        data, spread = data[:, :4].copy(), np.sqrt(data[:, 4])
        data[:, OFFSET] = np.log(np.maximum(data[:, OFFSET], 1e-100))

        frequency, total = self._histogram[genes].transpose(2, 0, 1)
        values = np.stack([total / np.maximum(frequency, 1), frequency], axis=1)
        rows = Rows(data, used.sum(axis=1), compact(values, frequency > 0)[0])

        gene, slot, rank = np.nonzero(positives[..., SUMS:])
        count, mean = offset_tables.unpack(positives[gene, slot, SUMS + rank])
        largest = Entries(
            gene, count, mean, places[gene, bins + slot], places[gene, 2 * bins + slot]
        )
        last_kept = (rank == KEPT - 1) & (positives[gene, slot, 0] > KEPT)
        lowest = exposure[:, 0] / np.maximum(number[:, 0], 1)
        return Binned(rows, spread, largest, last_kept, lowest, number[:, -1] > 1)
