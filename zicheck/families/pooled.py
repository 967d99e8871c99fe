"""`compare`'s pooling of cells into weighted rows. Unlike `count_table`, it keeps counts exact."""

from collections.abc import Iterator

import numpy as np

from zicheck.families.rows import Rows, ragged, similar_sizes
from zicheck.maths.pooling import MOST_BINS, SMALL, pool_cells

LEAST_POOLED_CELLS = 512  # with fewer, most pools would hold one or two


def pooled_batches(
    counts: np.ndarray, exposure: np.ndarray, most_rows: int
) -> Iterator[tuple[np.ndarray, Rows]]:
    """From counts [genes, cells]: batches of genes with about equally many rows, and the rows."""
    pooled, lengths = np.empty((counts.size, 3)), np.empty(len(counts), np.int64)
    work = np.empty(counts.shape[1]), np.zeros((MOST_BINS + 1, SMALL, 4))
    pool_cells(counts, np.atleast_2d(exposure), *work, pooled, lengths)
    starts = lengths.cumsum() - lengths
    for genes in similar_sizes(lengths, most_rows):
        sizes = lengths[genes]
        gene = np.repeat(np.arange(len(genes)), sizes)
        places = np.arange(len(gene)) + (starts[genes] - sizes.cumsum() + sizes)[gene]
        count, weight, offset = pooled[places].T
        positive = weight * (count > 0)
        data = ragged(len(genes), gene, weight * count, weight - positive, positive, offset)
        yield genes, Rows(data, sizes, _histogram(len(genes), gene, count, positive))


def _histogram(genes: int, gene: np.ndarray, count: np.ndarray, weight: np.ndarray) -> np.ndarray:
    used = weight > 0
    keys, place = np.unique(gene[used] << 32 | count[used].astype(np.int64), return_inverse=True)
    return ragged(genes, keys >> 32, keys & (2**32 - 1), np.bincount(place, weight[used]))
