"""Sums over a sparse block of counts."""

import numpy as np

from zicheck.maths.compiler import kernel
from zicheck.maths.simd import pointer

TOTAL, NONZERO, PEARSON = range(3)


@kernel(writes="library gene_sums")
def tally_counts(
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    library: np.ndarray,  # [cells]
    gene_sums: np.ndarray,  # [genes, 3]: of y, of y > 0, and of y² / library
) -> int:
    """Returns the largest count."""
    genes, counts, sums = pointer(indices, 0), pointer(data, 0), pointer(gene_sums, 0)
    largest = 0
    for cell in range(len(library)):
        total = 0
        for k in range(indptr[cell], indptr[cell + 1]):
            total += counts[k]
            largest = max(largest, counts[k])
        library[cell] = total
        share = 1.0 / total
        for k in range(indptr[cell], indptr[cell + 1]):
            y, start = float(counts[k]), 3 * genes[k]
            sums[start + TOTAL] += y
            sums[start + NONZERO] += 1.0
            sums[start + PEARSON] += y * y * share
    return largest
