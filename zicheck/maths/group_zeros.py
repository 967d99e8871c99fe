"""The zeros of groups of entries: of whole cells, and of ranges of a key such as the mean.

A group's sums give the first three cumulants of its number of zeros. Where the variance is ample
those fix the tails, and only other groups need their entries binned into a table of P(0).
"""

from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from zicheck.maths.compiler import formula, kernel
from zicheck.maths.lanes import (
    LANES,
    absolute,
    add_to,
    add_where,
    by_precision,
    convert,
    load,
    mask_bits,
    square_root,
    store,
    store_records,
    swap_bits,
    total,
    where,
)
from zicheck.maths.simd import TILE, add_record, pointer, prefetch, scratch
from zicheck.maths.zero_tables import BINS, NUMBER, SIDE, bin_of

# A group's sums. With p = P(0), and v = p (1 - p), they are of the folded p, of v, of v p and of
# the Pearson residuals; then the numbers of entries, of zeros, of p above a half and of v above 0.
FOLDED, VARIANCE, SKEW, RESIDUALS, ENTRIES, ZEROS, HIGH, UNCERTAIN = range(8)
FIELDS, MOST_RANGES = 8, 8

_REAL_FIELDS = 4
_TALLY_BITS = 7  # one integer holds the other four fields, of up to _TERMS entries
_TERMS = 64  # summed in the probabilities' own type; those sums are added in float64
_STAGED = _TERMS * LANES
_RANGES_AT_ONCE = 2


def ample_variance(spread: np.ndarray) -> np.ndarray:
    """From which on three cumulants suffice, if each P(0) lies in an interval of this length.

    The fourth cumulant is then off by at most 1.5 spread² times the variance, which changes a
    tail of 1e-12 by at most 0.5%.
    """
    return np.maximum(30_000 * spread**2, 300)


def matching_tables(sums: np.ndarray) -> np.ndarray:
    """Tables of P(0) with the groups' three cumulants: a binomial, and some certain zeros."""
    variance, groups = sums[:, VARIANCE], np.arange(len(sums))
    zero = (sums[:, SKEW] / variance).clip(1e-9, 1 - 1e-9)
    s, number = np.minimum(zero, 1 - zero), variance / (zero * (1 - zero))
    tables = np.zeros((len(sums), BINS, 3))
    tables[groups, SIDE * (zero > 0.5) + 1] = np.column_stack([number, number * s, number * s * s])
    tables[:, SIDE, NUMBER] = sums[:, HIGH] + sums[:, FOLDED] - number * zero
    return tables


@formula
def _entry_fields(is_zero: Any, value: Any, one: Any) -> tuple[tuple[Any, ...], Any]:
    """What entries add to the real fields, and to the integer that holds the others."""
    high, variance = swap_bits(value) < 0, absolute(value) - value * value
    above, uncertain = where(high, one, 0.0), variance > 0
    error = where(is_zero, one, 0.0) - above - value
    residual = where(uncertain, error / square_root(variance), 0.0)
    tally = convert(1, np.int32)
    tally = where(is_zero, tally | 1 << (ZEROS - ENTRIES) * _TALLY_BITS, tally)
    tally = where(high, tally | 1 << (HIGH - ENTRIES) * _TALLY_BITS, tally)
    tally = where(uncertain, tally | 1 << (UNCERTAIN - ENTRIES) * _TALLY_BITS, tally)
    return (value, variance, variance * (above + value), residual), tally


@formula
def _load_key(key: np.ndarray, entry: int, size: int) -> Any:
    """In float32, and finite, so that it lies below the last edge."""
    given = load(key, entry, size)
    return convert(by_precision(given, given, where(given < 1e38, given, 1e38)), np.float32)


@formula
def _add_totals(reals: Any, tally: Any, place: int, sums: Any) -> None:
    """Adds up the lanes of a cell or a range, the one at `place`, into its FIELDS sums."""
    for field in range(_REAL_FIELDS):
        sums[field] += total(load(reals, (place * _REAL_FIELDS + field) * LANES, LANES))
    for field in range(_REAL_FIELDS, FIELDS):
        numbers = load(tally, place * LANES, LANES) >> (field - ENTRIES) * _TALLY_BITS
        sums[field] += total(numbers & (1 << _TALLY_BITS) - 1)


@formula
def _bin(folded: Any, size: int, table: Any, like: np.ndarray) -> None:
    """Adds so many values, of the type of `like`, to a table [BINS, 4]."""
    bins, records, one = scratch(1, np.int32), scratch(4, like.dtype), convert(1.0, like.dtype)
    for first in range(0, size, TILE):
        width = min(TILE, size - first)
        for k in range(0, width, LANES):
            value = load(folded, first + k, width - k)
            store_records(records, 4 * k, (one, absolute(value), value * value, one))
            store(bins, k, LANES, bin_of(value))
        for k in range(width):
            add_record(4, table, bins[k], records, k)


