"""A heavier tail than the NB's: an NB whose mean has log-normal noise, with or without a pi.

It is fitted on the offset alone, without covariates.
"""

from dataclasses import dataclass

import numpy as np

from zicheck.families.family import KAPPA, LARGEST_KAPPA, Fit
from zicheck.families.nb_likelihood import above_noise
from zicheck.families.profile import pi_upper_end
from zicheck.families.regression import Regression
from zicheck.families.rows import Rows
from zicheck.maths.heavy_tail import SHARE, TAU, mixture_likelihood
from zicheck.maths.likelihood import gamma_terms
from zicheck.maths.newton import Derivatives, Maximum, empty_derivatives

# The NB keeps some of the variance. For large counts, it fills the gaps between the nodes.
_LARGEST_SHARE = 0.95
_LARGEST_TOTAL = 14.0  # an alpha of a million
_POOL_WIDTH = 0.6  # for pi's interval: wide pools halve its cost, and move its end by about 0.001
_TOLERANCE = 0.005  # in log-likelihood: a tenth of a standard error


@dataclass(frozen=True)
class HeavyTailFit(Fit):
    log_variance: np.ndarray  # of the noise's logarithm

    @property
    def noise_share(self) -> np.ndarray:
        return self.log_variance / np.maximum(np.log1p(self.alpha) + self.log_variance, 1e-100)

    @property
    def free_parameters(self) -> np.ndarray:
        share = self.noise_share
        return super().free_parameters + ((share > 0) & (share < _LARGEST_SHARE - 1e-9))

    @classmethod
    def like(cls, nb: Fit) -> "HeavyTailFit":
        """A start with the NB's mean and variance, of which the noise takes half."""
        half = np.log1p(nb.alpha) / 2
        return cls(nb.coefficients, np.expm1(half), nb.kappa, nb.loglik, nb.converged, half)


@dataclass(frozen=True)
class HeavyTail:
    """For the Poisson rate, log(1 + variance / mean²) = log(1 + alpha) + `log_variance`.

    The counts fix that total far better than its parts. So the optimiser sees the intercept,
    tau = log(total + `Rows.poisson_noise`), the noise's share of the total, and kappa.
    """

    inflated: bool

    def point(self, regression: Regression, genes: np.ndarray, fit: Fit) -> np.ndarray:
        assert isinstance(fit, HeavyTailFit)
        total = np.log1p(fit.alpha) + fit.log_variance
        tau = np.log(total + regression.rows.poisson_noise[genes])
        return np.column_stack([fit.coefficients, tau, fit.noise_share, fit.kappa])

    def as_fit(self, regression: Regression, genes: np.ndarray, best: Maximum) -> HeavyTailFit:
        total = above_noise(best.point[:, TAU], regression.rows.poisson_noise[genes])
        noise, kappa = total * best.point[:, SHARE], best.point[:, KAPPA]
        alpha = np.expm1(total - noise)
        return HeavyTailFit(best.point[:, :1], alpha, kappa, best.value, best.converged, noise)

    def bounds(self, regression: Regression, genes: np.ndarray) -> np.ndarray:
        upper = np.inf, np.log(_LARGEST_TOTAL), _LARGEST_SHARE, LARGEST_KAPPA * self.inflated
        bounds = np.array([[(-np.inf, 0, 0, 0)], [upper]]).repeat(len(genes), axis=1)
        bounds[0, :, TAU] = np.log(regression.rows.poisson_noise[genes])
        return bounds

    def loglik(self, regression: Regression, genes: np.ndarray, point: np.ndarray) -> Derivatives:
        rows, share = regression.rows, point[:, SHARE]
        total = above_noise(point[:, TAU], rows.poisson_noise[genes])
        alpha = np.expm1(total * (1 - share))
        gamma = gamma_terms(rows.histogram, genes, alpha)
        return _evaluate(rows, genes, point, alpha, total * share, gamma, np.empty((0, 0)))


HEAVY_TAIL, ZERO_INFLATED_HEAVY_TAIL = HeavyTail(inflated=False), HeavyTail(inflated=True)


def _evaluate(
    rows: Rows,
    genes: np.ndarray,
    point: np.ndarray,
    alpha: np.ndarray,
    noise: np.ndarray,
    gamma: np.ndarray,
    per_row: np.ndarray,
) -> Derivatives:
    found = empty_derivatives(len(genes), 4)
    mixture_likelihood(rows.data, rows.lengths, genes, point, alpha, noise, gamma, per_row, *found)
    return found


def row_logliks(rows: Rows, fit: Fit) -> np.ndarray:
    """[genes, rows]: the log probability of each row's count, without `Rows.constant`'s terms.

    For a fit on the offset of this family, or of one that it contains: Poisson, NB or ZINB.
    """
    noise = fit.log_variance if isinstance(fit, HeavyTailFit) else np.zeros(len(rows))
    point = np.column_stack([fit.coefficients, np.zeros((len(rows), 2)), fit.kappa])
    per_row = np.zeros(rows.weights.shape)
    _evaluate(rows, np.arange(len(rows)), point, fit.alpha, noise, np.empty((0, 3)), per_row)
    return per_row


def fit_heavy_tail(regression: Regression, nb: Fit) -> Fit:
    """Without extra zeros. It is never worse than `nb`, the NB's fit on the same rows."""
    size = len(regression.rows)
    best = HeavyTailFit(**vars(nb.take(np.arange(size))), log_variance=np.zeros(size))
    genes = np.flatnonzero(nb.alpha > 0)  # the others have no variance for the noise to take
    fit = regression.fit(HeavyTailFit.like(nb.take(genes)), HEAVY_TAIL, genes=genes)
    best.put(genes, best.take(genes).or_better(fit, by=regression.tolerance))
    return best


def pi_upper(rows: Rows) -> np.ndarray:
    """pi's one-sided 95% bound, where the counts may have the heavier tail.

    Such a tail biases the ZINB's pi downwards. So its lower end is safe, and this one gets all 5%.
    """
    regression = Regression(rows.pooled(_POOL_WIDTH), tolerance=_TOLERANCE)
    start = HeavyTailFit.like(regression.start_with_zeros(regression.first_guess()))
    best = regression.fit(start, ZERO_INFLATED_HEAVY_TAIL)
    return pi_upper_end(regression, best, ZERO_INFLATED_HEAVY_TAIL)
