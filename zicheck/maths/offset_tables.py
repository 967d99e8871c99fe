"""Tables that stand in for a gene's cells when its decoder means are only an offset.

Bins are read off the bits of a float32: the leading ones give the bin, in nearly equal steps of
the logarithm, and the next ones the position in it. Most counts are small, and cost one
addition to a record: 64 bits that hold a number of entries, their summed positions, and their
summed squared distances from the middle of the bin.
"""

import numpy as np

from zicheck.maths.compiler import kernel
from zicheck.maths.simd import find_flags, keep_largest, pointer, prefetch, reinterpret, scratch

LARGE = 7  # each smaller count has a record of its own in a bin
POSITION_BITS = 10
SUMS = 4  # of a bin's large counts: of y, of y × position, and padding
KEPT = 4  # of them are remembered; only they can be outliers
MOST_CELLS = 2**16  # that a record has room for
ONE_BITS = int(np.float32(1).view(np.int32))

_MEAN_BITS = 22  # a remembered count and the leading bits of its mean share a float64
_GENES_AT_ONCE, _CELLS_AT_ONCE = 128, 8
_NUMBER_AT, _SQUARE_AT, _SQUARE_STEPS = 26, 43, 31  # bits of a record
_FROM_MIDDLE = (np.arange(2**POSITION_BITS) + 0.5) / 2**POSITION_BITS - 0.5
# What each position adds. The first is for a mean of 0.
_RECORDS = np.append(
    0,
    np.arange(2**POSITION_BITS)
    + (1 << _NUMBER_AT)
    + (np.rint(4 * _SQUARE_STEPS * _FROM_MIDDLE**2).astype(np.int64) << _SQUARE_AT),
)


@kernel(writes="entries large histogram")
def tally_offsets(
    counts: np.ndarray,  # [cells, genes]
    mean: np.ndarray,  # [cells, genes]; entries with 0 are left out
    rows: np.ndarray,  # [genes]: the gene's row in the tables, or -1
    lowest: np.ndarray,  # [genes]: the bits of the mean at which bin 0 starts
    shift: int,  # 23 - log2(bins per doubling)
    entries: np.ndarray,  # [rows, bins, min(y, LARGE)]: records
    large: np.ndarray,  # [rows, bins, SUMS + KEPT]
    histogram: np.ndarray,  # [rows, classes, 2]: large counts' number and sum, twice as fine
) -> None:
    cells, genes = mean.shape
    bins, classes = entries.shape[1], histogram.shape[1]
    positions, slots, wanted = scratch(4, np.int32), scratch(4, np.int32), scratch(1, np.int32)
    flags, found, starts = scratch(4, np.uint8), scratch(4, np.int32), scratch(1, np.int32)
    entry_sums, large_sums, records = pointer(entries, 0), pointer(large, 0), pointer(_RECORDS, 0)
    frequencies = pointer(histogram, 0)
    tile = _CELLS_AT_ONCE * _GENES_AT_ONCE
    top, fine = np.int32((bins << shift) - 1), np.uint32((shift - POSITION_BITS) & 15)
    for first in range(0, genes, _GENES_AT_ONCE):
        width = min(_GENES_AT_ONCE, genes - first)
        row, base = pointer(rows, first), pointer(lowest, first)
        size = 0
        for k in range(width):
            wanted[size], starts[k] = k, row[k] * bins
            size += row[k] >= 0
        for top_cell in range(0, cells if size else 0, _CELLS_AT_ONCE):
            height, corner = min(_CELLS_AT_ONCE, cells - top_cell), top_cell * genes + first
            for k in range(tile if height * width < tile else 0):
                slots[k] = positions[k] = flags[k] = 0
            for cell in range(height):
                y, mu = pointer(counts, corner + cell * genes), pointer(mean, corner + cell * genes)
                at = cell * _GENES_AT_ONCE
                for k in range(width):
                    bits = np.int32(reinterpret(np.float32(mu[k]), np.int32) - base[k])
                    step = np.int32(np.uint32(min(max(bits, np.int32(0)), top)) >> fine)
                    position = np.int32((step & (2**POSITION_BITS - 1)) + 1)
                    kind = min(np.int32(y[k]), np.int32(LARGE))
                    slots[at + k] = (starts[k] + (step >> POSITION_BITS)) * (LARGE + 1) + kind
                    positions[at + k] = position if mu[k] > 0 else 0
                    flags[at + k] = (kind == LARGE) & (starts[k] >= 0) & (mu[k] > 0)
            number = find_flags(flags, tile, found)
            for place in range(number):
                prefetch(large_sums, slots[found[place]] // (LARGE + 1) * (SUMS + KEPT))
            for place in range(size):
                for cell in range(_CELLS_AT_ONCE):
                    k = wanted[place] + cell * _GENES_AT_ONCE
                    entry_sums[slots[k]] += records[positions[k]]
            for place in range(number):
                k = found[place]
                gene = k & (_GENES_AT_ONCE - 1)
                entry = corner + k // _GENES_AT_ONCE * genes + gene
                count, start = (
                    float(pointer(counts, entry)[0]),
                    slots[k] // (LARGE + 1) * (SUMS + KEPT),
                )
                large_sums[start] += count
                large_sums[start + 1] += count * (positions[k] - 1)
                bits = reinterpret(np.float32(pointer(mean, entry)[0]), np.int32) >> (
                    31 - _MEAN_BITS
                )
                keep_largest(large_sums, start + SUMS, count * 2.0**_MEAN_BITS + bits)
                step = (reinterpret(np.float32(count), np.int32) - ONE_BITS) >> (shift - 1)
                start = 2 * (row[gene] * classes + min(step, classes - 1))
                frequencies[start] += 1.0
                frequencies[start + 1] += count


def fields(records: np.ndarray) -> np.ndarray:
    """[..., 3]: the number, the summed positions and the summed squares."""
    bits = records.view(np.uint64)
    number = bits >> _NUMBER_AT & (1 << _SQUARE_AT - _NUMBER_AT) - 1
    return np.stack([number, bits & (1 << _NUMBER_AT) - 1, bits >> _SQUARE_AT], -1).astype(float)


def variance_in_bin(sums: np.ndarray) -> np.ndarray:
    """From `fields` [bins, 3], with a bin's width as the unit."""
    number, position, square = sums.T
    from_middle = (position / number + 0.5) / 2**POSITION_BITS - 0.5
    variance = square / number / (4 * _SQUARE_STEPS) - from_middle**2
    return np.maximum(variance, 0) * number / np.maximum(number - 1, 1)


def merge_large(first: np.ndarray, second: np.ndarray) -> None:
    """Adds the sums of `second` to `first`, and keeps there the largest counts of both."""
    occupied = np.nonzero(second[..., 0])
    ours, theirs = first[occupied], second[occupied]
    ours[:, :SUMS] += theirs[:, :SUMS]
    # Of two descending lists, the larger of each entry and its mirror image are the top half.
    largest = np.maximum(ours[:, SUMS:], theirs[:, : SUMS - 1 : -1])
    ours[:, SUMS:] = -np.sort(-largest, axis=1)
    first[occupied] = ours


def unpack(remembered: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Counts and their means."""
    packed = remembered.astype(np.int64)
    bits = (packed & (2**_MEAN_BITS - 1)).astype(np.int32) << (31 - _MEAN_BITS)
    return (packed >> _MEAN_BITS).astype(float), bits.view(np.float32).astype(float)
