"""Chosen genes of a sparse block as dense arrays, and their way back among all genes."""

from collections.abc import Sequence
from itertools import accumulate, pairwise

import numpy as np
from numpy.typing import DTypeLike
from scipy.sparse import csr_array

from zicheck.maths.compiler import kernel
from zicheck.maths.simd import pointer


class DenseColumns:
    """Gives each group of genes a contiguous array [cells, its genes]."""

    def __init__(self, groups: Sequence[np.ndarray], genes: int) -> None:
        edges = [0, *accumulate(map(len, groups))]
        self._spans, self._width = list(pairwise(edges)), edges[-1]
        # For each gene: the width of the earlier groups, that of its own, and its place in it.
        # Genes of no group share one spare entry at the end.
        self._layout = np.tile([self._width, 0, 0], (genes, 1))
        for group, before in zip(groups, edges, strict=False):
            self._layout[group, :2] = before, len(group)
            self._layout[group, 2] = np.arange(len(group))

    def of(self, counts: csr_array, dtype: DTypeLike = np.float32) -> list[np.ndarray]:
        """The type must hold the groups' counts."""
        cells = counts.shape[0]
        flat = np.zeros(cells * self._width + 1, dtype)
        if self._width:
            _scatter(counts.indptr, counts.indices, counts.data, self._layout, flat)
        return [flat[cells * a : cells * b].reshape(cells, b - a) for a, b in self._spans]


@kernel(writes="flat")
def _scatter(
    indptr: np.ndarray, indices: np.ndarray, data: np.ndarray, layout: np.ndarray, flat: np.ndarray
) -> None:
    cells, out = len(indptr) - 1, pointer(flat, 0)
    for cell in range(cells):
        genes, counts = pointer(indices, indptr[cell]), pointer(data, indptr[cell])
        for k in range(indptr[cell + 1] - indptr[cell]):
            gene = pointer(layout, 3 * genes[k])
            out[cells * gene[0] + cell * gene[1] + gene[2]] = counts[k]


@kernel(writes="out")
def put_columns(values: np.ndarray, columns: np.ndarray, out: np.ndarray) -> None:
    """out[:, columns] = values, several times quicker than NumPy."""
    places = pointer(columns, 0)
    for cell in range(len(out)):
        source, row = pointer(values, cell * len(columns)), pointer(out, cell * out.shape[1])
        for k in range(len(columns)):
            row[places[k]] = source[k]
