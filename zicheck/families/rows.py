"""A batch of genes as weighted rows: one per cell, or a few per bin of the offset."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from zicheck.maths import pooling
from zicheck.maths.likelihood import COUNTS, OFFSET, POSITIVES, ZEROS

# In log offset and log count. It keeps a gene's likelihood ratio within 2% or 0.05.
_POOL_WIDTH = 0.25


class Entries(NamedTuple):
    """Equal positive counts of a gene, with the places where `Rows` holds them."""

    gene: np.ndarray
    value: np.ndarray
    number: np.ndarray
    exposure: np.ndarray
    positive_row: np.ndarray
    count_row: np.ndarray

    def where(self, chosen: np.ndarray) -> "Entries":
        return Entries(*(field[chosen] for field in self))


@dataclass(frozen=True)
class Rows:
    """The layout is that of `maths.likelihood`."""

    data: np.ndarray  # [genes, 4, rows]
    lengths: np.ndarray  # [genes]
    histogram: np.ndarray  # [genes, 2, values]

    @classmethod
    def of_cells(cls, counts: np.ndarray, exposure: np.ndarray) -> "Rows":
        """Counts [genes, cells], and exposures per cell or entry; those of 0 are left out."""
        used = exposure > 0
        if not used.all():
            counts = counts * used
        data = np.empty((len(counts), 4, counts.shape[1]))
        data[:, COUNTS], data[:, POSITIVES] = counts, counts > 0
        data[:, ZEROS] = (counts == 0) & used
        data[:, OFFSET] = np.log(np.where(used, exposure, 1), dtype=np.float64)
        return cls(data, np.full(len(counts), counts.shape[1]), _histogram(counts))

    def __len__(self) -> int:
        return len(self.data)

    def take(self, genes: np.ndarray) -> "Rows":
        return Rows(self.data[genes], self.lengths[genes], self.histogram[genes])

    @cached_property
    def weights(self) -> np.ndarray:
        return self.data[:, ZEROS] + self.data[:, POSITIVES]

    @cached_property
    def poisson_noise(self) -> np.ndarray:
        """1 / the mean positive count: an alpha well below it is lost in the Poisson's variance."""
        return (self.total(POSITIVES) + 1) / (self.total(COUNTS) + 1)

    def total(self, part: int) -> np.ndarray:
        return self.data[:, part].sum(axis=1)

    def constant(self) -> np.ndarray:
        """What `maths.likelihood` leaves out of the log-likelihood."""
        values, numbers = self.histogram[:, 0], self.histogram[:, 1]
        factorials = (numbers * gammaln(values + 1)).sum(axis=1)
        return np.vecdot(self.data[:, COUNTS], self.data[:, OFFSET]) - factorials

    def split(self, spread: np.ndarray) -> "Rows":
        """Each row as two halves whose exposures have this relative standard deviation.

        Without it, binning would bias the likelihood ratio more and more as cells grow.
        """
        data = np.repeat(self.data / 2, 2, axis=2)
        data[:, OFFSET, 0::2] = self.data[:, OFFSET] + np.log1p(spread)
        data[:, OFFSET, 1::2] = self.data[:, OFFSET] + np.log1p(-spread)
        return Rows(data, 2 * self.lengths, self.histogram)

    def pooled(self, width: float = _POOL_WIDTH) -> "Rows":
        """Fewer rows that give nearly the same fits, as long as there are no covariates."""
        genes, _, size = self.data.shape
        data, lengths = np.zeros(self.data.shape), np.empty(genes, np.int64)
        histogram = np.zeros((genes, 2, pooling.SMALL + size))
        work = np.zeros((pooling.CLASSES * pooling.OFFSET_BINS, pooling.SUMS)), np.empty(size, int)
        pooling.pool_rows(self.data, self.lengths, width, *work, data, lengths, histogram)
        longest = lengths.max(initial=1)
        used = histogram[:, 1, : pooling.SMALL + longest].any(axis=0)
        values = np.flatnonzero(used).max(initial=0)
        return Rows(data[..., :longest].copy(), lengths, histogram[..., : values + 1].copy())

    def positives_only(self) -> "Rows":
        """For rows that each stand for equal counts."""
        gene, cell = np.nonzero(self.data[:, POSITIVES] > 0)
        data = ragged(len(self), gene, *self.data[gene, :, cell].T)
        return Rows(data, np.bincount(gene, minlength=len(self)), self.histogram)

    def cell_entries(self) -> Entries:
        """For rows that are cells: all positive counts."""
        gene, cell = np.nonzero(self.data[:, COUNTS] > 0)
        count = self.data[gene, COUNTS, cell]
        exposure = np.exp(self.data[gene, OFFSET, cell])
        return Entries(gene, count, np.ones(len(gene)), exposure, cell, cell)

    def without(self, entries: Entries) -> "Rows":
        """Entries, in gene order, leave the sums and their rows' average exposures."""
        gene, data = entries.gene, self.data.copy()
        for part, row, weight in (
            (POSITIVES, entries.positive_row, entries.number),
            (COUNTS, entries.count_row, entries.number * entries.value),
        ):
            places, place = np.unique([gene, row], axis=1, return_inverse=True)
            before, offset = data[places[0], part, places[1]], data[places[0], OFFSET, places[1]]
            after = before - np.bincount(place, weight)
            rest = before * np.exp(offset) - np.bincount(place, weight * entries.exposure)
            average = np.maximum(rest / np.maximum(after, 1), np.exp(offset) / 2)
            data[places[0], part, places[1]] = after
            data[places[0], OFFSET, places[1]] = np.where(after > 0, np.log(average), offset)
        removed = ragged(len(self), gene, entries.value, -entries.number)
        return Rows(data, self.lengths, np.concatenate([self.histogram, removed], axis=2))


def _histogram(counts: np.ndarray) -> np.ndarray:
    ordered = np.sort(counts, axis=1)
    new = np.diff(ordered, axis=1, prepend=ordered.dtype.type(0)) > 0
    gene, start = np.nonzero(new)
    last = np.diff(gene, append=-1) != 0
    numbers = np.where(last, counts.shape[1], np.roll(start, -1)) - start
    return ragged(len(counts), gene, ordered[gene, start], numbers)


def ragged(genes: int, gene: np.ndarray, *columns: np.ndarray) -> np.ndarray:
    """Values in gene order as [genes, len(columns), the most of any gene], padded with 0."""
    place = np.arange(len(gene)) - np.searchsorted(gene, np.arange(genes))[gene]
    padded = np.zeros((genes, len(columns), place.max(initial=0) + 1))
    for number, values in enumerate(columns):
        padded[gene, number, place] = values
    return padded


def similar_sizes(sizes: np.ndarray, most_rows: int) -> list[np.ndarray]:
    """Positions in `sizes`, in batches that hold at most `most_rows` when padded, or one gene."""
    waiting, batches = np.argsort(-sizes, kind="stable"), []
    while len(waiting):
        batch, waiting = np.split(waiting, [max(most_rows // max(sizes[waiting[0]], 1), 1)])
        batches.append(batch)
    return batches
