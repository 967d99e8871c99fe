"""Kernels of the built-in model: weighted sums through each cell's nearest centres.

`index` and `weight` are [cells, k]: each cell's centres, and its weights on them.
"""

from typing import Any

import numpy as np

from zicheck.maths.compiler import formula, kernel
from zicheck.maths.elementary import log
from zicheck.maths.lanes import LANES, add_to, convert, load, store, where
from zicheck.maths.simd import pointer, scratch

NEIGHBOURS = 6  # centres that a cell has a weight on

_STRIP_COLUMNS = 1_024  # of the sparse genes' tables, which then stay in the cache


@kernel(writes="sums")
def add_to_centres(
    index: np.ndarray,
    weight: np.ndarray,
    values: np.ndarray,  # [cells, columns]
    sums: np.ndarray,  # [centres, columns]
) -> None:
    cells, columns = values.shape
    for cell in range(cells):
        row = pointer(values, cell * columns)
        for k in range(index.shape[1]):
            total, share = pointer(sums, index[cell, k] * columns), weight[cell, k]
            for column in range(columns):
                total[column] += share * row[column]


@kernel(writes="sums squares")
def add_fit_to_centres(
    index: np.ndarray,
    weight: np.ndarray,
    own_weight: np.ndarray,  # [cells]
    counts: np.ndarray,  # [cells, genes]
    means: np.ndarray,  # [cells, genes]
    sums: np.ndarray,  # [centres, 2, padded genes]: of the counts, and of the means
    squares: np.ndarray,  # [2, padded genes]: of own_weight × residual², and × mean²
) -> None:
    (cells, genes), stride, width = counts.shape, squares.shape[1], index.shape[1]
    for cell in range(cells):
        at, w = pointer(index, cell * width), pointer(weight, cell * width)
        own = pointer(own_weight, cell)[0]
        for gene in range(0, genes, LANES):
            y = load(counts, cell * genes + gene, genes - gene)
            mean = load(means, cell * genes + gene, genes - gene)
            add_to(squares, gene, (y - mean) * (y - mean) * own)
            add_to(squares, stride + gene, mean * mean * own)
            for k in range(width):
                place, share = at[k] * 2 * stride + gene, w[k]
                add_to(sums, place, y * share)
                add_to(sums, place + stride, mean * share)


@formula
def _mix(at: Any, w: Any, table: Any, first: int, size: int) -> Any:
    """Lanes of a cell's weighted sum of the table's rows, from the column `first` on."""
    mixed = convert(0.0, np.float32)
    for k in range(NEIGHBOURS):
        mixed += load(table, at[k] * table.shape[1] + first, size) * w[k]
    return mixed


@kernel(writes="out")
def mix_centres(
    index: np.ndarray,  # k is NEIGHBOURS
    weight: np.ndarray,
    table: np.ndarray,  # [centres, columns]
    out: np.ndarray,  # [cells, columns]
) -> None:
    cells, columns = out.shape
    for cell in range(cells):
        at, w = pointer(index, cell * NEIGHBOURS), pointer(weight, cell * NEIGHBOURS)
        for first in range(0, columns, LANES):
            mixed = _mix(at, w, table, first, columns - first)
            store(out, cell * columns + first, columns - first, mixed)


@kernel(writes="means log_factors")
def smooth_means(
    index: np.ndarray,
    weight: np.ndarray,
    table: np.ndarray,  # [centres, 2 × genes]: observed counts per cell, then expected ones
    shares: np.ndarray,  # [centres]: 1 / their cells
    least_count: float,  # what is left of either in a centre, whatever the rounding error
    fitted: np.ndarray,  # [cells, genes or 1], uint8: 1 for entries that are in the table
    counts: np.ndarray,  # [cells, genes]
    means: np.ndarray,  # [cells, genes]
    log_factors: np.ndarray,  # [cells, genes]
) -> None:
    """Multiplies the means by observed over expected counts in nearby cells, without their own."""
    cells, genes = means.shape
    share = pointer(shares, 0)
    for cell in range(cells):
        at, w = pointer(index, cell * NEIGHBOURS), pointer(weight, cell * NEIGHBOURS)
        own_weight = least = np.float32(0)
        for k in range(NEIGHBOURS):
            own_weight += w[k] * w[k] * share[at[k]]
            least += w[k] * share[at[k]] * np.float32(least_count)
        for gene in range(0, genes, LANES):
            entry, size = cell * genes + gene, genes - gene
            if fitted.shape[1] == 1:
                own = convert(pointer(fitted, cell)[0], np.float32) * own_weight
            else:
                own = convert(load(fitted, entry, size), np.float32) * own_weight
            y, mean = load(counts, entry, size), load(means, entry, size)
            seen = _mix(at, w, table, gene, size) - own * y
            due = _mix(at, w, table, genes + gene, size) - own * mean
            factor = where(seen > least, seen, least) / where(due > least, due, least)
            store(means, entry, size, mean * factor)
            store(log_factors, entry, size, log(factor))


