"""The zero-inflated NB: a share pi of the counts is replaced by 0."""

import numpy as np

from zicheck.families.family import FamilyFit, Fits
from zicheck.families.nb import NB
from zicheck.families.nb_likelihood import NBLikelihood
from zicheck.families.zip import ZIP


class ZeroInflatedNB(NBLikelihood):
    name, dispersed, inflated = "zinb", True, True

    def fit(self, fits: Fits) -> FamilyFit:
        regression, zip_ = fits.regression, fits[ZIP].counts
        fit = regression.inflate(fits[NB].counts, self)
        # Dispersion and inflation can both explain zeros, and each may have its own maximum.
        # So the search starts again from the ZIP where that could lead to a higher one.
        again = np.flatnonzero((zip_.kappa > 0) & ((fit.kappa == 0) | (zip_.loglik > fit.loglik)))
        other = regression.fit(zip_.take(again), self, genes=again)
        fit.put(again, fit.take(again).or_better(other, by=regression.tolerance))
        return FamilyFit(self, fit)


ZINB = ZeroInflatedNB()
