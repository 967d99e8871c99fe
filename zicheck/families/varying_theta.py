"""An NB whose theta grows with the square root of the mean, with or without a pi.

Its variance lies midway between the NB's mu + alpha mu² and a multiple of mu. It is fitted on the
offset alone, on pooled rows.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import digamma, gammaln

from zicheck.families.family import KAPPA, LARGEST_KAPPA, Fit
from zicheck.families.regression import Regression
from zicheck.maths.likelihood import COUNTS, OFFSET
from zicheck.maths.newton import Derivatives, Maximum

_POWER = 0.5
_LOG_THETA = 1  # the optimiser's parameters are the log scale, log theta and kappa
_LOG_THETA_RANGE = (-14.0, 12.0)


@dataclass(frozen=True)
class VaryingTheta:
    """A fit's alpha holds at the gene's mean log offset, weighted by the counts."""

    inflated: bool

    def point(self, regression: Regression, genes: np.ndarray, fit: Fit) -> np.ndarray:
        alpha = np.maximum(fit.alpha, regression.rows.poisson_noise[genes] / 100)
        return np.column_stack([fit.coefficients, -np.log(alpha), fit.kappa])

    def as_fit(self, regression: Regression, genes: np.ndarray, best: Maximum) -> Fit:
        alpha, kappa = np.exp(-best.point[:, _LOG_THETA]), best.point[:, KAPPA]
        return Fit(best.point[:, :1], alpha, kappa, best.value, best.converged)

    def bounds(self, regression: Regression, genes: np.ndarray) -> np.ndarray:
        lowest, highest = _LOG_THETA_RANGE
        ends = [[(-np.inf, lowest, 0)], [(np.inf, highest, LARGEST_KAPPA * self.inflated)]]
        return np.array(ends).repeat(len(genes), axis=1)

    def loglik(self, regression: Regression, genes: np.ndarray, point: np.ndarray) -> Derivatives:
        rows = regression.rows.take(genes)
        weights, offset, totals = rows.weights, rows.data[:, OFFSET], rows.data[:, COUNTS]
        counts = totals / np.where(weights > 0, weights, 1)
        centre = np.vecdot(totals, offset) / np.maximum(totals.sum(axis=1), 1)
        log_scale, log_theta, kappa = point.T[..., None]
        theta = np.exp(log_theta + _POWER * (offset - centre[:, None]))
        value, gradient, hessian = _nb_terms(counts, log_scale + offset, theta)
        value -= counts * offset  # as `Rows.constant` holds it

        # A zero's probability is pi + (1 - pi) P(0), of which the NB has a `share`.
        is_zero, from_nb = counts == 0, np.exp(np.where(counts == 0, value, 0) - kappa)
        zero = np.maximum(from_nb - np.expm1(-kappa), 1e-100)
        share = np.where(is_zero & (kappa > 0), from_nb / zero, 1)
        value = np.where(is_zero & (kappa > 0), np.log(zero), value - kappa)
        odds, by_kappa = (1 - zero) / zero, -(weights * is_zero * share / zero)

        slopes, curvature = np.empty((len(genes), 3)), np.empty((len(genes), 3, 3))
        slopes[:, :KAPPA] = np.vecdot(gradient, weights * share).T
        slopes[:, KAPPA] = np.vecdot(weights, np.where(is_zero, odds, -1))
        hessian += (1 - share) * gradient * gradient[:, None]
        curvature[:, :KAPPA, :KAPPA] = np.vecdot(hessian, weights * share).T
        curvature[:, KAPPA, :KAPPA] = curvature[:, :KAPPA, KAPPA] = np.vecdot(gradient, by_kappa).T
        curvature[:, KAPPA, KAPPA] = -np.vecdot(weights * is_zero, odds / zero)
        return np.vecdot(weights, value), slopes, curvature


VARYING_THETA, ZERO_INFLATED_VARYING_THETA = VaryingTheta(False), VaryingTheta(True)


def _nb_terms(counts: np.ndarray, log_mean: np.ndarray, theta: np.ndarray) -> Derivatives:
    """log P(count) + log count!, and its derivatives in log mean and log theta on leading axes."""
    mean, total = np.exp(log_mean), counts + theta
    p, log_term = mean / (mean + theta), np.log1p(mean / theta)
    value = gammaln(total) - gammaln(theta) - total * log_term + counts * (log_mean - np.log(theta))
    by_mean, bend = counts - total * p, total * p * (1 - p)
    by_both = theta * (digamma(total) - digamma(theta) - log_term)
    mixed = bend - theta * p
    by_theta_twice = by_both + theta**2 * (_trigamma(total) - _trigamma(theta)) + theta * p - mixed
    hessian = np.array([[-bend, mixed], [mixed, by_theta_twice]])
    return value, np.array([by_mean, by_both - by_mean]), hessian


def _trigamma(x: np.ndarray) -> np.ndarray:
    """Within 0.3%, which is enough for a Hessian, and many times quicker than SciPy's."""
    shifted = x + 1.5
    return 1 / x**2 + 1 / (x + 1) ** 2 + 1 / shifted - 1 / (12 * shifted**3)
