"""Each gene's entries, tallied by their count and their predicted mean.

A frequent count has a record for each bin of the mean: 64 bits that hold the number of entries,
the sum of their positions in the bin, and the sum of their squared distances from its middle.
So most entries cost one integer addition. Any other entry is listed, also in 64 bits.

Bins and positions are read off the bits of a float32, whose leading ones rise in nearly equal
steps of the logarithm.
"""

import math
from typing import Any

import numpy as np

from zicheck.maths.compiler import formula, kernel
from zicheck.maths.elementary import log
from zicheck.maths.lanes import (
    LANES,
    convert,
    load,
    mask_bits,
    store,
    store_records,
    swap_bits,
    where,
)
from zicheck.maths.pooling import put_row
from zicheck.maths.simd import list_bits, pointer, prefetch, reinterpret, scratch

DOUBLINGS, BINS = 24, 96  # of the mean, for each count that has records
MOST_CELLS = 2**16  # or entries, that a record has room for
GENE_SHIFT = 42  # a listed entry holds its gene in 22 bits, its count in 24 and its mean in 18

_BIN_SHIFT, _POSITION_BITS = 21, 10
_POSITIONS = 2**_POSITION_BITS
_NUMBER_SHIFT, _SQUARE_SHIFT, _SQUARE_UNITS = 26, 43, 124  # of a record
_MEAN_BITS, _MEAN_DROPPED, _COUNT_DROPPED = 18, 11, 4  # a listed mean is rounded by up to 0.012%
_ONE, _LEAST_MEAN = np.array([1, 2.0**-34], np.float32).view(np.int32).tolist()
_SQUARE_AT_EDGE = (_POSITIONS - 1) ** 2 * _SQUARE_UNITS // 4 + _POSITIONS**2 // 2  # and rounding
_GENES_AT_ONCE, _CELLS_AT_ONCE = 32, 16


def first_bin_bits(lowest_mean: np.ndarray) -> np.ndarray:
    """The float32 bits of the lower edge of the bin that holds each mean."""
    return lowest_mean.astype(np.float32).view(np.int32) >> _BIN_SHIFT << _BIN_SHIFT


def fullest(records: np.ndarray) -> int:
    """The largest number of entries in any of the records."""
    return int((records & (1 << _SQUARE_SHIFT) - 1).max()) >> _NUMBER_SHIFT


@kernel(writes="records listed")
def tally_entries(
    counts: np.ndarray,  # [cells, genes]
    mean: np.ndarray,  # [cells, genes]; entries with 0 are left out
    first_gene: int,  # the number of the first column among all genes
    lowest: np.ndarray,  # [all genes]: `first_bin_bits`; a zero below it is put at it
    starts: np.ndarray,  # [all genes + 1]: of each gene's records, BINS for each count from 0 on
    records: np.ndarray,  # with BINS spare ones: a listed entry adds 0 to one from its gene's start
    listed: np.ndarray,  # [cells × genes]
) -> int:
    """Returns the number of entries listed."""
    cells, genes = mean.shape
    slots, additions = scratch(2, np.int32), scratch(2, np.int64)
    begins, recorded = scratch(1, np.int32), scratch(1, np.int32)
    found = scratch(2, np.int32)
    out, done = pointer(listed, 0), 0
    for first in range(0, genes, _GENES_AT_ONCE):
        width, gene = min(_GENES_AT_ONCE, genes - first), first_gene + first
        sums = pointer(records, starts[gene])
        for k in range(_GENES_AT_ONCE):
            begins[k] = starts[gene + min(k, width)] - starts[gene]
            recorded[k] = (starts[gene + min(k + 1, width)] - starts[gene] - begins[k]) // BINS
        # Meanwhile the next genes' records are fetched, a cache line for each set of lanes.
        ahead = starts[gene + width] - starts[gene]
        end = starts[min(gene + 2 * width, len(starts) - 1)] - starts[gene]
        for top in range(0, cells, _CELLS_AT_ONCE):
            filled = number = 0
            for cell in range(top, min(top + _CELLS_AT_ONCE, cells)):
                for k in range(0, width, LANES):
                    entry, size = cell * genes + first + k, width - k
                    prefetch(pointer(mean, entry), 2 * _CELLS_AT_ONCE * genes)
                    prefetch(pointer(counts, entry), 2 * _CELLS_AT_ONCE * genes)
                    count = convert(load(counts, entry, size), np.int32)
                    given = convert(load(mean, entry, size), np.float32)
                    bits = swap_bits(given) - load(lowest, gene + k, size)
                    bits = where(count == 0, where(bits > 0, bits, 0), bits)
                    inside = (bits >= 0) & (bits < BINS << _BIN_SHIFT)
                    inside &= count < load(recorded, k, LANES)
                    slot = where(inside, count * BINS + (bits >> _BIN_SHIFT), 0)
                    store(slots, filled, LANES, load(begins, k, LANES) + slot)
                    store_records(additions, filled, _addition(bits, inside & (given > 0)))
                    outside = mask_bits(given > 0) & ~mask_bits(inside)
                    number = list_bits(outside, size, entry - top * genes, found, number)
                    filled += LANES
            for at in range(0, filled, LANES):
                for _ in range(2):
                    prefetch(sums, ahead)
                    ahead = min(ahead + 8, end)
                for k in range(LANES):
                    sums[np.uint32(slots[at + k])] += additions[at + k]
            for k in range(number):
                entry = top * genes + found[k]
                own = first_gene + np.int64(np.uint32(found[k]) % np.uint32(genes))
                out[done] = _pack(own, pointer(counts, entry)[0], pointer(mean, entry)[0])
                done += 1
    return done


