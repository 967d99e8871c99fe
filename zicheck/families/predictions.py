"""What a fitted family predicts over the cells: moments, zeros and count frequencies."""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from zicheck.families.family import FamilyFit
from zicheck.maths.frequencies import expected_frequencies, zero_chances
from zicheck.maths.likelihood import OFFSET
from zicheck.maths.nb import LEAST_ALPHA

if TYPE_CHECKING:
    from zicheck.families.regression import Regression

SINGLE_VALUES = 100  # counts below it get a row each; then come ranges that double
_RANGE_STEP = 0.03  # for the ranges, cells this close in log mean are pooled
# The first value of each class of counts.
CLASS_STARTS = np.r_[:SINGLE_VALUES, SINGLE_VALUES * 2 ** np.arange(26)]


def count_classes(largest: np.ndarray) -> np.ndarray:
    """How many classes each gene has: the last is open, and above its largest count."""
    return np.searchsorted(CLASS_STARTS, largest, side="right") + 1


class Prediction:
    """For families in which P(count) is the NB's times a weight, for every positive count.

    The weight is 1 - pi, or for a hurdle its P(count > 0) over the NB's.
    """

    def __init__(
        self, regression: "Regression", fit: FamilyFit, certain_zeros: np.ndarray | int = 0
    ) -> None:
        rows, self._alpha = regression.rows, np.maximum(fit.counts.alpha, LEAST_ALPHA)
        self._fit, used = fit, rows.weights
        self.cells = np.maximum(used.sum(axis=1) + certain_zeros, 1)
        log_mean = rows.data[:, OFFSET] + regression.linear(fit.counts.coefficients)
        self._mean = np.exp(log_mean.clip(-200, 60))
        _, self._zero, self._positive = zero_chances(self._mean, self._alpha)
        share = fit.hurdle.positive / self._positive if fit.hurdle else 1 - fit.counts.pi[:, None]
        self._weight = share * used
        self.component_mean = np.vecdot(used, self._mean) / self.cells

    @cached_property
    def mean(self) -> np.ndarray:
        return np.vecdot(self._weight, self._mean) / self.cells

    @property
    def variance(self) -> np.ndarray:
        squares = (1 + self._alpha) * np.vecdot(self._weight * self._mean, self._mean) / self.cells
        return np.maximum(self.mean + squares - self.mean**2, 0)

    @cached_property
    def zeros(self) -> np.ndarray:
        return np.maximum(self.cells - np.vecdot(self._weight, self._positive), 0)

    def frequencies(self, largest: np.ndarray) -> np.ndarray:
        """[genes, classes]: the cells expected in each of a gene's `count_classes`."""
        singles = np.minimum(largest, SINGLE_VALUES - 1)
        expected = np.zeros((len(largest), len(CLASS_STARTS)))
        expected[:, 0] = self.zeros
        expected_frequencies(self._zero * self._weight, self._mean, self._alpha, singles, expected)
        rest = np.maximum(self.cells - expected.sum(axis=1), 0)
        expected[np.arange(len(rest)), singles + 1] = rest
        for gene in np.flatnonzero(largest >= SINGLE_VALUES).tolist():
            ranges = slice(SINGLE_VALUES, count_classes(largest[gene]))
            expected[gene, ranges] = rest[gene] * self._range_shares(gene, CLASS_STARTS[ranges])
        return expected

    def _range_shares(self, gene: int, firsts: np.ndarray) -> np.ndarray:
        steps = (np.log(self._mean[gene]) / _RANGE_STEP).astype(int)
        steps -= steps.min()
        weights = self._weight[gene], self._weight[gene] * self._mean[gene]
        sums = np.array([np.bincount(steps, weight) for weight in weights])
        total, weighted = sums[:, sums[0] > 0]
        own = self._fit.counts.take(np.array([gene]))
        above = self._fit.family.upper_tail(firsts[:, None], weighted / total, own) @ total
        return -np.diff(above, append=0) / max(above[0], 1e-300)
