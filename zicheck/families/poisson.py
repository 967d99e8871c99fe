"""The Poisson: the variance equals the mean."""

from zicheck.families.family import FamilyFit, Fits
from zicheck.families.nb_likelihood import NBLikelihood


class Poisson(NBLikelihood):
    name = "poisson"

    def fit(self, fits: Fits) -> FamilyFit:
        return FamilyFit(self, fits.regression.fit(fits.regression.first_guess(), self))


POISSON = Poisson()
