import numpy as np
import pytest
from scipy import stats

from tests import reference
from zicheck.maths.zero_law import ZeroLaw
from zicheck.maths.zero_tables import BINS, tally_zeros


def table_of(zero, positive):
    folded = np.where(zero <= positive, zero, -positive)[:, None]
    table = np.zeros((1, BINS, 4))
    tally_zeros(
        *(np.zeros(folded.shape, np.uint16), folded, np.zeros((len(zero), 0), np.int32)),
        *(np.zeros((0, 0, 0), np.uint8), np.zeros(0, np.int64), 0, table),
        *(np.zeros((0, 0, 2, BINS, 4)), np.zeros((0, 2, BINS, 4))),
        *(np.zeros((len(zero), 2)), np.zeros((0, 3, 1))),
    )
    return table


def random_gene(seed):
    rng = np.random.default_rng(seed)
    cells = int(rng.choice([1, 2, 3, 7, 20, 50, 300, 1000, 4000]))
    mu = rng.lognormal(rng.uniform(-9, 4), rng.choice([0, 0.1, 1, 3]), cells)
    mu[rng.random(cells) < 0.05] = 0
    return reference.zero_and_positive(mu, rng.lognormal(1, 1.5))


@pytest.mark.parametrize("seed", range(150))
def test_exact_tails_are_within_a_percent_of_a_convolution(seed):
    zero, positive = random_gene(seed)
    law = reference.zeros_law(zero, positive)
    upper, lower = np.cumsum(law[::-1])[::-1], np.cumsum(law)
    observed = np.flatnonzero((upper > 1e-12) & (lower > 1e-12))
    tables = np.repeat(table_of(zero, positive), len(observed), axis=0)
    found = ZeroLaw(tables).tails(observed.astype(float))
    if (zero * positive).any():
        np.testing.assert_allclose(found, [upper[observed], lower[observed]], rtol=0.01)
    else:
        assert np.isnan(found).all()


@pytest.mark.parametrize("p", [1e-6, 0.01, 0.5, 0.93])
def test_tails_of_billions_of_entries(p):
    cells = 4e9
    table = table_of(np.array([p]), np.array([1 - p])) * cells
    z = np.array([-7, -3, -1.01, -0.5, 0, 0.99, 1.01, 2, 7])
    observed = np.rint(cells * p + z * np.sqrt(cells * p * (1 - p)))
    upper, lower = ZeroLaw(np.repeat(table, len(z), axis=0)).tails(observed)
    np.testing.assert_allclose(upper, stats.binom.sf(observed - 1, cells, p), rtol=0.01)
    np.testing.assert_allclose(lower, stats.binom.cdf(observed, cells, p), rtol=0.01)


def test_tails_past_what_a_float_holds_are_0_and_1():
    table = np.repeat(table_of(np.array([0.1]), np.array([0.9])) * 1e5, 4, axis=0)
    upper, lower = ZeroLaw(table).tails(np.array([0, 5, 9e4, 1e5]))
    assert upper.tolist() == [1, 1, 0, 0]
    assert lower.tolist() == [0, 0, 1, 1]


@pytest.mark.parametrize("seed", range(40))
def test_replicates_follow_the_convolution(seed):
    zero, positive = random_gene(seed)
    number = 100_000
    (draws,) = ZeroLaw(table_of(zero, positive)).replicates(number, np.random.default_rng(seed))
    seen = np.bincount(draws[0].astype(int), minlength=len(zero) + 1).cumsum() / number
    # The Dvoretzky-Kiefer-Wolfowitz bound at 1e-4.
    assert abs(seen - reference.zeros_law(zero, positive).cumsum()).max() < 2.23 / number**0.5
