"""Each cell's counts as a small table: zero, low (1 or 2) and higher counts, by bins of P(0)."""

import numpy as np

from zicheck.maths.compiler import kernel
from zicheck.maths.entries import unfold
from zicheck.maths.simd import pointer, reinterpret

MOST_GENES = 255  # so that every number in a cell's table fits in a byte
ZERO = 0  # the first class; low and higher counts follow
LARGEST_LOW_COUNT = 2

# The mean of an NB with this theta doubles from one bin of P(0) to the next. Entries below the
# first bin are left out: they are mostly zero in any cell.
BIN_THETA, BINS = 4, 8
LEAST_MEANS = 0.35 * 2.0 ** np.arange(BINS)
BIN_EDGES = (1 + LEAST_MEANS / BIN_THETA) ** -BIN_THETA  # the largest P(0) of each bin
FIRST_SURPRISING_BIN = 2  # from here on, P(0) is below 0.3

_DROPPED_BITS = 19  # of a float32 P(0), which leaves it within 3%


def _addition_lookup() -> np.ndarray:
    """For each value of the leading bits of a folded P(0): a 1 in its bin, as one integer."""
    bits = (2 * np.arange(2 ** (32 - _DROPPED_BITS), dtype=np.uint32) + 1) << (_DROPPED_BITS - 1)
    with np.errstate(invalid="ignore"):  # some patterns are NaN
        zero = unfold(bits.view(np.float32))
    bins = (zero[:, None] <= BIN_EDGES.astype(np.float32)).sum(axis=1) - 1
    return (bins[:, None] == np.arange(BINS)).view(np.int64).ravel()


_ADDITIONS = _addition_lookup()


def tally_cells(
    counts: np.ndarray,  # [cells, genes]
    folded: np.ndarray,  # [cells, genes]: P(0)
    columns: np.ndarray,  # the genes to use
    first: int,  # the place of the first of them in `surprising`
    tables: np.ndarray,  # uint8 [cells, classes, BINS]
    surprising: np.ndarray,  # uint8 [cells, genes of all calls]: 1 for a zero where P(0) is low
) -> None:
    """The eight bins of a class are added as one 64-bit integer."""
    _tally(counts, folded, columns, first, _ADDITIONS, tables.view(np.int64), surprising)


@kernel(writes="tables surprising")
def _tally(
    counts: np.ndarray,
    folded: np.ndarray,
    columns: np.ndarray,
    first: int,
    lookup: np.ndarray,
    tables: np.ndarray,
    surprising: np.ndarray,
) -> None:
    cells, genes = counts.shape
    column, additions = pointer(columns, 0), pointer(lookup, 0)
    for cell in range(cells):
        y, value = pointer(counts, cell * genes), pointer(folded, cell * genes)
        flags = pointer(surprising, cell * surprising.shape[1] + first)
        zero = up_to_low = every = 0
        for k in range(len(columns)):
            count, bits = y[column[k]], reinterpret(np.float32(value[column[k]]), np.uint32)
            addition = additions[bits >> _DROPPED_BITS]
            if_zero = addition & -np.int64(count == 0)
            zero, every = zero + if_zero, every + addition
            up_to_low += addition & -np.int64(count <= LARGEST_LOW_COUNT)
            flags[k] = if_zero >= 1 << 8 * FIRST_SURPRISING_BIN
        table = pointer(tables, 3 * cell)
        table[0] += zero
        table[1] += up_to_low - zero
        table[2] += every - up_to_low
