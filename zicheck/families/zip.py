"""The zero-inflated Poisson: a share pi of the counts is replaced by 0."""

from zicheck.families.family import FamilyFit, Fits
from zicheck.families.nb_likelihood import NBLikelihood
from zicheck.families.poisson import POISSON


class ZeroInflatedPoisson(NBLikelihood):
    name, inflated = "zip", True

    def fit(self, fits: Fits) -> FamilyFit:
        return FamilyFit(self, fits.regression.inflate(fits[POISSON].counts, self))


ZIP = ZeroInflatedPoisson()
