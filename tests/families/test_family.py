import numpy as np
import pytest
from scipy import optimize, stats

from tests import reference
from zicheck import columns
from zicheck.families import FAMILIES, NB, POISSON
from zicheck.families.family import FamilyFit, Fits
from zicheck.families.nb_likelihood import TAU, NBLikelihood
from zicheck.families.outliers import trim_outliers
from zicheck.families.regression import Regression
from zicheck.families.rows import Rows


class Geometric(NBLikelihood):
    """A family that the package does not know: the NB with a theta of 1."""

    name = "geometric"

    def bounds(self, regression, genes):
        bounds = super().bounds(regression, genes)
        bounds[:, :, TAU] = np.log(1 + regression.rows.poisson_noise[genes])
        return bounds

    def fit(self, fits):
        return FamilyFit(self, fits.regression.fit(fits[POISSON].counts, self))


def test_a_new_family_needs_only_its_own_class():
    rng = np.random.default_rng(0)
    offset = rng.lognormal(0, 0.5, 500)
    counts = reference.draw_counts(rng, 2 * offset, 3.0)
    regression = Regression(Rows.of_cells(counts[None], offset))
    fit = Fits(regression)[Geometric()]
    best = optimize.minimize_scalar(
        lambda log_scale: -stats.geom.logpmf(counts + 1, 1 / (1 + np.exp(log_scale) * offset)).sum()
    )
    assert (fit.counts.loglik + regression.rows.constant())[0] == pytest.approx(-best.fun, abs=1e-3)
    assert fit.n_params.tolist() == [1]


def test_outliers_are_those_of_the_family_given():
    counts = reference.draw_counts(np.random.default_rng(0), np.full((1, 2_000), 5.0), 1.0)
    rows = Rows.of_cells(counts, np.ones(2_000))
    assert trim_outliers(rows, 0.1, NB).set_aside[0] <= 1
    assert trim_outliers(rows, 0.1, POISSON).set_aside[0] > 50


def test_drawn_counts_follow_the_fit():
    rng = np.random.default_rng(0)
    counts = reference.draw_counts(rng, np.full((1, 2_000), 4.0), 2.0)
    fit = Fits(Regression(Rows.of_cells(counts, np.ones(2_000))))[NB].counts
    drawn = NB.draw(rng, np.full((1, 100_000), 4.0), fit)
    assert drawn.var() == pytest.approx(4 + 16 * fit.alpha[0], rel=0.03)
    assert (drawn >= 10).mean() == pytest.approx(NB.upper_tail(10, 4.0, fit)[0], rel=0.03)


def test_every_family_has_its_column():
    assert tuple(family.name for family in FAMILIES) == columns.FAMILIES
