"""The zeros of groups of entries: of whole cells, and of ranges of a key such as the mean.

A group's sums give the first three cumulants of its number of zeros. Where the variance is ample
those fix the tails, and only other groups need their entries binned into a table of P(0).
"""

from typing import Any

import numpy as np

from zicheck.maths.compiler import formula, kernel
from zicheck.maths.flags import flagged_positions, no_flags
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
from zicheck.maths.simd import TILE, add_record, pointer, scratch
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


def expected_zeros(sums: np.ndarray) -> np.ndarray:
    """For sums [..., FIELDS]."""
    return sums[..., HIGH] + sums[..., FOLDED]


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
    tables[:, SIDE, NUMBER] = expected_zeros(sums) - number * zero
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
def _field_of(tally: Any, field: int) -> Any:
    return tally >> (field - ENTRIES) * _TALLY_BITS & (1 << _TALLY_BITS) - 1


@kernel(writes="cell_sums range_sums")
def tally_groups(
    counts: np.ndarray,  # [cells, genes], as are the next two
    folded: np.ndarray,
    key: np.ndarray,  # not negative
    edges: np.ndarray,  # float32 [MOST_RANGES + 1]: a range holds its lower edge
    cell_sums: np.ndarray,  # [cells, FIELDS]
    range_sums: np.ndarray,  # [MOST_RANGES, FIELDS, LANES]
) -> None:
    """Entries wait in the first cache, and are then added to each range under a mask."""
    cells, genes = folded.shape
    reals = scratch(16, folded.dtype)
    tallies, keys = scratch(4, np.int32), scratch(4, np.float32)
    sums, tally = scratch(1, folded.dtype), scratch(1, np.int32)
    staged, largest, one = 0, convert(0.0, np.float32), convert(1.0, folded.dtype)
    for cell in range(cells):
        for first in range(0, genes, _STAGED):
            width, own = min(_STAGED, genes - first), pointer(cell_sums, cell * FIELDS)
            store(tally, 0, LANES, 0)
            for field in range(_REAL_FIELDS):
                store(sums, field * LANES, LANES, 0.0)
            for gene in range(0, width, LANES):
                entry, size = cell * genes + first + gene, width - gene
                is_zero = load(counts, entry, size) == 0
                fields, numbers = _entry_fields(is_zero, load(folded, entry, size), one)
                given = _load_key(key, entry, size)
                largest = where(given > largest, given, largest)
                for field in range(_REAL_FIELDS):
                    store(reals, staged * _REAL_FIELDS + field * LANES, LANES, fields[field])
                    add_to(sums, field * LANES, fields[field])
                store(keys, staged, LANES, given)
                store(tallies, staged, LANES, numbers)
                if size < LANES:  # lanes past the end are no entries
                    store(tallies, staged, LANES, 0)
                    store(tallies, staged, size, numbers)
                add_to(tally, 0, load(tallies, staged, LANES))
                staged += LANES
            for field in range(_REAL_FIELDS):
                own[field] += total(load(sums, field * LANES, LANES))
            for field in range(_REAL_FIELDS, FIELDS):
                own[field] += total(_field_of(load(tally, 0, LANES), field))
            if staged + genes > _STAGED or cell == cells - 1:
                for low in range(0, MOST_RANGES, _RANGES_AT_ONCE):
                    if mask_bits(largest >= edges[low]):
                        _add_to_ranges(reals, tallies, keys, staged, edges, low, range_sums, sums)
                staged, largest = 0, convert(0.0, np.float32)


@formula
def _add_to_ranges(
    reals: Any,
    tallies: Any,
    keys: Any,
    staged: int,
    edges: np.ndarray,
    low: int,
    range_sums: np.ndarray,
    sums: Any,
) -> None:
    tally, edge = scratch(1, np.int32), pointer(edges, low)
    for k in range(_RANGES_AT_ONCE):
        store(tally, k * LANES, LANES, 0)
        for field in range(_REAL_FIELDS):
            store(sums, (k * _REAL_FIELDS + field) * LANES, LANES, 0.0)
    for at in range(0, staged, LANES):
        key = load(keys, at, LANES)
        for k in range(_RANGES_AT_ONCE):
            inside = (key >= edge[k]) & (key < edge[k + 1])
            add_where(inside, tally, k * LANES, load(tallies, at, LANES))
            for field in range(_REAL_FIELDS):
                values = load(reals, at * _REAL_FIELDS + field * LANES, LANES)
                add_where(inside, sums, (k * _REAL_FIELDS + field) * LANES, values)
    for k in range(_RANGES_AT_ONCE):
        place = (low + k) * FIELDS * LANES
        for field in range(_REAL_FIELDS):
            values = load(sums, (k * _REAL_FIELDS + field) * LANES, LANES)
            add_to(range_sums, place + field * LANES, values)
        for field in range(_REAL_FIELDS, FIELDS):
            numbers = _field_of(load(tally, k * LANES, LANES), field)
            add_to(range_sums, place + field * LANES, numbers)


def in_range(values: np.ndarray, key: np.ndarray, low: float, high: float) -> np.ndarray:
    """The values whose key, in float32, is at least `low` and below `high`."""
    flags = no_flags(1, key.size)
    _flag_range(key, low, high, flags)
    return values.take(flagged_positions(flags, key.size)[1])


@kernel(writes="flags")
def _flag_range(key: np.ndarray, low: float, high: float, flags: np.ndarray) -> None:
    for part in range((key.size + LANES - 1) // LANES):
        given = _load_key(key, part * LANES, key.size - part * LANES)
        pointer(flags, part)[0] = mask_bits((given >= low) & (given < high))


@kernel(writes="tables")
def bin_entries(
    folded: np.ndarray,  # [cells, genes]
    cells: np.ndarray,  # each cell once for each table that it is binned into
    groups: np.ndarray,  # those tables
    tables: np.ndarray,  # [groups, BINS, 4], whose last field is padding
) -> None:
    genes, one = folded.shape[1], convert(1.0, folded.dtype)
    bins, records = scratch(1, np.int32), scratch(4, folded.dtype)
    for member in range(len(cells)):
        table = pointer(tables, groups[member] * BINS * 4)
        for first in range(0, genes, TILE):
            width, start = min(TILE, genes - first), cells[member] * genes + first
            for k in range(0, width, LANES):
                value = load(folded, start + k, width - k)
                store_records(records, 4 * k, (one, absolute(value), value * value, one))
                store(bins, k, LANES, bin_of(value))
            for k in range(width):
                add_record(4, table, bins[k], records, k)
