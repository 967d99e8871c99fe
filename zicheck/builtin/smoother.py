"""How far the counts at each centre, or under each label, lie from their means."""

from dataclasses import dataclass

import numpy as np
from scipy.special import xlogy

from zicheck.builtin.centres import Memberships
from zicheck.maths.centres import add_fit_to_centres, smooth_means
from zicheck.maths.lanes import padded

_LEAST_PRIOR_COUNT = 0.05  # no factor is 0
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
    genes, width = counts.shape[1], padded(counts.shape[1])
    sums, squares = (
        np.zeros((groups.groups, 2, width), np.float32),
        np.zeros((2, width), np.float32),
    )
    add_fit_to_centres(groups.index, groups.weight, groups.own_weight, counts, means, sums, squares)
    observed, expected = sums[:, 0, :genes], sums[:, 1, :genes]
    prior = prior_counts(observed, expected, groups.sizes, *squares[:, :genes])
    return observed + prior, expected + prior


@dataclass(frozen=True)
class Smoother:
    table: np.ndarray  # [centres, 2, genes]: observed and expected counts per cell, with the prior
    sizes: np.ndarray

    @classmethod
    def fit(cls, centres: Memberships, counts: np.ndarray, means: np.ndarray) -> "Smoother":
        sums = np.stack(shrunk_sums(centres, counts, means), axis=1)
        return cls(sums / centres.sizes[:, None], centres.sizes)

    def smooth(
        self,
        centres: Memberships,
        counts: np.ndarray,
        means: np.ndarray,
        fitted: np.ndarray | None = None,
    ) -> np.ndarray:
        """Multiplies the means by observed over expected counts in nearby cells, in place.

        Returns the logarithms of those factors. `fitted` [cells, genes or 1] masks the entries
        that the fit saw, by default all: their own counts and means are taken out.
        """
        fitted = np.ones((len(means), 1), bool) if fitted is None else fitted
        log_factors = np.empty_like(means)
        smooth_means(
            centres.index,
            centres.weight,
            self.table.reshape(len(self.table), -1),
            1 / self.sizes[:, 0],
            _LEAST_PRIOR_COUNT,
            fitted.view(np.uint8),
            counts,
            means,
            log_factors,
        )
        return log_factors
