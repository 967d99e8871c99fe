import numpy as np
import pytest
from scipy import optimize, special, stats

from tests import reference
from zicheck.families.heavy_tail import (
    ZERO_INFLATED_HEAVY_TAIL,
    HeavyTailFit,
    fit_heavy_tail,
    pi_upper,
    row_logliks,
)
from zicheck.families.profile import pi_interval
from zicheck.families.regression import Regression
from zicheck.families.rows import Rows


def slow_log_pmf(counts, mean, alpha, log_variance, pi):
    """By the trapezoid rule on a fine grid, where the family takes 15 Gaussian nodes."""
    z = np.linspace(-7, 7, 57)[:, None]
    noisy = mean * np.exp(np.sqrt(log_variance) * z - log_variance / 2)
    terms = reference.log_pmf(counts, noisy, 1 / alpha, pi) + stats.norm.logpdf(z)
    return special.logsumexp(terms, axis=0) + np.log(z[1] - z[0])


def slow_maximum(counts, offset, pi=None):
    def loss(point):
        scale, alpha, log_variance, own_pi = point
        chosen = own_pi if pi is None else pi
        return -slow_log_pmf(counts, scale * offset, alpha, log_variance, chosen).sum()

    bounds = [(0.2, 5), (1e-3, 5), (0, 3), (1e-9, 0.9)]
    return -optimize.minimize(loss, [1, 0.3, 0.3, 0.1], bounds=bounds).fun


def noisy_counts(rng, mean, spread, pi):
    noise = rng.lognormal(-(spread**2) / 2, spread, mean.shape)
    return reference.draw_counts(rng, mean * noise, 4.0, pi)


def test_log_probabilities_match_a_fine_quadrature():
    rng = np.random.default_rng(0)
    offset = rng.lognormal(1, 2, 300)
    counts = noisy_counts(rng, offset, 0.6, 0.1)
    rows, one = Rows.of_cells(counts[None], offset), np.ones(1)
    fit = HeavyTailFit(np.log([[1.2]]), 0.3 * one, -np.log(0.9) * one, one, one > 0, 0.36 * one)
    found = row_logliks(rows, fit)[0] + counts * np.log(offset) - special.gammaln(counts + 1)
    np.testing.assert_allclose(found, slow_log_pmf(counts, 1.2 * offset, 0.3, 0.36, 0.1), atol=2e-3)


@pytest.mark.parametrize("share", [0.05, 0.9])
def test_derivatives_match_differences(share):
    rng = np.random.default_rng(0)
    offset = rng.lognormal(1, 1.3, 300)
    regression = Regression(Rows.of_cells(noisy_counts(rng, offset, 0.6, 0.1)[None], offset))

    def at(point):
        found = ZERO_INFLATED_HEAVY_TAIL.loglik(regression, np.arange(1), point[None])
        return [each[0] for each in found]

    point = np.array([0.1, -0.3, share, 0.15])
    _, gradient, hessian = at(point)
    for parameter, step in enumerate(1e-5 * np.eye(4)):
        above, below = at(point + step), at(point - step)
        assert gradient[parameter] == pytest.approx((above[0] - below[0]) / 2e-5, 1e-5, 1e-4)
        np.testing.assert_allclose(hessian[parameter], (above[1] - below[1]) / 2e-5, 1e-4, 1e-3)


def test_the_fewer_nodes_without_noise_continue_the_likelihood():
    rng = np.random.default_rng(0)
    offset = np.sort(rng.lognormal(1, 2, 300))
    regression = Regression(Rows.of_cells(noisy_counts(rng, offset, 0.6, 0.1)[None], offset))
    points = np.array([[0.1, -0.3, share, 0.15] for share in (0, 1e-14)])
    for without, nearly in ZERO_INFLATED_HEAVY_TAIL.loglik(regression, np.zeros(2, int), points):
        np.testing.assert_allclose(without, nearly, rtol=1e-5)


@pytest.mark.parametrize(("spread", "pi"), [(0.0, 0.0), (0.7, 0.0), (0.7, 0.2)])
def test_fit_and_interval_match_a_general_optimiser(spread, pi):
    rng = np.random.default_rng(1)
    offset = rng.lognormal(1, 0.5, 400)
    counts = noisy_counts(rng, offset, spread, pi)
    regression = Regression(Rows.of_cells(counts[None], offset))
    fit = fit_heavy_tail(regression, regression.fit(regression.first_guess()))
    loglik = fit.loglik[0] + regression.rows.constant()[0]
    assert loglik == pytest.approx(slow_maximum(counts, offset, pi=1e-9), abs=0.05)
    (end,) = pi_upper(regression.rows)
    ratio = 2 * (slow_maximum(counts, offset) - slow_maximum(counts, offset, end))
    assert ratio == pytest.approx(2.71, abs=0.2)


@pytest.mark.parametrize(("spread", "least_cleared"), [(1.0, 0.75), (1.5, 0.3)])
def test_noise_hides_extra_zeros_from_the_zinb_but_not_from_the_heavier_tail(spread, least_cleared):
    rng = np.random.default_rng(0)
    mean = np.exp(rng.uniform(0.3, 1.6, (120, 1)) + rng.normal(0, 0.4, 2_000))
    planted = np.arange(120) < 60
    counts = noisy_counts(rng, mean, spread, 0.15 * planted[:, None])
    regression = Regression(Rows.of_cells(counts, mean).pooled())
    nb = regression.fit(regression.first_guess())
    assert (pi_interval(regression, nb, regression.inflate(nb))[1][planted] < 0.1).mean() > 0.7
    upper = pi_upper(regression.rows)
    assert (upper[planted] < 0.1).mean() <= 0.03
    assert (upper[planted] > 0.15).mean() >= 0.85
    assert (upper[~planted] < 0.1).mean() >= least_cleared


def test_odd_genes_get_an_interval():
    counts = np.zeros((5, 50), int)
    counts[1], counts[2, 0], counts[3, 0], counts[4] = 1, 1, 10**9, np.arange(50) % 2 * 10**6
    upper = pi_upper(Rows.of_cells(counts, np.ones(50)))
    assert upper[1] < 0.05
    assert upper[[0, 2, 3]].min() > 0.9
    assert upper[4] == pytest.approx(0.614, abs=0.01)  # the binomial's bound for 25 zeros in 50
