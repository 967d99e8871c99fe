"""A batch of genes as weighted rows: one per cell, or a few for each pool of similar cells."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy

from zicheck.maths import pooling
from zicheck.maths.likelihood import COUNTS, OFFSET, POSITIVES, ZEROS

# In log offset and log count. It keeps a gene's likelihood ratio within 2% or 0.05.
_POOL_WIDTH = 0.25


@dataclass(frozen=True)
class Rows:
    """The layout is that of `maths.likelihood`."""

    data: np.ndarray  # [genes, 4, rows], padded with zeros
    lengths: np.ndarray  # [genes]: the rows in use
    histogram: np.ndarray  # [genes, 2, values]: the positive counts, and how often each occurs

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
        """1 / the mean positive count. An alpha well below it adds little to Poisson variance."""
        return (self.total(POSITIVES) + 1) / (self.total(COUNTS) + 1)

    def total(self, part: int) -> np.ndarray:
        return self._totals[:, part]

    @cached_property
    def _totals(self) -> np.ndarray:
        return self.data[:, :OFFSET] @ np.ones(self.data.shape[2])

    def constant(self) -> np.ndarray:
        """What `maths.likelihood` leaves out of the log-likelihood."""
        values, numbers = self.histogram[:, 0], self.histogram[:, 1]
        factorials = (numbers * scipy.special.gammaln(values + 1)).sum(axis=1)
        return np.vecdot(self.data[:, COUNTS], self.data[:, OFFSET]) - factorials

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
        gene, cell = np.nonzero(self.data[:, POSITIVES] > 0)
        data = ragged(len(self), gene, *self.data[gene, :, cell].T)
        return Rows(data, np.bincount(gene, minlength=len(self)), self.histogram)

    def without(self, gene: np.ndarray, row: np.ndarray) -> "Rows":
        """Without these rows of positive counts, given in the order of their genes."""
        data, number = self.data.copy(), self.data[gene, POSITIVES, row]
        removed = ragged(len(self), gene, data[gene, COUNTS, row] / number, -number)
        data[gene, COUNTS, row] = data[gene, POSITIVES, row] = 0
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
