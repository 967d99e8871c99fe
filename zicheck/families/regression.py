"""Maximum likelihood for a batch of genes: NB or Poisson, plain, zero-inflated or truncated."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from zicheck.families.design import Design
from zicheck.families.rows import Rows
from zicheck.maths import likelihood as terms
from zicheck.maths.likelihood import COUNTS, INFLATED, OFFSET, PLAIN, POSITIVES, TRUNCATED, ZEROS
from zicheck.maths.newton import Maximum, maximise

LARGEST_ALPHA = 1e6
LARGEST_KAPPA = 12.0  # pi = 0.999994
TAU, KAPPA = -2, -1  # the last two parameters; the coefficients come before them


@dataclass(frozen=True)
class Fit:
    coefficients: np.ndarray  # [genes, columns of the design]
    alpha: np.ndarray
    kappa: np.ndarray  # -log(1 - pi)
    loglik: np.ndarray  # without `Rows.constant`
    converged: np.ndarray

    @property
    def pi(self) -> np.ndarray:
        return -np.expm1(-self.kappa)

    @classmethod
    def joined(cls, fits: Iterable["Fit"]) -> "Fit":
        return cls(*map(np.concatenate, zip(*(vars(fit).values() for fit in fits), strict=True)))

    def take(self, genes: np.ndarray) -> "Fit":
        return Fit(*(field[genes] for field in vars(self).values()))

    def put(self, genes: np.ndarray, other: "Fit") -> None:
        for field, new in zip(vars(self).values(), vars(other).values(), strict=True):
            field[genes] = new

    def or_better(self, other: "Fit", by: float = 0.0) -> "Fit":
        best = self.take(np.arange(len(self.alpha)))
        better = np.flatnonzero(other.loglik > self.loglik + by)
        best.put(better, other.take(better))
        return best


@dataclass(frozen=True)
class Regression:
    """The optimiser sees tau = log(alpha + 1 / the mean positive count) and kappa.

    In those, both boundaries are one step away, and the ridge between extra zeros and
    dispersion is nearly straight.
    """

    rows: Rows
    design: Design | None = None  # None: an intercept alone
    ridge: float = 0.0  # the precision of a normal prior on the slopes
    tolerance: float = 1e-4  # in log-likelihood

    @cached_property
    def _floor(self) -> np.ndarray:
        return (self.rows.total(POSITIVES) + 1) / (self.rows.total(COUNTS) + 1)

    @property
    def size(self) -> int:
        return 1 if self.design is None else self.design.size

    def linear(self, coefficients: np.ndarray) -> np.ndarray:
        """The log mean without the offset."""
        if self.design is None or self.size == 1:
            return coefficients
        return coefficients @ self.design.matrix.T

    def first_guess(self) -> Fit:
        """The Poisson's scale, and a moment estimate of alpha, capped because of outliers."""
        data, genes = self.rows.data, len(self.rows)
        exposure = np.exp(data[:, OFFSET])
        weighted = self.rows.weights * exposure
        total = np.maximum(self.rows.total(COUNTS), 1e-6)
        scale = total / np.maximum(weighted.sum(axis=1), 1e-100)
        values, numbers = self.rows.histogram[:, 0], self.rows.histogram[:, 1]
        squares = np.maximum(scale**2 * np.vecdot(weighted, exposure), 1e-100)
        alpha = np.vecdot(numbers, values * (values - 1)) / squares - 1
        coefficients = np.zeros((genes, self.size))
        coefficients[:, 0] = np.log(scale)
        kappa, loglik = np.zeros((2, genes))
        return Fit(coefficients, alpha.clip(0.01, 3), kappa, loglik, np.ones(genes, bool))

    def fit(
        self,
        start: Fit,
        zero_part: int = PLAIN,
        *,
        poisson: bool = False,
        hold: tuple[int, ...] = (),
        genes: np.ndarray | None = None,
    ) -> Fit:
        """`start` may have fewer coefficients. `hold` names parameters that stay at it."""
        best = self.maximum(start, zero_part, poisson=poisson, hold=hold, genes=genes)
        return self.as_fit(best, genes)

    def maximum(
        self,
        start: Fit,
        zero_part: int,
        *,
        poisson: bool = False,
        hold: tuple[int, ...] = (),
        genes: np.ndarray | None = None,
    ) -> Maximum:
        chosen = np.arange(len(self.rows)) if genes is None else genes
        point = self.point(start, chosen)
        lower, upper = self.bounds(chosen, zero_part, poisson)
        lower[:, hold] = upper[:, hold] = point[:, hold]
        return maximise(
            lambda some, at: self.objective(zero_part, chosen[some], at),
            *(point, lower, upper, self.tolerance),
        )

    def point(self, fit: Fit, genes: np.ndarray) -> np.ndarray:
        point = np.zeros((len(genes), self.size + 2))
        point[:, : fit.coefficients.shape[1]] = fit.coefficients
        point[:, TAU], point[:, KAPPA] = np.log(fit.alpha + self._floor[genes]), fit.kappa
        return point

    def bounds(
        self, genes: np.ndarray, zero_part: int, poisson: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        lower, upper = (np.full((len(genes), self.size + 2), end) for end in (-np.inf, np.inf))
        lower[:, TAU] = np.log(self._floor[genes])
        upper[:, TAU] = lower[:, TAU] if poisson else np.log(LARGEST_ALPHA)
        lower[:, KAPPA], upper[:, KAPPA] = 0, LARGEST_KAPPA * (zero_part == INFLATED)
        return lower, upper

    def as_fit(self, best: Maximum, genes: np.ndarray | None = None) -> Fit:
        alpha = self._alpha(slice(None) if genes is None else genes, best.point)
        return Fit(best.point[:, :TAU], alpha, best.point[:, KAPPA], best.value, best.converged)

    def _alpha(self, genes: np.ndarray | slice, point: np.ndarray) -> np.ndarray:
        floor = self._floor[genes]
        return floor * np.expm1(np.maximum(point[:, TAU] - np.log(floor), 0))

    def objective(
        self, zero_part: int, genes: np.ndarray, point: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        rows, size = self.rows, self.size
        alpha, kappa = self._alpha(genes, point), point[:, KAPPA]
        per_row = np.empty((4 * (size > 1), len(genes), rows.data.shape[2]))
        sums = np.empty((len(genes), 10))
        linear = self.linear(point[:, :size])
        terms.count_likelihood(
            zero_part, rows.data, rows.lengths, genes, linear, alpha, kappa, per_row, sums
        )
        terms.add_gamma_terms(rows.histogram, genes, alpha, sums)
        if self.design is None or size == 1:
            by_column, gram = sums.T[: terms.ETA_ETA, :, None], sums[:, terms.ETA_ETA, None, None]
        else:
            needed = terms.ETA_ETA if zero_part == INFLATED else terms.ETA_KAPPA
            by_column = np.zeros((terms.ETA_ETA, len(genes), size))
            by_column[:needed] = per_row[:needed] @ self.design.matrix
            # The ridge keeps the Hessian far enough from singular for float32.
            gram = self.design.weighted_gram(per_row[terms.ETA_ETA], rough=self.ridge > 0)

        stretch = np.exp(point[:, TAU])  # d alpha / d tau
        d_tau = stretch * sums[:, terms.ALPHA]
        gradient = np.column_stack([by_column[terms.ETA], d_tau, sums[:, terms.KAPPA]])
        hessian = np.empty((len(genes), size + 2, size + 2))
        hessian[:, :size, :size] = gram
        hessian[:, TAU, :size] = stretch[:, None] * by_column[terms.ETA_ALPHA]
        hessian[:, KAPPA, :size] = by_column[terms.ETA_KAPPA]
        hessian[:, TAU, TAU] = stretch**2 * sums[:, terms.ALPHA_ALPHA] + d_tau
        hessian[:, KAPPA, TAU] = hessian[:, TAU, KAPPA] = stretch * sums[:, terms.ALPHA_KAPPA]
        hessian[:, KAPPA, KAPPA] = sums[:, terms.KAPPA_KAPPA]
        hessian[:, :size, size:] = hessian[:, size:, :size].transpose(0, 2, 1)
        value = sums[:, terms.VALUE].copy()
        if self.ridge:
            slopes = np.arange(1, size)
            value -= self.ridge / 2 * (point[:, slopes] ** 2).sum(axis=1)
            gradient[:, slopes] -= self.ridge * point[:, slopes]
            hessian[:, slopes, slopes] -= self.ridge
        return value, gradient, hessian

    def inflate(self, plain: Fit, *, poisson: bool = False) -> Fit:
        """The zero-inflated fit, never worse than the plain one that it contains.

        It starts with a share of the zeros called extra, at the same mean and variance.
        """
        zeros, positives = self.rows.total(ZEROS), self.rows.total(POSITIVES)
        kappa = -np.log1p(-zeros / np.maximum(zeros + positives, 1) / 4)
        start = replace(plain, alpha=np.maximum((1 + plain.alpha) * np.exp(-kappa) - 1, 0))
        inflated = self.fit(with_kappa(start, kappa), INFLATED, poisson=poisson)
        best = plain.or_better(inflated, by=self.tolerance)
        best.converged[:] &= inflated.converged
        return best

    def truncate(self, plain: Fit, *, poisson: bool = False) -> Fit:
        rows = self.rows.positives_only() if self.size == 1 else self.rows
        return replace(self, rows=rows).fit(plain, TRUNCATED, poisson=poisson)


def with_kappa(fit: Fit, kappa: np.ndarray) -> Fit:
    """Another share of extra zeros, at the same overall mean."""
    coefficients = fit.coefficients.copy()
    coefficients[:, 0] += kappa - fit.kappa
    return replace(fit, coefficients=coefficients, kappa=kappa)