@formula
def _addition(bits: Any, tallied: Any) -> tuple[Any, Any]:
    """What entries add to their records: the lower and the upper 32 bits."""
    position = bits >> _BIN_SHIFT - _POSITION_BITS & _POSITIONS - 1
    # The distance from the middle is (position - (_POSITIONS - 1) / 2) / _POSITIONS.
    square = (position - (_POSITIONS - 1)) * position * _SQUARE_UNITS + _SQUARE_AT_EDGE
    upper = square >> 2 * _POSITION_BITS << _SQUARE_SHIFT - 32
    return where(tallied, position | 1 << _NUMBER_SHIFT, 0), where(tallied, upper, 0)


@formula
def _pack(gene: int, count: int, mean: float) -> np.uint64:
    count_bits = reinterpret(np.float32(count + 1.0), np.int32) - _ONE >> _COUNT_DROPPED
    mean_bits = reinterpret(np.float32(mean), np.int32) - _LEAST_MEAN >> _MEAN_DROPPED
    clipped = min(max(mean_bits, 0), 2**_MEAN_BITS - 1)
    return np.uint64(gene << GENE_SHIFT | count_bits << _MEAN_BITS | clipped)


@formula
def _float_of(bits: int) -> float:
    return np.float64(reinterpret(np.int32(bits), np.float32))


@kernel(writes="rows lengths")
def read_entries(
    genes: np.ndarray,
    lowest: np.ndarray,
    starts: np.ndarray,
    records: np.ndarray,
    listed_starts: np.ndarray,  # [all genes + 1]
    listed: np.ndarray,  # in the order of the genes
    pooled_starts: np.ndarray,  # [all genes + 1]
    pooled: np.ndarray,  # [rows, 3]: count, weight and log mean
    rows: np.ndarray,  # [genes, 4, rows], as in `maths.likelihood`
    lengths: np.ndarray,  # [genes]: the rows already in use, to which these are added
) -> None:
    """A record becomes two rows with the mean and variance of its entries' means."""
    stride = rows.shape[2]
    for place in range(len(genes)):
        gene, out, done = genes[place], pointer(rows, place * 4 * stride), lengths[place]
        own = pointer(records, starts[gene])
        for slot in range(starts[gene + 1] - starts[gene]):
            if own[slot] == 0:
                continue
            number = float(own[slot] >> _NUMBER_SHIFT & (1 << _SQUARE_SHIFT - _NUMBER_SHIFT) - 1)
            position = ((own[slot] & (1 << _NUMBER_SHIFT) - 1) / number + 0.5) / _POSITIONS
            square = (own[slot] >> _SQUARE_SHIFT & (1 << 64 - _SQUARE_SHIFT) - 1) / _SQUARE_UNITS
            spread = math.sqrt(max(square / number - (position - 0.5) ** 2, 0.0))
            bits = lowest[gene] + (slot % BINS << _BIN_SHIFT)
            edge, count = _float_of(bits), float(slot // BINS)
            width = _float_of(bits + (1 << _BIN_SHIFT)) - edge
            if number > 1:
                number, lower = number / 2, edge + (position - spread) * width
                put_row(out, stride, done, count, number, log(lower))
                position, done = position + spread, done + 1
            put_row(out, stride, done, count, number, log(edge + position * width))
            done += 1
        entries = pointer(listed, listed_starts[gene])
        size = listed_starts[gene + 1] - listed_starts[gene]
        for k in range(size):
            bits = np.int64(entries[k]) & (1 << GENE_SHIFT) - 1
            count = _float_of((bits >> _MEAN_BITS << _COUNT_DROPPED) + _ONE) - 1
            middle = (2 * (bits & 2**_MEAN_BITS - 1) + 1 << _MEAN_DROPPED - 1) + _LEAST_MEAN
            put_row(out, stride, done + k, count, 1.0, log(_float_of(middle)))
        done += size
        for k in range(pooled_starts[gene], pooled_starts[gene + 1]):
            put_row(out, stride, done, np.float64(pooled[k, 0]), pooled[k, 1], pooled[k, 2])
            done += 1
        lengths[place] = done
