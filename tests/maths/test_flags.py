import numpy as np
import pytest

from zicheck.maths.count_law import ALPHA, CELL, COUNT, GENE, MEAN, PI, list_entries
from zicheck.maths.flags import flags_of


@pytest.mark.parametrize("shape", [(2, 1), (700, 70), (3, 40_000)])
@pytest.mark.parametrize("share", [0, 0.01, 1])
def test_flagged_entries_are_listed_in_order(shape, share):
    rng = np.random.default_rng(0)
    mask, counts = rng.random(shape) < share, rng.integers(99, size=shape, dtype=np.int32)
    mean, alpha, pi = rng.random(shape), rng.random((1, shape[1])), rng.random(shape)
    listed = list_entries(flags_of(mask), mask.sum(), counts, mean, alpha, pi)
    cell, gene = np.nonzero(mask)
    expected = [cell, gene, counts[mask], mean[mask], alpha[0, gene], pi[mask]]
    np.testing.assert_array_equal(listed[[CELL, GENE, COUNT, MEAN, ALPHA, PI]], expected)
