import numpy as np
import pytest

from zicheck.maths.flags import flagged_positions, no_flags


@pytest.mark.parametrize("shape", [(1, 1), (700, 70), (3, 40_000)])
@pytest.mark.parametrize("share", [0, 0.01, 1])
def test_flagged_entries_are_listed_in_order_and_padding_is_not(shape, share):
    flags = no_flags(*shape)
    bits = np.random.default_rng(0).random((shape[0], 8 * flags[0].nbytes)) < share
    flags.view(np.uint8)[:] = np.packbits(bits, axis=1, bitorder="little")
    found = flagged_positions(flags, shape[1])
    np.testing.assert_array_equal(found, np.nonzero(bits[:, : shape[1]]))
