"""Sparse blocks of counts: checking them, and their sums per cell and per gene."""

import numpy as np

from zicheck.maths.compiler import kernel
from zicheck.maths.lanes import LANES, convert, load, store_records
from zicheck.maths.simd import TILE, add_record, pointer, scratch

TOTAL, NONZERO, PEARSON = range(3)


def narrow(counts: np.ndarray) -> np.ndarray:
    """In 16 bits where they fit, which halves what the kernels read."""
    fits = counts.dtype == np.uint16 or counts.max(initial=0) < 2**16
    return counts.astype(np.uint16 if fits else np.int32, copy=False)


@kernel(writes="counts")
def read_clean_counts(
    indptr: np.ndarray, indices: np.ndarray, values: np.ndarray, counts: np.ndarray
) -> bool:
    """Copies `values` to int32. True if all are positive counts, and each row's indices rise."""
    wrong = falls = np.int32(0)
    for k in range(len(values)):
        value = values[k]
        counts[k] = np.int32(value) if (value >= 1) & (value < 2**31) else 1
        wrong |= counts[k] != value
    for k in range(1, len(indices)):
        falls += indices[k] <= indices[k - 1]
    for row in range(1, len(indptr) - 1):
        start = indptr[row]
        if indptr[row - 1] < start < len(indices):
            falls -= indices[start] <= indices[start - 1]
    return not (wrong or falls)


@kernel(writes="library gene_sums")
def tally_counts(
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    library: np.ndarray,  # [cells]
    gene_sums: np.ndarray,  # [genes, 4]: of y, of y > 0 and of y² / library; padding
) -> int:
    """Returns the largest count."""
    sums, records = pointer(gene_sums, 0), scratch(4, np.float64)
    largest = 0
    for cell in range(len(library)):
        genes, counts = pointer(indices, indptr[cell]), pointer(data, indptr[cell])
        size, total = indptr[cell + 1] - indptr[cell], 0
        for k in range(size):
            total += counts[k]
            largest = max(largest, counts[k])
        library[cell] = total
        for first in range(0, size, TILE):
            for k in range(0, min(TILE, size - first), LANES):
                y = convert(load(counts, first + k, size - first - k), np.float64)
                store_records(
                    records, 4 * k, (y, convert(1.0, np.float64), y * y * (1.0 / total), y)
                )
            for k in range(min(TILE, size - first)):
                add_record(4, sums, genes[first + k], records, k)
    return largest