@kernel(writes="work sums squares")
def add_counts_to_centres(
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    wanted: np.ndarray,  # [genes], uint8: 1, or 0 for genes to skip
    index: np.ndarray,
    weight: np.ndarray,
    own_weight: np.ndarray,  # [cells]
    work: np.ndarray,  # [genes + 1], int32
    sums: np.ndarray,  # [genes, centres]
    squares: np.ndarray,  # [genes]: of own_weight × count²
) -> None:
    """`add_to_centres` for a sparse block."""
    width, centres = index.shape[1], sums.shape[1]
    for cell in range(len(index)):
        at, w = pointer(index, cell * width), pointer(weight, cell * width)
        genes, counts = pointer(indices, indptr[cell]), pointer(data, indptr[cell])
        entries, own, found = pointer(work, 0), own_weight[cell], 0
        for entry in range(indptr[cell + 1] - indptr[cell]):  # listed first, to spare a branch
            entries[found] = entry
            found += pointer(wanted, genes[entry])[0] > 0
        for n in range(found):
            gene, count = genes[entries[n]], np.float32(counts[entries[n]])
            total = pointer(sums, gene * centres)
            pointer(squares, gene)[0] += own * count * count
            for k in range(width):
                total[at[k]] += w[k] * count


@kernel(writes="cursors work means")
def sparse_gene_means(
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    column: np.ndarray,  # [genes of the counts]: sparse genes' columns, ascending; -1 for others
    index: np.ndarray,
    weight: np.ndarray,
    scaled: np.ndarray,  # [cells, k]: exposure × weight
    rates: np.ndarray,  # [centres, columns]
    rate_per_count: np.ndarray,  # [columns, centres]: what one count adds to a centre's rate
    cursors: np.ndarray,  # [cells]: the first of their counts that went into the rates
    work: np.ndarray,  # [genes of the counts + 1], int32
    means: np.ndarray,  # [cells, columns]
) -> None:
    """Exposure × the rate in nearby cells, less what the entry's own count added to that rate."""
    (cells, width), centres = means.shape, rate_per_count.shape[1]
    genes, counts = pointer(indices, 0), pointer(data, 0)
    columns, entries = pointer(column, 0), pointer(work, 0)
    # Nothing overlaps scratch, so these stay in registers.
    at, shares, own_shares = scratch(1, np.int64), scratch(1, np.float32), scratch(1, np.float32)
    for first in range(0, width, _STRIP_COLUMNS):
        last = min(first + _STRIP_COLUMNS, width)
        for cell in range(cells):
            row = pointer(means, cell * width)
            for k in range(NEIGHBOURS):
                at[k] = pointer(index, cell * NEIGHBOURS)[k]
                shares[k] = pointer(scaled, cell * NEIGHBOURS)[k]
                own_shares[k] = shares[k] * pointer(weight, cell * NEIGHBOURS)[k]
            for j in range(first, last, LANES):
                store(row, j, last - j, _mix(at, shares, rates, j, last - j))
            entry, end, found = cursors[cell], indptr[cell + 1], 0
            while entry < end and columns[genes[entry]] < last:  # listed first, to spare a branch
                entries[found] = entry
                found += columns[genes[entry]] >= 0
                entry += 1
            cursors[cell] = entry
            for n in range(found):
                j, own = columns[genes[entries[n]]], np.float32(0)
                per_count = pointer(rate_per_count, j * centres)
                for k in range(NEIGHBOURS):
                    own += own_shares[k] * per_count[at[k]]
                own *= np.float32(counts[entries[n]])
                row[j] = max(row[j] - own, row[j] * np.float32(1e-6))


@kernel(writes="out")
def scale_rows(codes: np.ndarray, factors: np.ndarray, out: np.ndarray) -> None:
    """out *= factors[codes], without that copy."""
    columns = out.shape[1]
    for cell in range(len(out)):
        factor, row = pointer(factors, codes[cell] * columns), pointer(out, cell * columns)
        for j in range(columns):
            row[j] *= factor[j]


@kernel(writes="sums")
def add_powers(values: np.ndarray, sums: np.ndarray) -> None:
    """Adds the columns' first four powers to sums [4, padded columns]."""
    (cells, columns), stride = values.shape, sums.shape[1]
    for top in range(0, cells, 8):
        for j in range(0, columns, LANES):
            first = second = third = fourth = convert(0.0, np.float32)
            for cell in range(top, min(top + 8, cells)):
                value = load(values, cell * columns + j, columns - j)
                first += value
                value = where(value > 1e-9, value, 1e-9)  # a smaller one's powers underflow, slowly
                square = value * value
                second += square
                third += square * value
                fourth += square * square
            for power, found in enumerate((first, second, third, fourth)):
                add_to(sums, power * stride + j, found)
