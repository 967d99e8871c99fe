"""The NB and the ZINB of a batch of genes, and the test of one against the other."""

from dataclasses import dataclass, replace

import numpy as np

from zicheck.builtin.training import RIDGE
from zicheck.families.design import Design
from zicheck.families.outliers import Trimmed, fit_without_outliers
from zicheck.families.profile import pi_interval
from zicheck.families.regression import Fit, Regression
from zicheck.families.rows import Entries, Rows
from zicheck.maths.entries import unfold, zero_probabilities
from zicheck.maths.likelihood import OFFSET, ZEROS
from zicheck.verdict.evidence import ZeroTest


@dataclass(frozen=True)
class NestedFits:
    """Both families on one design."""

    regression: Regression
    nb: Fit
    zinb: Fit

    @classmethod
    def fitted(cls, rows: Rows, design: Design, start: Fit | None = None) -> "NestedFits":
        regression = Regression(rows, design, RIDGE)
        nb = regression.fit(start or regression.first_guess())
        return cls(regression, nb, regression.inflate(nb))

    @classmethod
    def without_offset(cls, rows: Rows, design: Design) -> "NestedFits":
        rows = rows.take(np.arange(len(rows)))
        rows.data[:, OFFSET] = 0
        return cls.fitted(rows, design)

    @property
    def rows(self) -> Rows:
        return self.regression.rows

    @property
    def lr(self) -> np.ndarray:
        return 2 * (self.zinb.loglik - self.nb.loglik)

    def estimates(self, genes: np.ndarray) -> dict[str, np.ndarray]:
        """The likelihood ratio of these genes, and pi with its interval."""
        if not len(genes):
            return {}
        regression = replace(self.regression, rows=self.rows.take(genes))
        low, high = pi_interval(regression, self.nb.take(genes), self.zinb.take(genes))
        return {"lr": self.lr[genes], "pi": self.zinb.pi[genes], "pi_low": low, "pi_high": high}


def on_offset(
    trimmed: Trimmed, candidates: Entries, given_alpha: np.ndarray
) -> tuple[NestedFits, ZeroTest]:
    """The test without its interval, which is costly and left to `NestedFits.estimates`."""
    regression, nb, outlier = trimmed
    fits, rows = NestedFits(regression, nb, regression.inflate(nb)), regression.rows
    set_aside = np.bincount(candidates.gene, candidates.number * outlier, len(rows))
    cells = rows.weights.sum(axis=1).round() + set_aside
    as_given = expected_zeros(regression, np.zeros((len(rows), 1)), given_alpha)[0]
    rescaled, rescaled_variance = expected_zeros(regression, nb.coefficients, given_alpha)
    zeros, variance = expected_zeros(regression, nb.coefficients, nb.alpha)
    return fits, ZeroTest(
        lr=fits.lr,
        pi=fits.zinb.pi,
        pi_low=np.full(len(rows), np.nan),
        pi_high=np.full(len(rows), np.nan),
        cells=cells,
        set_aside=set_aside,
        zinb_scale=np.exp(fits.zinb.coefficients[:, 0]),
        zinb_alpha=fits.zinb.alpha,
        zeros_from_scale=rescaled - as_given,
        zero_variance=rescaled_variance,
        zero_share=rows.total(ZEROS) / np.maximum(cells, 1),
        zero_variance_explained=1 - variance / (zeros * (1 - zeros) + 1e-100),
    )


def trimmed_cells(counts: np.ndarray, means: np.ndarray) -> tuple[Trimmed, Entries]:
    rows = Rows.of_cells(counts, means)
    candidates = rows.cell_entries()
    return fit_without_outliers(rows, candidates), candidates


def expected_zeros(
    regression: Regression, coefficients: np.ndarray, alpha: np.ndarray
) -> np.ndarray:
    """The mean and variance of the zeros per cell, under these means and this dispersion."""
    rows = regression.rows
    log_mean = (rows.data[:, OFFSET] + regression.linear(coefficients)).clip(max=60)
    mean = np.exp(log_mean.astype(np.float32)).T
    zero = unfold(zero_probabilities(mean, alpha[None]).folded).T
    sums = [np.vecdot(rows.weights, zero), np.vecdot(rows.weights, zero * (1 - zero))]
    return np.array(sums) / np.maximum(rows.weights.sum(axis=1), 1)
