"""The full model of the genes of one fold. Arrays are [cells, genes].

    mean = exposure × rate × a factor for each label × nearby cells' factor × exp(regression)

The regression is on how a cell differs from its nearby cells, which the centres cannot see.
"""

from dataclasses import dataclass, replace

import numpy as np

from zicheck.builtin.centres import Memberships
from zicheck.builtin.smoother import Smoother, shrunk_sums
from zicheck.builtin.states import CellStates
from zicheck.maths.centres import scale_rows
from zicheck.maths.scoring import apply_effect, scoring_sums
from zicheck.passes.groups import ModelCovariates

# Pseudocount: a gene seen only in held-out cells must not get a mean of 0.
PSEUDOCOUNT = 0.5

_LARGEST_STEP = 3.0  # in log mean
# One step of Fisher scoring finds the small slopes on components. A user's number may need more.
_STEPS_WITH_NUMBERS = 5
_LEAST_SLOPE_VARIANCE = 1e-6
_DEPTH_SCALE = 5.0  # slopes on log library size are about so much larger than those on components
_POWER_PRIOR = 10.0  # the precision of its normal prior, around 1
_WIDE_PRIOR = 0.01  # the precision of the intercept, and of slopes on the user's numbers


@dataclass(frozen=True)
class Predictors:
    """Of some cells, for the genes of one fold."""

    exposure: np.ndarray
    centres: Memberships
    labels: list[Memberships]
    columns: np.ndarray  # [cells, k]: the user's numbers, log library size, components
    numbers: int

    @classmethod
    def of(cls, states: CellStates, fold: int, covariates: ModelCovariates) -> "Predictors":
        labels = [Memberships.of_labels(codes, groups) for codes, groups in covariates.labels]
        depth = _DEPTH_SCALE * np.log1p(states.library[fold])
        columns = np.column_stack([*covariates.numbers, depth, states.components[fold]])
        centres = states.memberships[fold]
        return cls(states.exposure[fold], centres, labels, columns, len(covariates.numbers))

    def label_means(self, rate: np.ndarray, factors: list[np.ndarray]) -> np.ndarray:
        means = self.exposure[:, None] * rate
        for labels, factor in zip(self.labels, factors, strict=True):
            scale_rows(labels.index[:, 0], factor, means)
        return means


@dataclass(frozen=True)
class LocalDesign:
    """An intercept, and each column less its average over nearby cells."""

    centre_averages: np.ndarray  # [centres, k]
    low: np.ndarray
    high: np.ndarray

    @classmethod
    def fit(cls, cells: Predictors) -> "LocalDesign":
        columns = cells.columns.T.copy()
        low, high = columns.min(axis=1), columns.max(axis=1)
        return cls(cells.centres.sums(cells.columns - low) / cells.centres.sizes + low, low, high)

    def matrix(self, cells: Predictors) -> np.ndarray:
        """Other cells' columns are kept within the range of those that it was fitted on."""
        local = cells.columns.clip(self.low, self.high) - cells.centres.mix(self.centre_averages)
        return np.column_stack([np.ones(len(local), np.float32), local])


@dataclass(frozen=True)
class GeneFit:
    """The last axis of each array is the genes."""

    rate: np.ndarray
    label_factors: list[np.ndarray]
    smoother: Smoother
    power: np.ndarray  # of the nearby cells' factor
    slopes: np.ndarray

    @classmethod
    def joined(cls, fits: "list[GeneFit]") -> "GeneFit":
        table = np.concatenate([fit.smoother.table for fit in fits], axis=-1)
        factors = [np.hstack(each) for each in zip(*(f.label_factors for f in fits), strict=True)]
        rate, power, slopes = (
            np.hstack([getattr(fit, name) for fit in fits]) for name in ("rate", "power", "slopes")
        )
        return cls(rate, factors, Smoother(table, fits[0].smoother.sizes), power, slopes)

    def scaled(self, factor: np.ndarray) -> "GeneFit":
        slopes = self.slopes.copy()
        slopes[0] += np.log(factor)
        return replace(self, slopes=slopes)

    def take(self, genes: np.ndarray) -> "GeneFit":
        arrays = self.rate, self.smoother.table, self.power, self.slopes, *self.label_factors
        rate, table, power, slopes, *factors = (each.take(genes, axis=-1) for each in arrays)
        return GeneFit(rate, factors, Smoother(table, self.smoother.sizes), power, slopes)

    def means(
        self, cells: Predictors, design: np.ndarray, counts: np.ndarray, fitted: np.ndarray
    ) -> np.ndarray:
        """`fitted` masks the entries that the fit saw; if it has one column, the cells."""
        means = cells.label_means(self.rate, self.label_factors)
        log_nearby = self.smoother.smooth(cells.centres, counts, means, fitted)
        apply_effect(log_nearby, self.power - 1, design @ self.slopes, means)
        return means


