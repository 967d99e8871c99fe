"""The accumulator of each gene's whole distribution: its frequencies, variance and upper tail."""

from typing import Self

import numpy as np

from zicheck.maths.count_classes import (
    CLASS_STARTS,
    NEGLIGIBLE_TAIL,
    SUMMED_CLASSES,
    tally_listed,
    tally_tails,
)
from zicheck.maths.count_law import COUNT, GENE, list_entries, upper_tails
from zicheck.maths.entries import for_kernels
from zicheck.maths.flags import no_flags
from zicheck.maths.lanes import padded
from zicheck.maths.small_counts import (
    EXPECTED,
    EXTREME,
    OBSERVED,
    ROWS,
    SINGLE_COUNTS,
    SQUARE_VARIANCE,
    SQUARED_ERROR,
    VARIANCE,
)
from zicheck.passes.run import Run
from zicheck.passes.scan import Accumulator
from zicheck.passes.strips import Block, Strip

_MOST_WAITING = 2**15
_TAIL_CELLS = 10_000  # a sample of this size splits the expected large counts into their classes
_GOLDEN_RATIO = (5**0.5 - 1) / 2  # its multiples spread evenly, and follow no period in the cells


class ShapeSums(Accumulator):
    def __init__(self, run: Run) -> None:
        self._genes, self._tail_share = len(run.genes), _TAIL_CELLS / run.cells

    @property
    def nbytes(self) -> int:
        return 8 * (ROWS + 2 * len(CLASS_STARTS) + 1) * self._genes

    def start(self) -> None:
        self._sums = np.zeros((ROWS, self._genes))
        self._tails = np.zeros((len(CLASS_STARTS), padded(self._genes)))
        self._large = np.zeros((self._genes, len(CLASS_STARTS)), np.uint32)
        self.extreme_counts = np.zeros(self._genes, np.int64)

    def merge(self, later: Self) -> None:
        self._sums += later._sums
        self._tails += later._tails
        self._large += later._large
        self.extreme_counts += later.extreme_counts

    def add_block(self, block: Block) -> None:
        spread = np.arange(*block.span) * _GOLDEN_RATIO % 1
        self._tail_cells = np.flatnonzero(spread < self._tail_share)
        # Entries that are done one by one wait for those of the next strips, to save calls.
        self._unlikely: list[np.ndarray] = []
        self._long_tails: list[np.ndarray] = []

    def add_strip(self, strip: Strip) -> None:
        _, sums, listed = strip.likelihood
        self._sums[:, strip.columns] += sums
        unlikely = np.empty(listed.shape[1], np.intp)
        if number := tally_listed(listed, self._large[strip.columns], unlikely):
            _keep(listed[:, unlikely[:number]], strip, self._unlikely)

        given, long = strip.given, no_flags(*strip.folded.shape)
        parameters = given.mean, for_kernels(given.alpha, strip.folded.dtype), *strip.probabilities
        if number := tally_tails(
            self._tail_cells, *parameters, strip.columns.start, self._tails, long
        ):
            listed = list_entries(long, number, strip.counts, given.mean, given.alpha, given.pi)
            _keep(listed, strip, self._long_tails)
        waiting = sum(each.shape[1] for each in self._unlikely + self._long_tails)
        if waiting > _MOST_WAITING or strip.columns.stop == self._genes:
            self._add_extreme_counts()
            self._add_long_tails()

    def _add_extreme_counts(self) -> None:
        if self._unlikely:
            listed, self._unlikely = np.hstack(self._unlikely), []
            extreme = listed[GENE, upper_tails(listed) < EXTREME]
            np.add.at(self.extreme_counts, extreme.astype(np.intp), 1)

    def _add_long_tails(self) -> None:
        if not self._long_tails:
            return
        listed, self._long_tails = np.hstack(self._long_tails), []
        for row in range(SINGLE_COUNTS + SUMMED_CLASSES + 1, len(CLASS_STARTS)):
            listed[COUNT] = CLASS_STARTS[row]
            tails = upper_tails(listed)
            self._tails[row] += np.bincount(listed[GENE].astype(np.intp), tails, len(self._tails.T))
            if not (going_on := tails > NEGLIGIBLE_TAIL).all():
                listed = listed.compress(going_on, axis=1)
            if not listed.size:
                break

    @property
    def _classes(self) -> int:
        """The number of classes up to the last that any gene has or expects."""
        used = self._large.any(axis=0) | self._tails.any(axis=1)
        return 1 + int(np.flatnonzero(used).max(initial=SINGLE_COUNTS))

    @property
    def observed(self) -> np.ndarray:
        """The cells in each class of counts, [genes, classes]."""
        cells = self._large[:, : self._classes].astype(np.int64)
        cells[:, : SINGLE_COUNTS + 1] = self._sums[OBSERVED:EXPECTED].T
        return cells

    @property
    def expected(self) -> np.ndarray:
        """The same under the decoder."""
        sums = self._sums[EXPECTED:SQUARED_ERROR].T.clip(0)
        tails = self._tails[SINGLE_COUNTS : self._classes, : self._genes].T.clip(0)
        np.minimum.accumulate(tails, axis=1, out=tails)  # rounding may have left a rise
        tails[tails[:, 0] == 0, 0] = 1
        tails *= sums[:, -1:] / tails[:, :1]  # from the sample of cells to all
        tails[:, :-1] -= tails[:, 1:].copy()
        return np.hstack([sums[:, :-1], tails])

    @property
    def variance_ratio(self) -> np.ndarray:
        """Each gene's summed squared distances from the decoder's means, over their expectation."""
        squares, variance = self._sums[[SQUARED_ERROR, VARIANCE]]
        return squares / np.where(variance > 0, variance, np.nan)

    @property
    def variance_ratio_error(self) -> np.ndarray:
        """Its standard error if the decoder is right."""
        spread, variance = self._sums[[SQUARE_VARIANCE, VARIANCE]]
        return np.sqrt(spread) / np.where(variance > 0, variance, np.nan)


def _keep(listed: np.ndarray, strip: Strip, waiting: list[np.ndarray]) -> None:
    """With the genes numbered among all, not within the strip."""
    listed[GENE] += strip.columns.start
    waiting.append(listed)
