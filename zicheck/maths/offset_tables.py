"""Tables that stand in for a gene's cells when its decoder means are only an offset.

Bins are read off the bits of a float32: the leading ones give the bin, in nearly equal steps of
the logarithm, and the next ones the position in it. Most counts are small, and cost one
addition of integers.
"""

import numpy as np

from zicheck.maths.compiler import kernel
from zicheck.maths.simd import add_record, find_flags, keep_largest, pointer, reinterpret, scratch

LARGE = 7  # each smaller count has a record of its own in a bin
POSITION_BITS = 10
SUMS = 4  # of a bin's large counts: of y, of y × position, and padding
KEPT = 4  # of them are remembered; only they can be outliers
ONE_BITS = int(np.float32(1).view(np.int32))

_MEAN_BITS = 22  # a remembered count and the leading bits of its mean share a float64
_GENES_AT_ONCE = 128


@kernel(writes="entries large histogram")
def tally_offsets(
    counts: np.ndarray,  # [cells, genes]
    mean: np.ndarray,  # [cells, genes]; entries with 0 are left out
    rows: np.ndarray,  # [genes]: the gene's row in the tables, or -1
    lowest: np.ndarray,  # [genes]: the bits of the mean at which bin 0 starts
    shift: int,  # 23 - log2(bins per doubling)
    entries: np.ndarray,  # [rows, bins, min(y, LARGE), 4]: number, position, its square, padding
    large: np.ndarray,  # [rows, bins, SUMS + KEPT]
    histogram: np.ndarray,  # [rows, classes, 2]: large counts' number and sum, twice as fine
) -> None:
    cells, genes = mean.shape
    bins, classes = entries.shape[1], histogram.shape[1]
    positions, slots, wanted = scratch(1, np.int32), scratch(1, np.int32), scratch(1, np.int32)
    flags, found = scratch(1, np.uint8), scratch(1, np.int32)
    records = scratch(17, np.int32)  # what each position adds; the first is for a mean of 0
    for k in range(-1, 2**POSITION_BITS):
        start = 4 * (k + 1)
        records[start], records[start + 1] = k >= 0, max(k, 0)
        records[start + 2], records[start + 3] = k * k >> POSITION_BITS, 0
    entry_sums, large_sums = pointer(entries, 0), pointer(large, 0)
    frequencies = pointer(histogram, 0)
    top, fine = np.int32((bins << shift) - 1), (shift - POSITION_BITS) & 15
    for first in range(0, genes, _GENES_AT_ONCE):
        width = min(_GENES_AT_ONCE, genes - first)
        row, base = pointer(rows, first), pointer(lowest, first)
        size = 0
        for k in range(width):
            wanted[size] = k
            size += row[k] >= 0
        for cell in range(cells if size else 0):
            y, mu = pointer(counts, cell * genes + first), pointer(mean, cell * genes + first)
            for k in range(width):
                bits = np.int32(reinterpret(np.float32(mu[k]), np.int32) - base[k])
                step = np.int32(min(max(bits, np.int32(0)), top) >> fine)
                position = np.int32(step & (2**POSITION_BITS - 1))
                kind = min(np.int32(y[k]), np.int32(LARGE))
                slots[k] = (row[k] * bins + (step >> POSITION_BITS)) * (LARGE + 1) + kind
                positions[k] = position if mu[k] > 0 else -1
                flags[k] = (kind == LARGE) & (row[k] >= 0)
            for place in range(size):
                k = wanted[place]
                add_record(4, entry_sums, slots[k], records, positions[k] + 1)
            for place in range(find_flags(flags, width, found)):
                k = found[place]
                if mu[k] == 0:
                    continue
                count, start = float(y[k]), slots[k] // (LARGE + 1) * (SUMS + KEPT)
                large_sums[start] += count
                large_sums[start + 1] += count * positions[k]
                bits = reinterpret(np.float32(mu[k]), np.int32) >> (31 - _MEAN_BITS)
                keep_largest(large_sums, start + SUMS, count * 2.0**_MEAN_BITS + bits)
                step = (reinterpret(np.float32(count), np.int32) - ONE_BITS) >> (shift - 1)
                start = 2 * (row[k] * classes + min(step, classes - 1))
                frequencies[start] += 1.0
                frequencies[start + 1] += count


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
