"""The likelihood of every family whose count part is an NB, or its limit the Poisson."""

from typing import TYPE_CHECKING

import numpy as np
import scipy

from zicheck.families.family import KAPPA, LARGEST_KAPPA, FamilyFit, Fit
from zicheck.families.predictions import Prediction
from zicheck.maths import likelihood as terms
from zicheck.maths.likelihood import INFLATED, PLAIN, TRUNCATED
from zicheck.maths.newton import Derivatives, Maximum, empty_derivatives

if TYPE_CHECKING:
    from zicheck.families.regression import Regression

TAU = -2  # the parameter before kappa

_LARGEST_ALPHA = 1e6
_POISSON_ALPHA = 1e-9  # stands in for 0 in formulas that need a finite theta


class NBLikelihood:
    """The optimiser sees the coefficients, tau = log(alpha + `Rows.poisson_noise`) and kappa.

    On that scale, alpha = 0 and pi = 0 are finite bounds that a Newton step can reach, and the
    ridge along which extra zeros trade against dispersion is nearly straight.
    """

    dispersed = inflated = truncated = False

    def point(self, regression: "Regression", genes: np.ndarray, fit: Fit) -> np.ndarray:
        point = np.zeros((len(genes), regression.size + 2))
        point[:, : fit.coefficients.shape[1]] = fit.coefficients
        point[:, TAU] = np.log(fit.alpha + regression.rows.poisson_noise[genes])
        point[:, KAPPA] = fit.kappa
        return point

    def as_fit(self, regression: "Regression", genes: np.ndarray, best: Maximum) -> Fit:
        alpha = above_noise(best.point[:, TAU], regression.rows.poisson_noise[genes])
        return Fit(best.point[:, :TAU], alpha, best.point[:, KAPPA], best.value, best.converged)

    def bounds(self, regression: "Regression", genes: np.ndarray) -> np.ndarray:
        shape = len(genes), regression.size + 2
        lower, upper = bounds = np.array([np.full(shape, -np.inf), np.full(shape, np.inf)])
        lower[:, TAU] = np.log(regression.rows.poisson_noise[genes])
        upper[:, TAU] = np.log(_LARGEST_ALPHA) if self.dispersed else lower[:, TAU]
        lower[:, KAPPA], upper[:, KAPPA] = 0, LARGEST_KAPPA * self.inflated
        return bounds

    def loglik(self, regression: "Regression", genes: np.ndarray, point: np.ndarray) -> Derivatives:
        rows, design, size = regression.rows, regression.design, regression.size
        zero_part = INFLATED if self.inflated else TRUNCATED if self.truncated else PLAIN
        alpha = above_noise(point[:, TAU], rows.poisson_noise[genes])
        per_row = np.empty((4 * (size > 1), len(genes), rows.data.shape[2]))
        found = value, gradient, hessian = empty_derivatives(len(genes), 3)
        linear, gamma = (
            regression.linear(point[:, :size]),
            terms.gamma_terms(rows.histogram, genes, alpha),
        )
        terms.count_likelihood(
            zero_part, rows.data, rows.lengths, genes, linear, point, alpha, gamma, per_row, *found
        )
        if design is None or size == 1:
            return found
        needed = terms.ETA_ETA if self.inflated else terms.ETA_KAPPA
        by_column = np.zeros((terms.ETA_ETA, len(genes), size))
        by_column[:needed] = per_row[:needed] @ design.matrix
        whole = np.empty((len(genes), size + 2, size + 2))
        whole[:, :size, :size] = design.weighted_gram(per_row[terms.ETA_ETA])
        whole[:, size:, :size] = by_column[terms.ETA_TAU :].transpose(1, 0, 2)
        whole[:, :size, size:] = by_column[terms.ETA_TAU :].transpose(1, 2, 0)
        whole[:, size:, size:] = hessian[:, 1:, 1:]
        return value, np.hstack([by_column[terms.ETA], gradient[:, 1:]]), whole

    def predict(
        self, regression: "Regression", fit: FamilyFit, certain_zeros: np.ndarray | int = 0
    ) -> Prediction:
        return Prediction(regression, fit, certain_zeros)

    def upper_tail(self, count: np.ndarray, mean: np.ndarray, fit: Fit) -> np.ndarray:
        alpha = np.maximum(fit.alpha, _POISSON_ALPHA)
        return scipy.special.betainc(count, 1 / alpha, alpha * mean / (1 + alpha * mean))

    def draw(self, rng: np.random.Generator, mean: np.ndarray, fit: Fit) -> np.ndarray:
        theta = 1 / np.maximum(fit.alpha, _POISSON_ALPHA)[:, None]
        return rng.poisson(mean * rng.gamma(theta, 1 / theta, mean.shape))


def above_noise(tau: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """exp(tau) - noise, and exactly 0 at tau's lower bound."""
    return noise * np.expm1(np.maximum(tau - np.log(noise), 0))
