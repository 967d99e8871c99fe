import numpy as np
import pytest
from scipy import sparse, stats

from tests import reference
from zicheck.maths.entries import positive_loglik, unfold, zero_probabilities

MEANS = np.r_[0, 1e-37, 1e-20, np.logspace(-12, 6, 4_000), 1e37]
THETAS = np.r_[np.logspace(-4, 15, 58), np.inf]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("pi", [None, 0.0, 1e-9, 0.3, 1.0])
@pytest.mark.parametrize(("quick", "rtol"), [(False, 1e-8), (True, 1e-6)])
def test_both_ends_of_the_zero_probability_keep_their_precision(dtype, pi, quick, rtol):
    mu = np.tile(MEANS[:, None], len(THETAS)).astype(dtype)
    extra = None if pi is None else np.full((1, len(THETAS)), pi)
    folded = zero_probabilities(
        np.zeros(mu.shape, np.int32), mu, 1 / THETAS[None], extra, quick
    ).folded
    zero, positive = reference.zero_and_positive(mu, THETAS, pi or 0.0)
    np.testing.assert_allclose(unfold(folded), zero, rtol=rtol, atol=1e-300)
    np.testing.assert_allclose(abs(folded), np.minimum(zero, positive), rtol=rtol, atol=1e-300)


@pytest.mark.parametrize("seed", range(4))
def test_cell_loglik_matches_scipy(seed):
    rng = np.random.default_rng(seed)
    mu, theta = rng.lognormal(0, 3.5, (20, 700)), rng.lognormal(1, 2, (20, 700))
    pi = rng.random((20, 700)) * (seed % 2)
    counts = reference.draw_counts(rng, mu, theta, pi).astype(np.int32)
    loglik = zero_probabilities(counts, mu, 1 / theta, pi if seed % 2 else None).zero_loglik
    loglik += positive_loglik(sparse.csr_array(counts), mu, 1 / theta)
    np.testing.assert_allclose(loglik, reference.log_pmf(counts, mu, theta, pi).sum(1), rtol=1e-8)


def test_poisson_loglik_and_impossible_counts():
    counts, mu = np.array([[0, 3, 40], [1, 0, 2]], np.int32), np.array([[0, 2, 30], [0, 1, 1.0]])
    alpha = np.zeros((1, 3))
    loglik = zero_probabilities(counts, mu, alpha, None).zero_loglik
    loglik += positive_loglik(sparse.csr_array(counts), mu, alpha)
    np.testing.assert_allclose(loglik, stats.poisson.logpmf(counts, mu).sum(1), rtol=1e-8)
    assert loglik[1] == -np.inf
    unlikely = positive_loglik(
        sparse.csr_array([[4]], dtype=np.int32), np.array([[1e-85]]), np.zeros((1, 1))
    )
    assert -np.inf < unlikely[0] < -700
