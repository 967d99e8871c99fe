"""Hurdle families: a regression for whether a count is positive, and a zero-truncated count part.

The textbook zero part is logistic, with a free slope on the log offset. Where the offset is a
model's mean, a hurdle would win wherever that slope repairs the means, which no other family may
do. There the zero part is the zero-altered one: its P(0) is a power of the plain NB's.
"""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import scipy

from zicheck.families.design import Design
from zicheck.families.family import FamilyFit, Fit, Fits, Hurdle
from zicheck.families.nb import NB
from zicheck.families.nb_likelihood import NBLikelihood
from zicheck.families.rows import Rows
from zicheck.families.zinb import ZINB
from zicheck.families.zip import ZIP
from zicheck.maths.frequencies import ZeroChances, zero_chances
from zicheck.maths.likelihood import OFFSET, POSITIVES, ZEROS
from zicheck.maths.newton import Derivatives, maximise

if TYPE_CHECKING:
    from zicheck.families.regression import Regression


class HurdlePoisson(NBLikelihood):
    name, truncated = "hurdle_poisson", True

    def __init__(self, zero_altered: bool = False) -> None:
        self.zero_altered = zero_altered

    def fit(self, fits: Fits) -> FamilyFit:
        regression = fits.regression
        assert regression.design is not None
        if self.zero_altered:
            zero_part = _fit_zero_altered(regression, fits[NB].counts)
        else:
            zero_part = _fit_logistic(regression.rows, regression.design, regression.tolerance)
        return FamilyFit(self, _fit_positives(fits, self, fits[ZIP].counts), zero_part)


class HurdleNB(NBLikelihood):
    name, dispersed, truncated = "hurdle_nb", True, True

    def __init__(self, limit: HurdlePoisson) -> None:
        self.limit = limit  # this family at an infinite theta, which has the same zero part

    def fit(self, fits: Fits) -> FamilyFit:
        fit, poisson = _fit_positives(fits, self, fits[ZINB].counts), fits[self.limit]
        return FamilyFit(self, fit.or_better(poisson.counts), poisson.hurdle)


HURDLE_POISSON, ZERO_ALTERED_POISSON = HurdlePoisson(), HurdlePoisson(zero_altered=True)
HURDLE_NB, ZERO_ALTERED_NB = HurdleNB(HURDLE_POISSON), HurdleNB(ZERO_ALTERED_POISSON)


def _fit_positives(fits: Fits, family: NBLikelihood, start: Fit) -> Fit:
    """Zeros add nothing here. Their rows are dropped, unless a design's rows must match them."""
    regression = fits.regression
    rows = regression.rows.positives_only() if regression.size == 1 else regression.rows
    return replace(regression, rows=rows).fit(start, family)


def _centred_offset(rows: Rows) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each gene's mean log offset, the rows' deviations from it, and whether there are any."""
    centre = np.vecdot(rows.weights, rows.data[:, OFFSET]) / np.maximum(rows.weights.sum(axis=1), 1)
    deviations = (rows.data[:, OFFSET] - centre[:, None]) * (rows.weights > 0)
    return centre, deviations, abs(deviations).max(axis=1) > 1e-9


def _fit_logistic(rows: Rows, design: Design, tolerance: float) -> Hurdle:
    """The log offset gets a free coefficient, where it varies."""
    weights, positives, matrix = rows.weights, rows.data[:, POSITIVES], design.matrix
    cells = np.maximum(weights.sum(axis=1), 1)
    centre, offset, varies = _centred_offset(rows)

    def logit(genes: np.ndarray, point: np.ndarray) -> np.ndarray:
        return point[:, :-1] @ matrix.T + point[:, -1:] * offset[genes]

    def objective(genes: np.ndarray, point: np.ndarray) -> Derivatives:
        eta, weight, positive = logit(genes, point), weights[genes], positives[genes]
        own = offset[genes]
        small = np.exp(-abs(eta))
        value = np.vecdot(positive, eta) - np.vecdot(weight, np.maximum(eta, 0) + np.log(1 + small))
        large = 1 / (1 + small)
        residual = positive - weight * large * np.where(eta > 0, 1, small)
        curvature = -weight * small * large * large
        hessian = np.empty((len(genes), design.size + 1, design.size + 1))
        hessian[:, :-1, :-1] = design.weighted_gram(curvature)
        curvature *= own
        hessian[:, -1, :-1] = hessian[:, :-1, -1] = curvature @ matrix
        hessian[:, -1, -1] = np.vecdot(curvature, own)
        return value, np.column_stack([residual @ matrix, np.vecdot(residual, own)]), hessian

    start = np.zeros((len(rows), design.size + 1))
    found = positives.sum(axis=1)
    start[:, 0] = np.log((found + 1e-9) / (cells - found + 1e-9))
    upper = np.full(start.shape, np.inf)
    upper[~varies, -1] = 0
    best = maximise(objective, start, -upper, upper, tolerance)
    positive = scipy.special.expit(logit(np.arange(len(rows)), best.point))
    best.point[:, 0] -= best.point[:, -1] * centre
    return Hurdle(best.point, positive, best.value, best.converged, design.size + varies)


def _fit_zero_altered(regression: "Regression", plain: Fit) -> Hurdle:
    """log(-log P(0)) is the plain NB's, plus a linear function of the design.

    Where the offset varies, the NB's theta shapes this part, and counts among its parameters.
    """
    rows, design = regression.rows, regression.design
    assert design is not None
    zeros, positives, matrix = rows.data[:, ZEROS], rows.data[:, POSITIVES], design.matrix
    mean = np.exp((rows.data[:, OFFSET] + regression.linear(plain.coefficients)).clip(-200, 60))
    plain_rate = zero_chances(mean, plain.alpha).rate

    def chances(genes: np.ndarray, point: np.ndarray) -> ZeroChances:
        rate = plain_rate[genes] * np.exp(regression.linear(point).clip(-200, 200))
        return zero_chances(rate, np.zeros(len(genes)))  # a Poisson's rate is its mean

    def objective(genes: np.ndarray, point: np.ndarray) -> Derivatives:
        (rate, slope, chance), positive = chances(genes, point), positives[genes]
        slope *= rate
        slope /= chance  # of log(chance), by log(rate)
        lost, gained = zeros[genes] * rate, positive * slope
        value = np.vecdot(positive, np.log(chance, out=chance)) - lost.sum(axis=1)
        first = np.subtract(gained, lost, out=lost)
        gained *= np.add(rate, slope, out=rate)
        second = np.subtract(first, gained, out=gained)
        if design.size == 1:
            return value, first.sum(axis=1, keepdims=True), second.sum(axis=1)[:, None, None]
        return value, first @ matrix, design.weighted_gram(second)

    # Start where the average rate gives the observed share of zeros.
    cells = rows.weights.sum(axis=1)
    observed_rate = np.log((cells + 1) / (zeros.sum(axis=1) + 0.5))
    average_rate = (np.vecdot(rows.weights, plain_rate) + 1e-100) / np.maximum(cells, 1)
    start = np.zeros((len(rows), design.size))
    start[:, 0] = np.log(observed_rate / average_rate)
    upper = np.full(start.shape, np.inf)
    best = maximise(objective, start, -upper, upper, regression.tolerance)
    positive = chances(np.arange(len(rows)), best.point).positive
    n_params = design.size + _centred_offset(rows)[2]
    return Hurdle(best.point, positive, best.value, best.converged, n_params)
