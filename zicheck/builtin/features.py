"""The counts of the genes that cell states are made from."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from zicheck.builtin.folds import SPARSE_FOLD
from zicheck.maths.features import pick_features, project, scaled_logs
from zicheck.maths.lanes import padded
from zicheck.maths.simd import aligned_zeros

_LARGEST_SCALING = 10  # of a shallow cell's counts


class FeatureCounts(NamedTuple):
    """All that cell states need of a block of counts. The first three are a sparse block."""

    indptr: np.ndarray
    indices: np.ndarray  # among the features
    data: np.ndarray
    others: np.ndarray  # [cells, SPARSE_FOLD + 1]: the total of each fold's other genes

    @classmethod
    def of(cls, counts: csr_array, features: np.ndarray, fold: np.ndarray) -> "FeatureCounts":
        """In the narrowest types that hold them, since a whole sample stays in memory."""
        column = -1 - fold.astype(np.int16)
        column[features] = np.arange(len(features))
        cells, room = counts.shape[0], len(counts.data) + 1
        indptr, totals = np.empty(cells + 1, np.int32), np.zeros((cells, SPARSE_FOLD + 2), np.int64)
        indices, data = np.empty(room, np.int16), np.empty(room, np.int32)
        pick_features(
            counts.indptr, counts.indices, counts.data, column, indptr, indices, data, totals
        )
        indices, data = indices[: indptr[-1]], data[: indptr[-1]]
        narrow = np.min_scalar_type(data.max(initial=0))
        return cls(indptr, indices.copy(), data.astype(narrow), totals[:, 1:].astype(np.float32))

    def fold_totals(self, feature_fold: np.ndarray) -> np.ndarray:
        """[SPARSE_FOLD + 1, cells]"""
        members = feature_fold[:, None] == np.arange(SPARSE_FOLD + 1)
        return (self._times(self.data.astype(np.float32), members) + self.others).T

    def logs(self, library: np.ndarray, depth: float) -> np.ndarray:
        """log(1 + count) for `data`, with each cell scaled to a library size of `depth`."""
        factors = depth / np.maximum(library, depth / _LARGEST_SCALING)
        values = self.data.astype(np.float32)
        scaled_logs(self.indptr, factors.astype(np.float32), values)
        return values

    def components(self, library: np.ndarray, depth: float, loadings: np.ndarray) -> np.ndarray:
        return self._times(self.logs(library, depth), loadings)

    def _times(self, values: np.ndarray, matrix: np.ndarray) -> np.ndarray:
        rows, columns = matrix.shape
        table = aligned_zeros(rows, padded(columns), dtype=np.float32)
        table[:, :columns] = matrix
        out = np.empty((len(self.others), columns), np.float32)
        project(self.indptr, self.indices, values, table, out)
        return out
