"""Kernels of the built-in model: a cell's nearest centres, and weighted sums through them.

`index` and `weight` are [cells, k]: each cell's centres, and its weights on them.
"""

from typing import Any

import numpy as np

from zicheck.maths.compiler import formula, kernel
from zicheck.maths.simd import pointer, reinterpret

NEIGHBOURS = 6  # centres that a cell has a weight on
MOST_CENTRES = 512  # a power of two

_LAST_BITS = MOST_CENTRES - 1


@kernel(writes="out")
def sum_columns(
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    column: np.ndarray,  # [genes]: where each gene's counts go
    out: np.ndarray,  # [cells, columns]
) -> None:
    """Adds a sparse block to a dense one. Genes may share a column."""
    columns = pointer(column, 0)
    for cell in range(len(out)):
        genes, counts = pointer(indices, indptr[cell]), pointer(data, indptr[cell])
        row = pointer(out, cell * out.shape[1])
        for k in range(indptr[cell + 1] - indptr[cell]):
            row[columns[genes[k]]] += np.float32(counts[k])


@kernel(writes="keys index nearest")
def nearest_centres(
    distance: np.ndarray,  # [cells, centres], float32, not negative
    keys: np.ndarray,  # [centres], uint32: work space
    index: np.ndarray,  # [cells, k]
    nearest: np.ndarray,  # [cells, k]: their distances, ascending
) -> None:
    """A centre's number replaces the last bits of its distance, so one minimum finds both."""
    cells, centres = distance.shape
    key = pointer(keys, 0)
    for cell in range(cells):
        row = pointer(distance, cell * centres)
        for centre in range(centres):
            key[centre] = reinterpret(row[centre], np.int32) & ~_LAST_BITS | centre
        floor = np.uint32(0)
        for rank in range(index.shape[1]):
            least = np.uint32(2**32 - 1)
            for centre in range(centres):  # keys below the floor wrap round to large numbers
                least = min(least, np.uint32(key[centre] - floor))
            found = np.int64(np.uint32(least + floor))
            index[cell, rank], nearest[cell, rank] = found & _LAST_BITS, row[found & _LAST_BITS]
            floor = np.uint32(found + 1)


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


@formula
def _mix(index: Any, weight: Any, cell: int, table: Any, row: Any) -> None:
    """A cell's weighted sum of the table's rows. Written out, so each result is stored once."""
    at, w = pointer(index, cell * NEIGHBOURS), pointer(weight, cell * NEIGHBOURS)
    columns = table.shape[1]
    t0, t1 = pointer(table, at[0] * columns), pointer(table, at[1] * columns)
    t2, t3 = pointer(table, at[2] * columns), pointer(table, at[3] * columns)
    t4, t5 = pointer(table, at[4] * columns), pointer(table, at[5] * columns)
    w0, w1, w2, w3, w4, w5 = w[0], w[1], w[2], w[3], w[4], w[5]
    for j in range(columns):
        row[j] = w0 * t0[j] + w1 * t1[j] + w2 * t2[j] + w3 * t3[j] + w4 * t4[j] + w5 * t5[j]


@kernel(writes="out")
def mix_centres(
    index: np.ndarray,  # k is NEIGHBOURS
    weight: np.ndarray,
    table: np.ndarray,  # [centres, columns]
    out: np.ndarray,  # [cells, columns]
) -> None:
    for cell in range(len(out)):
        _mix(index, weight, cell, table, pointer(out, cell * out.shape[1]))


@kernel(writes="work out")
def nearby_ratios(
    index: np.ndarray,
    weight: np.ndarray,
    table: np.ndarray,  # [centres, 2 × genes]: observed counts, then expected ones
    own_weight: np.ndarray,  # [cells]: of their counts and means in the mixed table
    floor: np.ndarray,  # [cells]: for what is left of either, against rounding error
    counts: np.ndarray,  # [cells, genes]
    means: np.ndarray,  # [cells, genes]
    work: np.ndarray,  # [2 × genes]
    out: np.ndarray,  # [cells, genes]
) -> None:
    """Observed over expected counts in nearby cells, without the cell itself."""
    cells, genes = out.shape
    observed, expected = pointer(work, 0), pointer(work, genes)
    for cell in range(cells):
        _mix(index, weight, cell, table, observed)
        y, mean = pointer(counts, cell * genes), pointer(means, cell * genes)
        row, own, least = pointer(out, cell * genes), own_weight[cell], floor[cell]
        for j in range(genes):
            row[j] = max(observed[j] - own * y[j], least) / max(expected[j] - own * mean[j], least)


