"""Chosen genes of a sparse block as dense arrays, and their way back among all genes."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike
from scipy.sparse import csr_array

from zicheck.maths.compiler import kernel
from zicheck.maths.simd import pointer


class DenseColumns:
    """Gives each group of genes a contiguous array [cells, its genes]."""

    def __init__(self, groups: Sequence[np.ndarray], genes: int) -> None:
        self._widths = np.array([len(group) for group in groups], np.int64)
        # For each gene: the width of the earlier groups, that of its own, and its place in it.
        # Genes of no group share one spare entry at the end.
        self._layout = np.tile([self._widths.sum(), 0, 0], (genes, 1))
        for group, before in zip(groups, self._widths.cumsum() - self._widths, strict=True):
            self._layout[group, :2] = before, len(group)
            self._layout[group, 2] = np.arange(len(group))

    def of(self, counts: csr_array, dtype: DTypeLike = np.float32) -> list[np.ndarray]:
        """The type must hold the groups' counts."""
        cells = counts.shape[0]
        flat = np.zeros(cells * self._widths.sum() + 1, dtype)
        _scatter(counts.indptr, counts.indices, counts.data, self._layout, flat)
        pieces = np.split(flat, cells * self._widths.cumsum())[:-1]
        return [piece.reshape(cells, n) for piece, n in zip(pieces, self._widths, strict=True)]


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
