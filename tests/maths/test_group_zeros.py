from itertools import pairwise

import numpy as np
import pytest
from scipy import stats

from zicheck.maths import group_zeros
from zicheck.maths.group_zeros import ample_variance, matching_tables, tally_groups
from zicheck.maths.zero_law import ZeroLaw
from zicheck.maths.zero_tables import BINS, NUMBER, zero_moments

EDGES = np.array([0, 0.01, 0.03, 0.1, 0.3, 1, 3, 10, np.inf], np.float32)


@pytest.mark.parametrize("shape", [(1, 1), (300, 7), (40, 333), (3, 2_500)])
@pytest.mark.parametrize(("dtype", "rtol"), [(np.float32, 1e-6), (np.float64, 1e-12)])
def test_the_sums_of_cells_groups_and_ranges_match_numpy(shape, dtype, rtol):
    rng = np.random.default_rng(0)
    key = rng.choice([*EDGES[:-1], 0.02, 0.5, 1e60], shape)
    folded = (rng.choice([-1, 1], shape) * rng.choice([0, 1e-9, 0.2, 0.5], shape)).astype(dtype)
    counts = rng.integers(2, size=shape, dtype=np.uint16)
    groups = rng.integers(3, size=(shape[0], 1), dtype=np.int32)
    cells, sums, tables = np.zeros((2, shape[0])), np.zeros((11, 8)), np.zeros((11, BINS, 4))
    tally_groups(counts, folded, key, EDGES, 3, groups, np.full(11, np.inf), cells, sums, tables)

    value, high, zero = folded.astype(float), np.signbit(folded), counts == 0
    variance = abs(value) * (1 - abs(value))
    residual = (1.0 * zero - high - value) / np.sqrt(np.where(variance > 0, variance, np.inf))
    fields = [value, variance, variance * (value + high), residual]
    fields = np.stack([*fields, np.ones(shape), zero, high, variance > 0], axis=-1)
    np.testing.assert_allclose(cells, [(value + high).sum(axis=1), variance.sum(axis=1)], rtol)
    masks = [np.broadcast_to(groups == group, shape) for group in range(3)]
    masks += [(key >= low) & (key < top) for low, top in pairwise(EDGES)]
    for found, table, mask in zip(sums, tables, masks, strict=True):
        own = fields[mask]
        assert (abs(found - own.sum(axis=0)) <= rtol * abs(own).sum(axis=0)).all()
        assert table[:, NUMBER].sum() == mask.sum()
        moments = [(value + high)[mask].sum(), variance[mask].sum()]
        np.testing.assert_allclose(zero_moments(table), moments, rtol)


@pytest.mark.parametrize(
    "chances", [(0.001, 0.999), (0.02, 0.5), (0.4, 0.6), (0.7, 0.9999), (0.99, 0.99999)]
)
def test_three_cumulants_give_the_tails_once_the_variance_is_ample(chances):
    """Two kinds of entries, at the ends of their interval, are the worst case."""
    p = np.array(chances)
    number = np.ceil(ample_variance(np.ptp(p)) / 2 / (p * (1 - p)))
    variance, sums = number * p * (1 - p), np.zeros((1, group_zeros.FIELDS))
    sums[0, group_zeros.FOLDED] = number @ p
    sums[0, [group_zeros.VARIANCE, group_zeros.SKEW]] = variance.sum(), variance @ p

    steps = np.arange(-2_000, 2_001)
    centres = np.rint(number * p)
    law = np.convolve(*stats.binom.pmf(centres[:, None] + steps, number[:, None], p[:, None]))
    exact = np.array([np.cumsum(law[::-1])[::-1], np.cumsum(law)])
    places = np.flatnonzero(exact.min(axis=0) > 1e-12)[::7]
    tables = np.repeat(matching_tables(sums), len(places), axis=0)
    found = ZeroLaw(tables).tails(centres.sum() + 2 * steps[0] + places)
    np.testing.assert_allclose(found, exact[:, places], rtol=0.01)
