import numpy as np
import pytest
from scipy.special import gammaln

from zicheck.maths.frequencies import zero_chances
from zicheck.maths.likelihood import gamma_terms


@pytest.mark.parametrize("alpha", [0.003, 0.4, 20])
def test_gamma_terms_of_whole_pooled_and_removed_counts_match_scipy(alpha):
    counts = np.r_[1:20, 8.5, 11.25, 300.7, 10_000, 3, 15, 0]
    numbers = np.r_[np.arange(1.0, 24), -1, -1, 0]

    def slow(alpha):
        return numbers @ (gammaln(counts + 1 / alpha) - gammaln(1 / alpha) + counts * np.log(alpha))

    (found,) = gamma_terms(np.array([[counts, numbers]]), np.arange(1), np.array([alpha]))
    step = alpha / 1_000
    below, at, above = map(slow, alpha + step * np.arange(-1, 2))
    assert found[0] == pytest.approx(at, abs=1e-5)
    assert found[1] == pytest.approx((above - below) / (2 * step), rel=1e-5)
    assert found[2] == pytest.approx((above - 2 * at + below) / step**2, rel=1e-4)


def test_zero_chances_keep_their_precision_at_both_ends():
    mean, alpha = np.tile(np.logspace(-30, 2.5, 21), (3, 1)), np.array([0, 1e-3, 5])
    rate = np.vstack([mean[:1], np.log1p(alpha[1:, None] * mean[1:]) / alpha[1:, None]])
    expected = rate, np.exp(-rate), -np.expm1(-rate)
    np.testing.assert_allclose(zero_chances(mean, alpha), expected, rtol=1e-10)