@kernel(writes="sums squares")
def add_counts_to_centres(
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    index: np.ndarray,
    weight: np.ndarray,
    own_weight: np.ndarray,  # [cells]
    sums: np.ndarray,  # [genes, centres]
    squares: np.ndarray,  # [genes]: of own_weight × count²
) -> None:
    """`add_to_centres` for a sparse block."""
    width, centres = index.shape[1], sums.shape[1]
    for cell in range(len(index)):
        at, w = pointer(index, cell * width), pointer(weight, cell * width)
        for entry in range(indptr[cell], indptr[cell + 1]):
            gene, count = indices[entry], np.float32(data[entry])
            total = pointer(sums, gene * centres)
            squares[gene] += own_weight[cell] * count * count
            for k in range(width):
                total[at[k]] += w[k] * count


@kernel(writes="work means")
def sparse_gene_means(
    indptr: np.ndarray,  # these three: the counts that went into the rates
    indices: np.ndarray,
    data: np.ndarray,
    column: np.ndarray,  # [genes of the counts]: a sparse gene's column in the means, or else -1
    index: np.ndarray,
    weight: np.ndarray,
    scaled: np.ndarray,  # [cells, k]: exposure × weight
    rates: np.ndarray,  # [centres, columns]
    rate_per_count: np.ndarray,  # [columns, centres]: what one count adds to a centre's rate
    work: np.ndarray,  # [genes of the counts + 1], int32
    means: np.ndarray,  # [cells, columns]
) -> None:
    """Exposure × the rate in nearby cells, less what the entry's own count added to that rate."""
    centres, columns, entries = rate_per_count.shape[1], pointer(column, 0), pointer(work, 0)
    for cell in range(len(means)):
        row = pointer(means, cell * means.shape[1])
        _mix(index, scaled, cell, rates, row)
        genes, counts, found = pointer(indices, indptr[cell]), pointer(data, indptr[cell]), 0
        for entry in range(indptr[cell + 1] - indptr[cell]):  # listed first, to spare a branch
            entries[found] = entry
            found += columns[genes[entry]] >= 0
        at = pointer(index, cell * NEIGHBOURS)
        w, s = pointer(weight, cell * NEIGHBOURS), pointer(scaled, cell * NEIGHBOURS)
        for n in range(found):
            j, own = columns[genes[entries[n]]], np.float32(0)
            per_count = pointer(rate_per_count, j * centres)
            for k in range(NEIGHBOURS):
                own += w[k] * s[k] * per_count[at[k]]
            row[j] = max(row[j] - own * np.float32(counts[entries[n]]), row[j] * np.float32(1e-6))


@kernel(writes="out")
def put_columns(values: np.ndarray, columns: np.ndarray, out: np.ndarray) -> None:
    """out[:, columns] = values, several times quicker than NumPy."""
    places = pointer(columns, 0)
    for cell in range(len(out)):
        source, row = pointer(values, cell * len(columns)), pointer(out, cell * out.shape[1])
        for k in range(len(columns)):
            row[places[k]] = source[k]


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
    """Adds the columns' first four powers to sums [4, columns]."""
    cells, columns = values.shape
    first, second = pointer(sums, 0), pointer(sums, columns)
    third, fourth = pointer(sums, 2 * columns), pointer(sums, 3 * columns)
    for cell in range(cells):
        row = pointer(values, cell * columns)
        for j in range(columns):
            value = max(row[j], np.float32(1e-9))  # a smaller one's powers underflow, slowly
            square = value * value
            first[j] += row[j]
            second[j] += square
            third[j] += square * value
            fourth[j] += square * square
