"""The negative binomial: the variance is mu + alpha mu²."""

from zicheck.families.family import FamilyFit, Fits
from zicheck.families.nb_likelihood import NBLikelihood
from zicheck.families.poisson import POISSON


class NegativeBinomial(NBLikelihood):
    name, dispersed = "nb", True

    def fit(self, fits: Fits) -> FamilyFit:
        fit = fits.regression.fit(fits.regression.first_guess(), self)
        return FamilyFit(self, fit.or_better(fits[POISSON].counts))


NB = NegativeBinomial()
