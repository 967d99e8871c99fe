"""Each gene's table of P(0), filled mostly from sums of powers rather than entry by entry.

With s as in zero_tables.py, the sums of s to s⁴ on each side fix the first four cumulants of the
number of zeros. They are vector sums, ten times as cheap as binning. Where they are enough for
the tails, a block's entries are only added to them, and in the end each side becomes two
binomials with those sums (Gauss's quadrature). Other blocks are binned.
"""

import numpy as np

from zicheck.maths.compiler import kernel
from zicheck.maths.lanes import (
    LANES,
    add_to,
    convert,
    load,
    mask_bits,
    square_root,
    store,
    swap_bits,
    where,
)
from zicheck.maths.simd import list_bits, pointer, prefetch, scratch
from zicheck.maths.zero_tables import BINS, FIRST, NUMBER, SECOND, SIDE, bin_of

# The rows of the sums: powers 0 to 4 of each side. The others also cover the binned entries: the
# means, the variance, and s on each side.
_POWERS = 5
MEANS, _VARIANCE, _ALL_FIRST, ROWS = (2 * _POWERS + row for row in (0, 1, 2, 4))

# Four cumulants are enough once the variance is large, or if no few entries dominate a side.
_AMPLE_VARIANCE = 100.0
_AMPLE_EVENNESS = 100.0  # sum(s) / sum(s⁴ of the unbinned)^(1/4); 460 equal entries reach it
_NEGLIGIBLE = 1e-9  # the fourth power of a smaller s underflows in float32
_CELLS_AT_ONCE = 32  # summed in the probabilities' own type; those sums are added in float64


@kernel(writes="sums tables")
def tally_genes(
    mean: np.ndarray,  # [cells, genes]
    folded: np.ndarray,  # [cells, genes]
    first_gene: int,  # of this strip, among all genes
    bin_all: bool,
    sums: np.ndarray,  # [ROWS, padded genes]
    tables: np.ndarray,  # [all genes, BINS, 3]
) -> bool:
    """Returns whether any P(0) is 1."""
    cells, genes = folded.shape
    short, block = scratch(1, folded.dtype), scratch(1, np.float64)
    bins, binned = scratch(1, np.int32), scratch(1, np.int32)
    certain = 0
    for gene in range(0, genes, LANES):
        size, column = genes - gene, first_gene + gene
        for row in range(MEANS + 1):
            store(block, row * LANES, LANES, 0.0)
        for top in range(0, cells, _CELLS_AT_ONCE):
            for row in range(MEANS + 1):
                store(short, row * LANES, LANES, 0.0)
            for cell in range(top, min(top + _CELLS_AT_ONCE, cells)):
                prefetch(pointer(folded, cell * genes + gene), _CELLS_AT_ONCE * genes)
                prefetch(pointer(mean, cell * genes + gene), _CELLS_AT_ONCE * genes)
                value = load(folded, cell * genes + gene, size)
                high = swap_bits(value) < 0
                certain |= mask_bits(high & (value == 0))
                add_to(short, MEANS * LANES, load(mean, cell * genes + gene, size))
                add_to(short, _POWERS * LANES, high)
                for side in range(2):
                    s = where(high, 0.0, value) if side == 0 else where(high, value * -1.0, 0.0)
                    add_to(short, (side * _POWERS + 1) * LANES, s)
                    s = where(s > _NEGLIGIBLE, s, 0.0)
                    add_to(short, (side * _POWERS + 2) * LANES, s * s)
                    add_to(short, (side * _POWERS + 3) * LANES, s * s * s)
                    add_to(short, (side * _POWERS + 4) * LANES, (s * s) * (s * s))
            for row in range(MEANS + 1):
                add_to(block, row * LANES, load(short, row * LANES, LANES))
        store(block, 0, LANES, cells - load(block, _POWERS * LANES, LANES))

        stride, uneven = sums.shape[1], convert(0.0, np.float64) > 0
        add_to(sums, MEANS * stride + column, load(block, MEANS * LANES, LANES))
        for side in range(2):
            row, all_first = side * _POWERS + 1, (_ALL_FIRST + side) * stride + column
            first, fourth = load(block, row * LANES, LANES), load(block, (row + 3) * LANES, LANES)
            add_to(sums, _VARIANCE * stride + column, first - load(block, (row + 1) * LANES, LANES))
            add_to(sums, all_first, first)
            fourth += load(sums, (row + 3) * stride + column, LANES)
            first = load(sums, all_first, LANES)
            uneven |= first < _AMPLE_EVENNESS * square_root(square_root(fourth))
        narrow = load(sums, _VARIANCE * stride + column, LANES) < _AMPLE_VARIANCE
        to_bin = (uneven & narrow) | (convert(bin_all, np.int32) > 0)
        for row in range(2 * _POWERS):
            add_to(sums, row * stride + column, where(to_bin, 0.0, load(block, row * LANES, LANES)))

        number = list_bits(mask_bits(to_bin), size, 0, binned, 0)
        for cell in range(cells if number else 0):
            store(bins, 0, LANES, bin_of(load(folded, cell * genes + gene, size)))
            values = pointer(folded, cell * genes + gene)
            for k in range(number):
                lane = binned[k]
                record = pointer(tables, ((column + lane) * BINS + bins[lane]) * 3)
                chance = abs(np.float64(values[lane]))
                record[NUMBER] += 1.0
                record[FIRST] += chance
                record[SECOND] += chance * chance
    return certain != 0


def with_power_sums(tables: np.ndarray, sums: np.ndarray) -> np.ndarray:
    """A copy of some genes' tables that also holds the entries of their `sums` [ROWS, genes]."""
    tables, genes = tables.copy(), np.arange(len(tables))
    for side, (number, *powers) in enumerate(sums[: 2 * _POWERS].reshape(2, _POWERS, -1)):
        larger, s = _larger_binomial(*powers)
        larger = np.minimum(larger, np.maximum(number - 1, 0))
        first, second = powers[0] - larger * s, powers[1] - larger * s * s
        with np.errstate(divide="ignore", invalid="ignore"):
            alike = np.ceil(first * first / np.maximum(second, 0))  # so many give these two sums
        smaller = np.fmin(alike, number - larger) * (first > 0)
        for record in ((larger, larger * s, larger * s * s), (smaller, first, second)):
            root = (2 * record[FIRST] / np.maximum(record[NUMBER], 1)).clip(0, 1) ** 0.25
            bins = side * SIDE + 1 + (root * (SIDE - 2)).astype(int)
            tables[genes, bins] += np.column_stack(record)
        tables[:, side * SIDE, NUMBER] += number - larger - smaller
    return tables


def _larger_binomial(*powers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The size and probability of the upper node of the two-point rule with these sums of s to s⁴.

    The size is 0 where the entries are all alike.
    """
    with np.errstate(all="ignore"):
        centre, square, cube = np.array(powers[1:]) / powers[0]
        variance = square - centre**2
        lean = (cube - 3 * centre * variance - centre**3) / variance
        gap = np.sqrt(lean**2 + 4 * variance)
        s = centre + (lean + gap) / 2
        size = powers[0] * (gap - lean) / (2 * gap) / s
        whole = np.floor(size)
        used = (variance > 1e-4 * centre**2) & (whole > 0) & (s > gap)
        # A whole number of entries, with the same sum of cubes.
        return np.where(used, whole, 0), np.where(used, s * np.cbrt(size / whole), 0)
