"""Tables that stand in for a gene's cells when its decoder means are only an offset.

Bins are read off the bits of a float32, so they are nearly equal steps in the logarithm.
"""

import numpy as np

from zicheck.maths.compiler import kernel
from zicheck.maths.simd import TILE, add_record, keep_largest, pointer, reinterpret, scratch

SUMS = 4  # of a bin's positive counts: their number, and sums of mu, y and y mu
KEPT = 4  # the largest counts that a bin remembers; only they can be its outliers
ONE_BITS = int(np.float32(1).view(np.int32))

_MEAN_BITS = 22  # a remembered count and the leading bits of its mean share a float64
_GENES_AT_ONCE = 128


@kernel(writes="cursors entries positives histogram")
def tally_offsets(
    cursors: np.ndarray,  # [cells]: a copy of the row starts, used up
    ends: np.ndarray,  # [cells]
    indices: np.ndarray,
    data: np.ndarray,
    mean: np.ndarray,  # [cells, genes]; entries with 0 are left out
    rows: np.ndarray,  # [genes]: the gene's row in the tables, or -1
    lowest: np.ndarray,  # [genes]: the shifted bits of bin 0
    shift: int,  # 23 - log2(bins per doubling)
    entries: np.ndarray,  # [rows, bins, 4]: number, sums of mu and mu², padding
    positives: np.ndarray,  # [rows, bins, SUMS + KEPT]
    histogram: np.ndarray,  # [rows, classes, 2]: number, sum of y; twice as fine as the bins
) -> None:
    cells, genes = mean.shape
    bins, classes = np.int32(entries.shape[1]), np.int32(histogram.shape[1])
    slots, wanted, places = scratch(1, np.int32), scratch(1, np.int32), scratch(2, np.int32)
    records, pairs, packed = scratch(4, np.float64), scratch(2, np.float64), scratch(1, np.float64)
    ys, mus = scratch(1, np.int32), scratch(1, np.float32)
    all_sums, positive_sums = pointer(entries, 0), pointer(positives, 0)
    frequencies, gene, count = pointer(histogram, 0), pointer(indices, 0), pointer(data, 0)
    for first in range(0, genes, _GENES_AT_ONCE):
        width = min(_GENES_AT_ONCE, genes - first)
        row, base = pointer(rows, first), pointer(lowest, first)
        size = 0
        for k in range(width):
            wanted[size] = k
            size += row[k] >= 0
        for cell in range(cells):
            mu = pointer(mean, cell * genes + first)
            for k in range(width):
                bits = reinterpret(np.float32(mu[k]), np.int32)
                step = np.int32(np.int32(bits >> np.int32(shift)) - base[k])
                slots[k] = row[k] * bins + min(max(step, np.int32(0)), np.int32(bins - 1))
                value = np.float64(mu[k])
                records[4 * k], records[4 * k + 1] = value > 0, value
                records[4 * k + 2], records[4 * k + 3] = value * value, 0.0
            for position in range(size):
                add_record(4, all_sums, slots[wanted[position]], records, wanted[position])
            position, end, found = cursors[cell], ends[cell], 0
            while position < end and gene[position] < first + width:
                k = gene[position] - first
                ys[found], mus[found] = count[position], mu[k]
                places[found], places[TILE + found] = slots[k], row[k]
                found += (row[k] >= 0) & (mu[k] > 0)
                position += 1
            cursors[cell] = position
            for k in range(found):
                y = float(ys[k])
                records[4 * k], records[4 * k + 1] = 1.0, mus[k]
                records[4 * k + 2], records[4 * k + 3] = y, y * mus[k]
                pairs[2 * k], pairs[2 * k + 1] = 1.0, y
                bits = np.int32(reinterpret(mus[k], np.int32) >> (31 - _MEAN_BITS))
                packed[k] = y * 2.0**_MEAN_BITS + bits
                bits = np.int32(reinterpret(np.float32(ys[k]), np.int32) - ONE_BITS)
                step = min(np.int32(bits >> np.int32(shift - 1)), np.int32(classes - 1))
                places[TILE + k] = places[TILE + k] * classes + step
            for k in range(found):
                add_record(4, positive_sums, 2 * places[k], records, k)
                keep_largest(positive_sums, (SUMS + KEPT) * places[k] + SUMS, packed[k])
                add_record(2, frequencies, places[TILE + k], pairs, k)


def merge_positives(first: np.ndarray, second: np.ndarray) -> None:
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
