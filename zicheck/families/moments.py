"""Poisson, NB and ZIP fits by the method of moments."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from zicheck.families import NB, POISSON, ZINB, ZIP
from zicheck.families.family import FamilyFit, Fit
from zicheck.families.regression import Regression


def by_moments(
    regression: Regression, mean: np.ndarray, variance: np.ndarray
) -> Iterator[FamilyFit]:
    """For cells with equal exposures. The variance has divisor n."""
    mean = np.maximum(mean, 1e-100)
    valid = variance >= mean * (1 - 1e-12)
    extra = np.maximum(variance - mean, 0) / mean**2  # the NB's alpha, and the ZIP's odds of pi
    none, genes = np.zeros(len(mean)), np.arange(len(mean))
    estimates = (POISSON, none, none), (NB, extra, none), (ZIP, none, np.log1p(extra))
    for family, alpha, kappa in estimates:
        fit = Fit((np.log(mean) + kappa)[:, None], alpha, kappa, none, np.ones(len(mean), bool))
        loglik = ZINB.loglik(regression, genes, ZINB.point(regression, genes, fit))[0]
        yield FamilyFit(family, replace(fit, loglik=loglik), valid=valid | (family is POISSON))
