"""Accumulators of the decoder's average parameters, and of each cell's log-likelihood."""

from typing import Self

import numpy as np

from zicheck.maths.count_law import LOGLIK, fill_loglik, list_entries
from zicheck.maths.flags import flags_of
from zicheck.passes.run import Run
from zicheck.passes.scan import Accumulator
from zicheck.passes.strips import Block, Strip


class AverageParameters(Accumulator):
    """Each gene's alpha and pi, averaged over the cells."""

    def __init__(self, run: Run) -> None:
        self._cells, self._genes = run.cells, len(run.genes)

    @property
    def nbytes(self) -> int:
        return 16 * self._genes

    def start(self) -> None:
        self._sums = np.zeros((2, self._genes))

    def add_block(self, block: Block) -> None:
        for total, values in zip(self._sums, (block.given.alpha, block.given.pi), strict=True):
            if values is not None:
                total += values.sum(axis=0, dtype=float) * (len(block.library) / len(values))

    def merge(self, later: Self) -> None:
        self._sums += later._sums

    @property
    def alpha(self) -> np.ndarray:
        return self._sums[0] / self._cells

    @property
    def pi(self) -> np.ndarray:
        return self._sums[1] / self._cells

    @property
    def nb_alpha(self) -> np.ndarray:
        """The alpha of the plain NB that has the same mean and variance."""
        return (self.alpha + self.pi) / np.maximum(1 - self.pi, 1e-6)


class CellLikelihood(Accumulator):
    """Each cell's log-likelihood under the decoder as given, and its number of zeros."""

    def start(self) -> None:
        self._loglik: list[np.ndarray] = []
        self._zeros: list[np.ndarray] = []
        self.of_held_out_entries = 0.0

    def add_block(self, block: Block) -> None:
        self._loglik.append(np.zeros(len(block.library)))
        self._zeros.append(block.counts.shape[1] - np.diff(block.counts.indptr))

    def add_strip(self, strip: Strip) -> None:
        self._loglik[-1] += strip.likelihood.per_cell
        if (held_out := strip.block.held_out_entries) is not None:
            mask, given = held_out[:, strip.columns], strip.given
            flagged = flags_of(mask), int(np.count_nonzero(mask))
            listed = list_entries(*flagged, strip.counts, given.mean, given.alpha, given.pi)
            fill_loglik(listed, np.zeros(len(mask)))
            self.of_held_out_entries += listed[LOGLIK].sum()

    def merge(self, later: Self) -> None:
        self._loglik += later._loglik
        self._zeros += later._zeros
        self.of_held_out_entries += later.of_held_out_entries

    @property
    def loglik(self) -> np.ndarray:
        return np.concatenate(self._loglik)

    @property
    def observed_zeros(self) -> np.ndarray:
        return np.concatenate(self._zeros)
