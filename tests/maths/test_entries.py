import numpy as np
import pytest
from scipy import stats

from tests import reference
from zicheck.maths.count_law import ALPHA, CELL, COUNT, GENE, LOGLIK, MEAN, upper_tails
from zicheck.maths.entries import unfold, zero_probabilities
from zicheck.maths.small_counts import log_likelihood

MEANS = np.r_[0, 1e-37, 1e-20, np.logspace(-12, 6, 4_000), 1e37]
THETAS = np.r_[np.logspace(-4, 15, 58), np.inf]


def assert_precise(mu, theta, pi, float32, rtol):
    extra = None if pi is None else np.full((1, len(theta)), pi)
    folded = zero_probabilities(mu, 1 / theta[None], extra, float32).folded
    zero, positive = reference.zero_and_positive(mu, theta, pi or 0.0)
    np.testing.assert_allclose(unfold(folded), zero, rtol=rtol, atol=1e-300)
    np.testing.assert_allclose(abs(folded), np.minimum(zero, positive), rtol=rtol, atol=1e-300)
    return folded.dtype


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("pi", [None, 0.0, 1e-9, 0.3, 1.0])
def test_both_ends_of_the_zero_probability_keep_their_precision(dtype, pi):
    mu = np.tile(MEANS[:, None], len(THETAS)).astype(dtype)
    assert assert_precise(mu, THETAS, pi, True, 1e-8) == np.float64
    usual = mu[(MEANS == 0) | ((MEANS > 1e-15) & (MEANS < 79))]
    assert assert_precise(usual, THETAS, pi, True, 1e-6) == np.float32


@pytest.mark.parametrize(("mean", "theta"), [(1e-37, 1.0), (200, np.inf)])
def test_float32_gives_way_to_any_value_that_it_cannot_hold(mean, theta):
    mu = np.array([[1.0, mean]], np.float32)
    assert assert_precise(mu, np.full(2, theta), None, True, 1e-8) == np.float64


def test_an_overflow_on_the_way_does_not_reach_a_float32_result():
    mu = np.array([[1.0, 1e37]], np.float32)
    assert assert_precise(mu, np.full(2, 1e-3), None, True, 1e-6) == np.float32


def likelihood(counts, mu, alpha, pi=None, float32=False):
    probabilities = zero_probabilities(mu, alpha, pi, float32)
    return log_likelihood(np.asarray(counts, np.int32), mu, alpha, pi, probabilities)


@pytest.mark.parametrize("inflated", [False, True])
@pytest.mark.parametrize(("float32", "spread", "rtol"), [(False, 3.5, 1e-8), (True, 1, 1e-6)])
def test_loglik_matches_scipy(inflated, float32, spread, rtol):
    rng = np.random.default_rng(0)
    mu, theta = rng.lognormal(0, spread, (20, 700)), rng.lognormal(1, 2, (20, 700))
    pi = rng.random((20, 700)) * inflated
    counts = reference.draw_counts(rng, mu, theta, pi) * (rng.random(mu.shape) < 0.95)
    found = likelihood(counts, mu, 1 / theta, pi if inflated else None, float32)
    expected = stats.nbinom.logpmf(counts, theta, theta / (theta + mu)) + np.log1p(-pi)
    with np.errstate(divide="ignore"):
        expected = np.where(counts == 0, np.logaddexp(expected, np.log(pi)), expected)
    listed = expected[*found.listed[[CELL, GENE]].astype(int)]
    np.testing.assert_allclose(found.listed[LOGLIK], listed, rtol=1e-6)
    np.testing.assert_allclose(found.per_cell, expected.sum(axis=1), rtol=rtol)


def test_poisson_loglik_and_impossible_counts():
    counts, mu = (
        [[0, 3, 40], [1, 0, 2], [4, 0, 0]],
        np.array([[0, 2, 30], [0, 1, 1], [1e-85, 900, 1]]),
    )
    loglik = likelihood(counts, mu, np.zeros((1, 3))).per_cell
    np.testing.assert_allclose(loglik, stats.poisson.logpmf(counts, mu).sum(1), rtol=1e-8)
    assert loglik[1] == -np.inf


@pytest.mark.parametrize("theta", [0.01, 0.3, 5, 300, 1e5, np.inf])
def test_upper_tails_match_scipy_from_the_centre_to_the_far_end(theta):
    rng = np.random.default_rng(0)
    mu = np.exp(rng.uniform(np.log(1e-3), np.log(3e6), 3_001))
    counts = np.ceil(mu + rng.uniform(-3, 9, len(mu)) * np.sqrt(mu + mu**2 / theta)).clip(1)
    law = stats.poisson(mu) if theta == np.inf else stats.nbinom(theta, theta / (theta + mu))
    listed = np.zeros((LOGLIK + 1, len(mu)))
    listed[COUNT], listed[MEAN], listed[ALPHA] = counts, mu, 1 / theta
    rtol = 0.02 if theta == np.inf else 1e-3
    np.testing.assert_allclose(upper_tails(listed), law.sf(counts - 1), rtol=rtol)