class FoldFitter:
    """What the fits of all genes of a fold share."""

    def __init__(self, cells: Predictors) -> None:
        self.cells = cells
        self.design = LocalDesign.fit(cells)
        self.matrix = self.design.matrix(cells)
        nearest = cells.centres.index[:, 0]
        self._nearest = Memberships.of_labels(nearest, cells.centres.groups)
        # A gene's weights in the regression vary mostly between centres. So its X'WX is nearly a
        # weighted sum of these averages, which all genes share.
        order = np.argsort(nearest.astype(np.int16), stable=True)  # 16 bits sort in linear time
        edges = np.cumsum(np.bincount(nearest, minlength=cells.centres.groups))[:-1]
        scaled = (self.matrix * np.sqrt(cells.exposure)[:, None])[order]
        products = np.array([(rows.T @ rows).ravel() for rows in np.split(scaled, edges)])
        self._products = products / np.maximum(products[:, :1], 1e-20)

    def fit(
        self, counts: np.ndarray, entry_factors: np.ndarray | None = None
    ) -> tuple[GeneFit, np.ndarray]:
        """Also returns the means.

        `entry_factors` multiply each entry's exposure, as another model's means or a mask do. An
        entry with a factor of 0 is left out, and must have a count of 0.
        """
        cells = self.cells

        def label_means() -> np.ndarray:
            means = cells.label_means(rate, factors)
            return means if entry_factors is None else np.multiply(means, entry_factors, out=means)

        exposure = cells.exposure.sum() if entry_factors is None else cells.exposure @ entry_factors
        totals = np.ones(len(counts), np.float32) @ counts
        rate = np.maximum(totals, PSEUDOCOUNT) / np.maximum(exposure, 1e-6, dtype=np.float32)
        factors = [np.ones((each.groups, len(rate)), np.float32) for each in cells.labels]
        nearby = np.ones(1, np.float32)
        # Labels and cell states overlap, so each is fitted again on top of the other.
        for last in (False, True) if factors else (True,):
            for labels, factor in zip(cells.labels, factors, strict=True):
                factor[:] = 1
                factor[:] = np.divide(*shrunk_sums(labels, counts, label_means() * nearby))
            means = label_means()
            smoother = Smoother.fit(cells.centres, counts, means)
            log_nearby = smoother.smooth(cells.centres, counts, means)
            if not last:
                nearby = np.exp(log_nearby, out=log_nearby)
        alpha = _rough_alpha(counts, means)
        intercept, power = _fit_power(counts, means, log_nearby, alpha)
        apply_effect(log_nearby, power - 1, intercept[None], means)
        del nearby, log_nearby
        slopes = self._regress(counts, means, alpha)
        slopes[0] += intercept
        return GeneFit(rate, factors, smoother, power, slopes), means

    def _regress(self, counts: np.ndarray, means: np.ndarray, alpha: np.ndarray) -> np.ndarray:
        """The slopes of an NB ridge regression with `means` as its offset. It updates the means."""
        matrix = self.matrix
        size = matrix.shape[1]
        slopes = np.zeros((size, counts.shape[1]), np.float32)
        steps = _STEPS_WITH_NUMBERS if self.cells.numbers else 1
        weights, residuals = terms = np.empty((2, *counts.shape), np.float32)
        for number in range(steps):
            sums = scoring_sums(counts, means, alpha, terms=terms)
            score = matrix.T @ residuals
            information = self._nearest.sums(weights).T @ self._products
            information = information.reshape(-1, size, size).astype(float)
            if number == 0:
                noise = sums.rr / (information[:, 0, 0] + 1e-9)
                penalty = self._penalty(score, information, np.maximum(noise, 1))
            score -= penalty * slopes
            diagonal = np.einsum("gii->gi", information)
            diagonal += penalty.T
            diagonal *= 1 + 1e-4  # columns may repeat each other
            step = np.linalg.solve(information, score.T[..., None])[..., 0].T.astype(np.float32)
            # The exact curvature along the step corrects its length.
            effect = np.matmul(matrix, step, out=residuals)
            along = scoring_sums(counts, means, alpha, effect)
            curvature = along.wxx + _column_products(penalty * step, step)
            length = _column_products(score, step) / (curvature + 1e-9)
            length = np.minimum(length.clip(0, 2), _LARGEST_STEP / (along.largest_x + 1e-9))
            slopes += step * length
            apply_effect(effect, length, np.zeros_like(length)[None], means)
        return slopes

    def _penalty(self, score: np.ndarray, information: np.ndarray, noise: np.ndarray) -> np.ndarray:
        """By empirical Bayes: a gene's slopes are shrunk as far as its scores look like noise."""
        shrunk = slice(1 + self.cells.numbers, None)
        block = information[:, shrunk, shrunk]
        excess = _column_products(score[shrunk], score[shrunk]) - noise * np.trace(block, 0, 1, 2)
        variance = excess / (np.einsum("gij,gij->g", block, block) + 1e-9)
        penalty = np.full(score.shape, _WIDE_PRIOR, np.float32)
        penalty[shrunk] = noise / np.maximum(variance, _LEAST_SLOPE_VARIANCE)
        return penalty


def _fit_power(
    counts: np.ndarray, means: np.ndarray, log_factor: np.ndarray, alpha: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The intercept and slope of a regression on the log factor that `means` already hold once.

    Shrinking each centre by itself leaves a marker too high in all the cells that lack it, and
    a power above 1 takes that back. One step of Fisher scoring is near enough.
    """
    sums = scoring_sums(counts, means, alpha, log_factor)
    information, score = sums.w + 1e-9, sums.r
    centre = sums.wx / information
    spread = np.maximum(sums.wxx - centre**2 * information, 0)
    change = (sums.rx - centre * score) / (spread + _POWER_PRIOR)
    change = change.clip(-1, 1)
    return (score / information).clip(-1, 1) - centre * change, 1 + change


def _column_products(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->j", first, second)


def _rough_alpha(counts: np.ndarray, means: np.ndarray) -> np.ndarray:
    """By moments. It only weights the cells in the regression."""
    sums = scoring_sums(counts, means, np.ones(counts.shape[1], np.float32))
    return ((sums.rr - sums.poisson_rr) / (sums.ww + 1e-9)).clip(0, 10)


def builtin_means(
    states: CellStates, fold: int, counts: np.ndarray, covariates: ModelCovariates
) -> np.ndarray:
    """The full model's means for counts [genes, cells] of one fold, fitted on just these cells."""
    fitter = FoldFitter(Predictors.of(states, fold, covariates))
    return fitter.fit(np.ascontiguousarray(counts.T, np.float32))[1].T