@kernel(writes="cell_moments sums tables")
def tally_groups(
    counts: np.ndarray,  # [cells, genes], as are the next two
    folded: np.ndarray,
    key: np.ndarray,  # not negative
    edges: np.ndarray,  # float32 [MOST_RANGES + 1]: a range holds its lower edge; unused are inf
    first_range: int,  # the group of the lowest range
    cell_groups: np.ndarray,  # [cells, groupings]
    ample: np.ndarray,  # [groups]: a group's entries are binned while its variance is less
    cell_moments: np.ndarray,  # [2, cells]: expected zeros and their variance
    sums: np.ndarray,  # [groups, FIELDS]
    tables: np.ndarray,  # [groups, BINS, 4], whose last field is padding
) -> None:
    """Entries are staged in the first cache, and then added to each range under a mask."""
    cells, genes = folded.shape
    stage = scratch(16, folded.dtype), scratch(4, np.int32), scratch(4, np.float32)
    own, staged, largest = scratch(1, np.float64), 0, convert(0.0, np.float32)
    for cell in range(cells):
        for first in range(0, genes, _STAGED):
            width, start = min(_STAGED, genes - first), cell * genes + first
            largest = _stage(counts, folded, key, start, width, stage, staged, largest, own)
            staged += (width + LANES - 1) // LANES * LANES
            cell_moments[0, cell] += own[HIGH] + own[FOLDED]
            cell_moments[1, cell] += own[VARIANCE]
            for grouping in range(cell_groups.shape[1]):
                group = cell_groups[cell, grouping]
                totals = pointer(sums, group * FIELDS)
                for field in range(FIELDS):
                    totals[field] += own[field]
                if totals[VARIANCE] < ample[group]:
                    _bin(pointer(folded, start), width, pointer(tables, group * BINS * 4), folded)
            if staged + genes <= _STAGED and cell < cells - 1:
                continue
            for low in range(0, MOST_RANGES, _RANGES_AT_ONCE):
                if not mask_bits(largest >= edges[low]):
                    break
                group = first_range + low
                _add_to_ranges(stage, staged, pointer(edges, low), sums, group, folded)
                for k in range(_RANGES_AT_ONCE):
                    if sums[group + k, VARIANCE] < ample[group + k]:
                        table = pointer(tables, (group + k) * BINS * 4)
                        _bin_range(stage, staged, pointer(edges, low + k), table, folded)
            staged, largest = 0, convert(0.0, np.float32)


@formula
def _stage(
    counts: np.ndarray,
    folded: np.ndarray,
    key: np.ndarray,
    start: int,
    width: int,
    stage: tuple[Any, Any, Any],
    staged: int,
    largest: Any,
    own: Any,
) -> Any:
    """Stages some entries of a cell, puts their sums in `own`, and updates the largest keys."""
    reals, tallies, keys = stage
    sums, tally, one = scratch(1, folded.dtype), scratch(1, np.int32), convert(1.0, folded.dtype)
    store(tally, 0, LANES, 0)
    for field in range(_REAL_FIELDS):
        store(sums, field * LANES, LANES, 0.0)
    for gene in range(0, width, LANES):
        entry, size, at = start + gene, width - gene, staged + gene
        prefetch(pointer(counts, entry), _STAGED)
        prefetch(pointer(folded, entry), _STAGED)
        prefetch(pointer(key, entry), _STAGED)
        is_zero, given = load(counts, entry, size) == 0, _load_key(key, entry, size)
        fields, numbers = _entry_fields(is_zero, load(folded, entry, size), one)
        largest = where(given > largest, given, largest)
        for field in range(_REAL_FIELDS):
            store(reals, at * _REAL_FIELDS + field * LANES, LANES, fields[field])
            add_to(sums, field * LANES, fields[field])
        store(tallies, at, LANES, numbers)
        store(keys, at, LANES, given)
        if size < LANES:  # lanes past the end are no entries, and lie in no range
            numbers = load(tallies, at, size)
            store(keys, at, LANES, -1.0)
            store(keys, at, size, given)
        add_to(tally, 0, numbers)
    for field in range(FIELDS):
        own[field] = 0.0
    _add_totals(sums, tally, 0, own)
    return largest


@formula
def _add_to_ranges(
    stage: tuple[Any, Any, Any], staged: int, edge: Any, sums: np.ndarray, group: int, like: Any
) -> None:
    """To the _RANGES_AT_ONCE ranges that start at this edge and this group."""
    reals, tallies, keys = stage
    short, tally = scratch(1, like.dtype), scratch(1, np.int32)
    for k in range(_RANGES_AT_ONCE):
        store(tally, k * LANES, LANES, 0)
        for field in range(_REAL_FIELDS):
            store(short, (k * _REAL_FIELDS + field) * LANES, LANES, 0.0)
    for at in range(0, staged, LANES):
        key = load(keys, at, LANES)
        for k in range(_RANGES_AT_ONCE):
            inside = (key >= edge[k]) & (key < edge[k + 1])
            add_where(inside, tally, k * LANES, load(tallies, at, LANES))
            for field in range(_REAL_FIELDS):
                values = load(reals, at * _REAL_FIELDS + field * LANES, LANES)
                add_where(inside, short, (k * _REAL_FIELDS + field) * LANES, values)
    for k in range(_RANGES_AT_ONCE):
        _add_totals(short, tally, k, pointer(sums, (group + k) * FIELDS))


@formula
def _bin_range(stage: tuple[Any, Any, Any], staged: int, edge: Any, table: Any, like: Any) -> None:
    reals, _, keys = stage
    values, number = scratch(4, like.dtype), 0
    for first in range(0, staged, 64):
        bits = 0
        for k in range(0, min(64, staged - first), LANES):
            key = load(keys, first + k, LANES)
            bits |= mask_bits((key >= edge[0]) & (key < edge[1])) << k
        while bits:
            at = first + trailing_zeros(bits)
            values[number] = reals[(at & -LANES) * _REAL_FIELDS + FOLDED * LANES + (at & LANES - 1)]
            bits, number = bits & bits - 1, number + 1
    _bin(values, number, table, like)
