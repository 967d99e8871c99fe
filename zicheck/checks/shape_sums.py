"""The accumulator of each gene's whole distribution: its frequencies, variance and upper tail."""

from typing import Self

import numpy as np

from zicheck.maths import count_classes
from zicheck.maths.count_classes import (
    CLASS_STARTS,
    EXPECTED,
    NEGLIGIBLE_TAIL,
    OBSERVED,
    SINGLE_COUNTS,
    SQUARE_VARIANCE,
    SQUARED_ERROR,
    SUMMED_CLASSES,
    VARIANCE,
    class_of,
)
from zicheck.maths.count_law import ListedEntries
from zicheck.maths.entries import EXTREME, kernel_parameters
from zicheck.maths.lanes import padded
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
        return 8 * (count_classes.ROWS + 2 * len(CLASS_STARTS) + 1) * self._genes

    def start(self) -> None:
        self._sums = np.zeros((count_classes.ROWS, padded(self._genes)))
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
        self._large_counts: list[tuple[ListedEntries, np.ndarray, np.ndarray]] = []
        self._long_tails: list[ListedEntries] = []
        self._waiting = 0

    def add_strip(self, strip: Strip) -> None:
        given, first = strip.given, strip.columns.start
        alpha, pi = kernel_parameters(given.alpha, given.pi)
        count_classes.tally_small_counts(
            strip.counts, given.mean, alpha, pi, *strip.probabilities, first, self._sums
        )
        _, large, counts, loglik = strip.likelihood
        self._large_counts.append((large._replace(gene=large.gene + first), counts, loglik))

        positions = np.empty(len(self._tail_cells) * given.mean.shape[1], np.int64)
        number = count_classes.tally_tails(
            self._tail_cells, given.mean, alpha, *strip.probabilities, first, self._tails, positions
        )
        long = ListedEntries.at(positions[:number], given.mean, given.alpha, given.pi)
        self._long_tails.append(long._replace(gene=long.gene + first))
        self._waiting += len(counts) + number
        if self._waiting > _MOST_WAITING or strip.columns.stop == self._genes:
            self._add_large_counts()
            self._add_long_tails()
            self._large_counts, self._long_tails, self._waiting = [], [], 0

    def _add_large_counts(self) -> None:
        parts, counts, loglik = zip(*self._large_counts, strict=True)
        listed, y, log_p = ListedEntries.joined([*parts]), *map(np.concatenate, (counts, loglik))
        np.add.at(
            self._large.reshape(-1), listed.gene * len(CLASS_STARTS) + class_of(y), np.uint32(1)
        )
        # A tail is at least the probability of its first count. Impossible counts are skipped.
        unlikely = (log_p < np.log(EXTREME)) & (log_p > -np.inf) & (y > listed.mean)
        listed = listed.only(unlikely)
        np.add.at(self.extreme_counts, listed.gene[listed.upper_tail(y[unlikely]) < EXTREME], 1)

    def _add_long_tails(self) -> None:
        listed = ListedEntries.joined(self._long_tails)
        for row in range(SINGLE_COUNTS + SUMMED_CLASSES + 1, len(CLASS_STARTS)):
            if not len(listed.gene):
                break
            tail = listed.upper_tail(CLASS_STARTS[row])
            np.add.at(self._tails[row], listed.gene, tail)
            listed = listed.only(tail > NEGLIGIBLE_TAIL)

    @property
    def _classes(self) -> int:
        """The number of classes up to the last that any gene has or expects."""
        used = self._large.any(axis=0) | self._tails.any(axis=1)
        return 1 + int(np.flatnonzero(used).max(initial=SINGLE_COUNTS))

    @property
    def observed(self) -> np.ndarray:
        """The cells in each class of counts, [genes, classes]."""
        cells = self._large[:, : self._classes].astype(np.int64)
        cells[:, : SINGLE_COUNTS + 1] = self._sums[OBSERVED:EXPECTED, : self._genes].T
        return cells

    @property
    def expected(self) -> np.ndarray:
        """The same under the decoder."""
        sums = self._sums[EXPECTED:SQUARED_ERROR, : self._genes].T.clip(0)
        tails = self._tails[SINGLE_COUNTS : self._classes, : self._genes].T.clip(0)
        np.minimum.accumulate(tails, axis=1, out=tails)  # rounding may have left a rise
        tails[tails[:, 0] == 0, 0] = 1
        tails *= sums[:, -1:] / tails[:, :1]  # from the sample of cells to all
        tails[:, :-1] -= tails[:, 1:].copy()
        return np.hstack([sums[:, :-1], tails])

    @property
    def variance_ratio(self) -> np.ndarray:
        """Each gene's summed squared distances from the decoder's means, over their expectation."""
        squares, variance = self._sums[[SQUARED_ERROR, VARIANCE], : self._genes]
        return squares / np.where(variance > 0, variance, np.nan)

    @property
    def variance_ratio_error(self) -> np.ndarray:
        """Its standard error if the decoder is right."""
        spread, variance = self._sums[[SQUARE_VARIANCE, VARIANCE], : self._genes]
        return np.sqrt(spread) / np.where(variance > 0, variance, np.nan)
