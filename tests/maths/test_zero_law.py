import numpy as np
import pytest
from scipy import stats

from tests import reference
from zicheck.maths.gene_zeros import ROWS, tally_genes, with_power_sums
from zicheck.maths.lanes import LANES
from zicheck.maths.zero_law import ZeroLaw
from zicheck.maths.zero_tables import BINS, NUMBER, zero_moments


def tallied(zero, positive, block=None):
    """With a `block` size, as in a large input: in float32, and by sums of powers where it can."""
    folded = np.where(zero <= positive, zero, -positive)[:, None]
    folded = folded.astype(np.float32 if block else float)
    table, sums = np.zeros((1, BINS, 3)), np.zeros((ROWS, LANES))
    for part in np.split(folded, range(block, len(folded), block) if block else 1):
        tally_genes(abs(part), part, 0, not block, sums, table)
    return table, sums[:, :1]


def table_of(zero, positive, block=None):
    return with_power_sums(*tallied(zero, positive, block))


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


def large_gene(seed):
    """Means of any level and spread; often with a population, large or tiny, at another level."""
    rng = np.random.default_rng(seed)
    cells = int(rng.choice([600, 2_000, 6_000]))
    mu = rng.lognormal(rng.uniform(-9, 3), rng.choice([0, 0.3, 1, 2]), cells)
    mu[rng.random(cells) < rng.choice([0, 0.001, 0.02, 0.3])] *= rng.lognormal(0, 4)
    zero, positive = reference.zero_and_positive(mu.clip(max=70), rng.lognormal(1, 1.5))
    return zero, positive, int(rng.choice([100, 2_000]))


@pytest.mark.parametrize("seed", range(100))
def test_sums_of_powers_keep_the_moments_and_the_tails(seed):
    zero, positive, block = large_gene(seed)
    table = table_of(zero, positive, block)
    assert table[..., NUMBER].sum() == len(zero)
    np.testing.assert_allclose(np.ravel(zero_moments(table)), [zero.sum(), zero @ positive], 1e-6)
    law = reference.zeros_law(zero, positive)
    exact = np.array([np.cumsum(law[::-1])[::-1], np.cumsum(law)])
    observed = np.flatnonzero(exact.min(axis=0) > 1e-100)
    observed = observed[:: 1 + len(observed) // 60]
    found = np.array(ZeroLaw(np.repeat(table, len(observed), axis=0)).tails(observed.astype(float)))
    exact = exact[:, observed]
    np.testing.assert_allclose(found[exact > 1e-12], exact[exact > 1e-12], rtol=0.01)
    np.testing.assert_allclose(np.log(found), np.log(exact), rtol=0.02, atol=0.01)


def test_most_entries_of_large_genes_are_not_binned():
    shares = [
        tallied(*gene)[0][..., NUMBER].sum() / len(gene[0]) for gene in map(large_gene, range(100))
    ]
    assert 0.1 < np.mean(shares) < 0.6
