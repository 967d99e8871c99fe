"""The ZINB against the NB for a batch of genes, with their means as offset."""

from dataclasses import dataclass, replace

import numpy as np

from zicheck.families.count_table import pooled_rows
from zicheck.families.family import Fit
from zicheck.families.heavy_tail import pi_upper
from zicheck.families.outliers import trim_outliers
from zicheck.families.profile import pi_interval
from zicheck.families.regression import Regression
from zicheck.families.rows import Rows
from zicheck.maths.frequencies import zero_chances
from zicheck.maths.likelihood import OFFSET
from zicheck.verdict.evidence import ZeroTest
from zicheck.verdict.thresholds import Thresholds


@dataclass(frozen=True)
class Refit:
    """Both families, fitted without the outliers."""

    regression: Regression
    nb: Fit
    zinb: Fit
    set_aside: np.ndarray

    @classmethod
    def of_rows(cls, rows: Rows, thresholds: Thresholds) -> "Refit":
        regression, nb, set_aside = trim_outliers(rows, thresholds.outliers_by_chance)
        return cls(regression, nb, regression.inflate(nb), set_aside)

    @classmethod
    def of_cells(cls, counts: np.ndarray, means: np.ndarray, thresholds: Thresholds) -> "Refit":
        return cls.of_rows(pooled_rows(counts, means), thresholds)

    @property
    def lr(self) -> np.ndarray:
        return 2 * (self.zinb.loglik - self.nb.loglik)

    @property
    def nb_scale(self) -> np.ndarray:
        return np.exp(self.nb.coefficients[:, 0])

    def test(self, genes: np.ndarray) -> ZeroTest:
        """Of these genes only, since the intervals take most of the time."""
        regression = replace(self.regression, rows=self.regression.rows.take(genes))
        zinb = self.zinb.take(genes)
        low, high = pi_interval(regression, self.nb.take(genes), zinb)
        heavy = pi_upper(regression.rows)
        return ZeroTest(self.lr[genes], zinb.pi, low, high, high, heavy, self.set_aside[genes])

    def expected_zeros(self, scale: np.ndarray, alpha: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean and variance of the zeros per cell, under an NB with these parameters."""
        rows = self.regression.rows
        _, zero, positive = zero_chances(
            scale[:, None] * np.exp(rows.data[:, OFFSET]), alpha.astype(float)
        )
        zero *= rows.weights
        cells = np.maximum(rows.weights.sum(axis=1), 1)
        return zero.sum(axis=1) / cells, np.vecdot(zero, positive) / cells
