"""Hurdle families: a logistic regression for a positive count, and a zero-truncated count part."""

from dataclasses import replace

import numpy as np
from scipy.special import expit

from zicheck.families.design import Design
from zicheck.families.family import FamilyFit, Fit, Fits, Hurdle
from zicheck.families.nb_likelihood import NBLikelihood
from zicheck.families.rows import Rows
from zicheck.families.zinb import ZINB
from zicheck.families.zip import ZIP
from zicheck.maths.likelihood import OFFSET, POSITIVES
from zicheck.maths.newton import Derivatives, maximise


class HurdlePoisson(NBLikelihood):
    name, truncated = "hurdle_poisson", True

    def fit(self, fits: Fits) -> FamilyFit:
        regression = fits.regression
        assert regression.design is not None
        zero_part = _fit_zero_part(regression.rows, regression.design, regression.tolerance)
        return FamilyFit(self, _fit_positives(fits, self, fits[ZIP].counts), zero_part)


class HurdleNB(NBLikelihood):
    name, dispersed, truncated = "hurdle_nb", True, True

    def fit(self, fits: Fits) -> FamilyFit:
        fit, poisson = _fit_positives(fits, self, fits[ZINB].counts), fits[HURDLE_POISSON]
        return FamilyFit(self, fit.or_better(poisson.counts), poisson.hurdle)


HURDLE_POISSON, HURDLE_NB = HurdlePoisson(), HurdleNB()


def _fit_positives(fits: Fits, family: NBLikelihood, start: Fit) -> Fit:
    """Zeros add nothing here. Their rows are dropped, unless a design's rows must match them."""
    regression = fits.regression
    rows = regression.rows.positives_only() if regression.size == 1 else regression.rows
    return replace(regression, rows=rows).fit(start, family)


def _fit_zero_part(rows: Rows, design: Design, tolerance: float) -> Hurdle:
    """The log offset gets a free coefficient, where it varies."""
    weights, positives, matrix = rows.weights, rows.data[:, POSITIVES], design.matrix
    cells = np.maximum(weights.sum(axis=1), 1)
    centre = np.vecdot(weights, rows.data[:, OFFSET]) / cells
    offset = (rows.data[:, OFFSET] - centre[:, None]) * (weights > 0)
    varies = abs(offset).max(axis=1) > 1e-9

    def logit(genes: np.ndarray, point: np.ndarray) -> np.ndarray:
        return point[:, :-1] @ matrix.T + point[:, -1:] * offset[genes]

    def objective(genes: np.ndarray, point: np.ndarray) -> Derivatives:
        eta, weight, positive, own = (
            logit(genes, point),
            weights[genes],
            positives[genes],
            offset[genes],
        )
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
    positive = expit(logit(np.arange(len(rows)), best.point))
    best.point[:, 0] -= best.point[:, -1] * centre
    return Hurdle(best.point, positive, best.value, best.converged, design.size + varies)
