import numpy as np
import pytest

from tests import reference
from zicheck.families import HURDLE_NB, NB, ZINB
from zicheck.families.design import Design
from zicheck.families.outliers import trim_outliers
from zicheck.families.profile import pi_interval
from zicheck.families.regression import Regression
from zicheck.families.rows import Rows
from zicheck.maths.newton import maximise


@pytest.mark.parametrize("family", [NB, ZINB, HURDLE_NB])
@pytest.mark.parametrize("alpha", [1e-4, 0.02, 3.0])
def test_derivatives_match_differences(family, alpha):
    rng = np.random.default_rng(0)
    offset = rng.lognormal(0.5, 1.5, 300)
    counts = reference.draw_counts(rng, offset, 2.0, 0.2)[None]
    regression = Regression(Rows.of_cells(counts, offset), Design(rng.normal(size=(300, 2))))
    gene, floor = np.arange(1), regression.rows.poisson_noise[0]
    point = np.array([[0.1, 0.2, -0.1, np.log(floor + alpha), 0.15]])
    _, gradient, hessian = family.loglik(regression, gene, point)
    for parameter, step in enumerate(1e-5 * np.eye(5)):
        above, below = (family.loglik(regression, gene, point + s) for s in (step, -step))
        assert gradient[0, parameter] == pytest.approx((above[0] - below[0])[0] / 2e-5, 1e-5, 1e-4)
        np.testing.assert_allclose(
            hessian[0, parameter], (above[1] - below[1])[0] / 2e-5, 1e-4, 1e-4
        )


@pytest.mark.parametrize("seed", range(6))
def test_fits_and_profile_interval_match_a_general_optimiser(seed):
    rng = np.random.default_rng(seed)
    offset = rng.lognormal(seed - 1, 0.7, 600)
    counts = reference.draw_counts(rng, offset, 3.0, 0.25 * (seed % 2))
    regression = Regression(Rows.of_cells(counts[None], offset))
    nb = regression.fit(regression.first_guess())
    zinb, constant = regression.inflate(nb), regression.rows.constant()[0]
    best, pi = reference.fit_offset(counts, offset)
    assert nb.loglik[0] + constant == pytest.approx(
        reference.fit_offset(counts, offset, 0.0)[0], abs=1e-3
    )
    assert zinb.loglik[0] + constant == pytest.approx(best, abs=1e-3)
    assert zinb.pi[0] == pytest.approx(pi, abs=2e-3)
    for (end,) in pi_interval(regression, nb, zinb):
        ratio = 2 * (best - reference.fit_offset(counts, offset, end)[0])
        assert ratio == pytest.approx(3.841, abs=0.02) if end else ratio < 3.841


def test_outliers_are_set_aside_and_the_fit_forgets_them():
    rng = np.random.default_rng(0)
    counts, offset = rng.poisson(2.0, (1, 2_000)), np.ones(2_000)
    counts[0, :3] = 60, 90, 400
    rows, rest = Rows.of_cells(counts, offset), Regression(Rows.of_cells(counts[:, 3:], offset[3:]))
    regression, nb, set_aside = trim_outliers(rows, 0.1)
    assert set_aside.tolist() == [3]
    assert np.flatnonzero(regression.rows.weights[0] == 0).tolist() == [0, 1, 2]
    assert nb.loglik == pytest.approx(rest.fit(rest.first_guess()).loglik, abs=1e-3)


def test_an_objective_without_a_value_ends_unconverged():
    def objective(problems, point):
        return np.full(1, np.nan), np.full((1, 2), np.nan), np.full((1, 2, 2), np.nan)

    start = np.zeros((1, 2))
    assert not maximise(objective, start, start, start + 1, 1e-4).converged[0]
