"""How far the counts at each centre, or under each label, lie from their means."""

from dataclasses import dataclass

import numpy as np
from scipy.special import xlogy

from zicheck.builtin.centres import Memberships
from zicheck.maths.centres import NEIGHBOURS, nearby_ratios

_LEAST_PRIOR_COUNT = 0.05  # no factor is 0
_LEAST_PRIOR_COUNTS = np.full(NEIGHBOURS, _LEAST_PRIOR_COUNT, np.float32)
_LEAST_VARIANCE = 1e-6
_CLEAR_DEVIANCE = 9.0  # three standard errors
_TINY = np.float32(1e-20)


def prior_counts(
    observed: np.ndarray,  # [groups, genes]: sums of the counts
    expected: np.ndarray,  # [groups, genes]: sums of their means
    sizes: np.ndarray,  # [groups, 1]
    squared_residuals: np.ndarray,  # [genes]: summed over cells, each by its own weight
    squared_means: np.ndarray,  # [genes]: the same for the means
) -> np.ndarray:
    """[groups, genes]: the a that shrinks a group's factor to (observed + a) / (expected + a).

    By empirical Bayes, a is a gene's noise over the variance of its true factors. That variance
    is estimated from the products of different cells' residuals within the groups.
    """
    share = 1 / sizes[:, 0]
    products = share @ np.square(observed - expected) - squared_residuals
    pairs = np.maximum(share @ np.square(expected) - squared_means, _TINY)
    # Chance alone gives the products a standard deviation of about this.
    chance = squared_residuals * (2 / len(sizes)) ** 0.5
    variance = np.maximum((products - chance / 2) / pairs, _LEAST_VARIANCE)
    total = np.maximum(share @ expected, _TINY)
    within = squared_residuals - variance * squared_means
    noise = np.maximum(np.maximum(within, squared_residuals / 4) / total, 0.25)
    prior = np.tile(noise / variance + _LEAST_PRIOR_COUNT, (len(sizes), 1))
    # A gene can be silent in one group and uniform elsewhere, so a clear deficit is shrunk less.
    group, gene = np.nonzero(expected - observed > noise * (_CLEAR_DEVIANCE / 2))
    seen, due = observed[group, gene], expected[group, gene]
    deviance = 2 * (due - seen + xlogy(seen, seen / due)) / noise[gene]
    clear = np.clip(deviance / _CLEAR_DEVIANCE - 1, 0, 1)
    wider = variance[gene] + clear * np.log((seen + 0.5) / (due + 0.5)) ** 2
    prior[group, gene] = noise[gene] / wider + _LEAST_PRIOR_COUNT
    return prior


def shrunk_sums(
    groups: Memberships, counts: np.ndarray, means: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """From [cells, genes]: each group's observed and expected sums, plus their prior counts."""
    observed, expected = groups.sums(counts), groups.sums(means)
    own, residuals = groups.own_weight(groups.sizes), counts - means
    squares = own @ np.square(residuals, out=residuals), own @ np.square(means, out=residuals)
    prior = prior_counts(observed, expected, groups.sizes, *squares)
    return observed + prior, expected + prior


@dataclass(frozen=True)
class Smoother:
    table: np.ndarray  # [centres, 2, genes]: observed and expected counts per cell, with the prior
    sizes: np.ndarray

    @classmethod
    def fit(cls, centres: Memberships, counts: np.ndarray, means: np.ndarray) -> "Smoother":
        sums = np.stack(shrunk_sums(centres, counts, means), axis=1)
        return cls(sums / centres.sizes[:, None], centres.sizes)

    def factor(
        self,
        centres: Memberships,
        counts: np.ndarray,
        means: np.ndarray,
        fitted: np.ndarray | bool = True,
    ) -> np.ndarray:
        """[cells, genes]: observed over expected counts in nearby cells.

        `fitted` masks the cells that the fit saw, whose own counts and means are taken out.
        """
        shares = centres.weight / self.sizes[centres.index, 0]
        own, floor = np.vecdot(centres.weight, shares) * fitted, shares @ _LEAST_PRIOR_COUNTS
        table, out = self.table.reshape(len(self.table), -1), np.empty_like(means, order="C")
        work = np.empty(table.shape[1], np.float32)
        nearby_ratios(centres.index, centres.weight, table, own, floor, counts, means, work, out)
        return out
