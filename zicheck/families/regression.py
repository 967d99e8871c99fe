"""Maximum likelihood for a batch of genes, under any count family."""

from dataclasses import dataclass, replace

import numpy as np

from zicheck.families import NB, ZINB
from zicheck.families.design import Design
from zicheck.families.family import Fit, Likelihood
from zicheck.families.rows import Rows
from zicheck.maths.likelihood import COUNTS, OFFSET, POSITIVES, ZEROS
from zicheck.maths.newton import Maximum, maximise


@dataclass(frozen=True)
class Regression:
    """log mean = offset + design × coefficients, where each gene has its own coefficients."""

    rows: Rows
    design: Design | None = None  # None: an intercept alone
    tolerance: float = 1e-4  # in log-likelihood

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
        family: Likelihood = NB,
        *,
        hold: tuple[int, ...] = (),
        genes: np.ndarray | None = None,
    ) -> Fit:
        """`start` may have fewer coefficients. The parameters in `hold` keep their start values."""
        genes = np.arange(len(self.rows)) if genes is None else genes
        return family.as_fit(self, genes, self.maximum(start, family, genes, hold))

    def maximum(
        self, start: Fit, family: Likelihood, genes: np.ndarray, hold: tuple[int, ...] = ()
    ) -> Maximum:
        point = family.point(self, genes, start)
        lower, upper = family.bounds(self, genes)
        lower[:, hold] = upper[:, hold] = point[:, hold]
        return maximise(
            lambda some, at: family.loglik(self, genes[some], at),
            point,
            lower,
            upper,
            self.tolerance,
        )

    def inflate(self, plain: Fit, family: Likelihood = ZINB) -> Fit:
        """The fit of a zero-inflated family, never worse than the plain fit that it contains."""
        inflated = self.fit(self.start_with_zeros(plain), family)
        best = plain.or_better(inflated, by=self.tolerance)
        best.converged[:] &= inflated.converged
        return best

    def start_with_zeros(self, plain: Fit) -> Fit:
        """A start that takes a quarter of the zeros as extra, at the same mean and variance."""
        zeros, positives = self.rows.total(ZEROS), self.rows.total(POSITIVES)
        kappa = -np.log1p(-zeros / np.maximum(zeros + positives, 1) / 4)
        start = replace(plain, alpha=np.maximum((1 + plain.alpha) * np.exp(-kappa) - 1, 0))
        return start.with_kappa(kappa)
