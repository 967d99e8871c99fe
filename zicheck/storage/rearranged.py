"""Matrices in another order than they are stored in, in linear time and bounded memory.

A transposed or shuffled matrix is rewritten once, on first use: in memory if it is small, else
through scratch files.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from itertools import pairwise

import numpy as np
from scipy.sparse import coo_array, csr_array, vstack

from zicheck.storage.arrays import FlatArray, MemoryArray
from zicheck.storage.matrices import (
    Block,
    DenseMatrix,
    Matrix,
    SparseMatrix,
    in_memory,
    transposed_copy,
)
from zicheck.storage.resources import Budget, Once, Scratch


def transposed(place: str, matrix: Matrix, budget: Budget) -> Matrix:
    if isinstance(matrix, _Transposed):
        return matrix.source
    if isinstance(matrix, DenseMatrix) and isinstance(matrix.array, MemoryArray):
        return in_memory(place, matrix.array.read(0, matrix.shape[0]).T)
    return _Transposed(place, matrix, matrix.shape[::-1], budget)


def selected(
    place: str, matrix: Matrix, rows: np.ndarray | None, columns: np.ndarray | None, budget: Budget
) -> Matrix:
    """The given rows and columns, in the given order; None is all of them."""
    if rows is None and columns is None:
        return matrix
    if rows is None or (rows[1:] >= rows[:-1]).all():
        return _Subset(matrix, rows, columns, budget)
    order = np.argsort(rows, kind="stable")
    return _Shuffled(place, _Subset(matrix, rows[order], columns, budget), order, budget)


def _rows_in(size: int, matrix: Matrix) -> int:
    """How many average rows take `size` bytes."""
    return max(1, size * matrix.shape[0] // max(matrix.nbytes, 1))


def pieces(matrix: Matrix, size: int) -> Iterator[tuple[int, Block]]:
    if isinstance(matrix, SparseMatrix):  # genes differ too much for an average row to serve
        starts = np.unique(matrix.pointers[:-1] // (size // 8), return_index=True)[1].tolist()
    else:
        starts = list(range(0, matrix.shape[0], _rows_in(size, matrix)))
    for start, stop in pairwise([*starts, matrix.shape[0]]):
        yield start, matrix.read(start, stop)


class _Subset:
    """Ascending rows, and any columns."""

    def __init__(
        self, source: Matrix, rows: np.ndarray | None, columns: np.ndarray | None, budget: Budget
    ) -> None:
        height, width = source.shape
        self.shape = (
            height if rows is None else len(rows),
            width if columns is None else len(columns),
        )
        self.nbytes = source.nbytes * self.shape[0] // max(height, 1)
        self._source, self._rows, self._columns = source, rows, columns
        self._step = _rows_in(budget.piece // 4, source)

    def sample(self) -> np.ndarray:
        return self._source.sample()

    def read(self, start: int, stop: int) -> Block:
        rows = np.arange(start, stop) if self._rows is None else self._rows[start:stop]
        if not len(rows):
            return self._narrow(self._source.read(0, 0))
        parts = []
        for run in np.split(rows, 1 + np.flatnonzero(np.diff((rows - rows[0]) // self._step))):
            block = self._source.read(int(run[0]), int(run[-1]) + 1)
            parts.append(self._narrow(block if self._rows is None else block[run - run[0]]))
        if len(parts) == 1:
            return parts[0]
        return np.concatenate(parts) if isinstance(parts[0], np.ndarray) else vstack(parts, "csr")

    def _narrow(self, block: Block) -> Block:
        if self._columns is None:
            return block
        if isinstance(block, np.ndarray):
            return block.take(self._columns, axis=1)
        return block[:, self._columns]


class _Rewritten(ABC):
    def __init__(self, place: str, source: Matrix, shape: tuple[int, int], budget: Budget) -> None:
        self.place = place
        self.source = source
        self.shape = shape
        self.nbytes = source.nbytes
        self.budget = budget
        self._copy: Once[Matrix] = Once()

    @abstractmethod
    def rearrange(self, whole: Block) -> Block: ...

    @abstractmethod
    def write_dense(self, scratch: Scratch, dtype: np.dtype) -> None: ...

    @abstractmethod
    def entries(self, start: int, piece: csr_array) -> tuple[np.ndarray, ...]:
        """The new rows (ascending), new columns and values of the source's rows from `start`."""

    def sample(self) -> np.ndarray:
        return self.source.sample()

    def read(self, start: int, stop: int) -> Block:
        return self._copy.get(self._rewrite).read(start, stop)

    def _rewrite(self) -> Matrix:
        if self.nbytes <= self.budget.keep:
            return in_memory(self.place, self.rearrange(self.source.read(0, self.source.shape[0])))
        empty = self.source.read(0, 0)
        if isinstance(empty, np.ndarray):
            scratch = Scratch(self.place)
            self.write_dense(scratch, empty.dtype)
            return DenseMatrix(FlatArray(scratch, self.shape, empty.dtype))
        parts = pieces(self.source, self.budget.piece)
        return self._sort_entries((self.entries(*part) for part in parts), empty.dtype)

    def _sort_entries(self, pieces: Iterable[tuple[np.ndarray, ...]], dtype: np.dtype) -> Matrix:
        """An external sort: groups the entries by band of rows, then sorts one band at a time."""
        rows, columns = self.shape
        edges = [*range(0, rows, _rows_in(self.budget.piece // 4, self)), rows]
        types = (np.dtype(np.int32), np.dtype(np.int32), dtype)
        grouped, data, indices = (Scratch(self.place) for _ in range(3))
        cuts, offsets = [], []
        for piece in pieces:
            cuts.append(np.searchsorted(piece[0], np.array(edges, piece[0].dtype)))
            parts = zip(piece, types, strict=True)
            offsets.append([grouped.append(part.astype(kind, copy=False)) for part, kind in parts])
        pointers = np.zeros(rows + 1, np.int64)
        for band, (top, bottom) in enumerate(pairwise(edges)):
            spans = [(int(cut[band]), int(cut[band + 1] - cut[band])) for cut in cuts]
            row, column, value = (
                np.concatenate(
                    [
                        grouped.read(offset[part] + skip * kind.itemsize, count, kind)
                        for offset, (skip, count) in zip(offsets, spans, strict=True)
                    ]
                )
                for part, kind in enumerate(types)
            )
            block = coo_array((value, (row - top, column)), (bottom - top, columns)).tocsr()
            data.append(block.data)
            indices.append(block.indices.astype(np.int32, copy=False))
            pointers[top + 1 : bottom + 1] = pointers[top] + block.indptr[1:]
        size = (int(pointers[-1]),)
        arrays = FlatArray(data, size, dtype), FlatArray(indices, size, types[0])
        return SparseMatrix(self.place, self.shape, *arrays, MemoryArray(pointers))


class _Transposed(_Rewritten):
    def rearrange(self, whole: Block) -> Block:
        return transposed_copy(whole) if isinstance(whole, np.ndarray) else whole.T.tocsr()

    def write_dense(self, scratch: Scratch, dtype: np.dtype) -> None:
        """Writes each band of new rows untransposed, then transposes it in place."""
        rows, columns = self.shape
        bands = list(pairwise([*range(0, rows, _rows_in(self.budget.piece // 2, self)), rows]))
        for start, piece in pieces(self.source, self.budget.piece):
            for top, bottom in bands:
                offset = (top * columns + start * (bottom - top)) * dtype.itemsize
                scratch.write(piece[:, top:bottom], offset)
        for top, bottom in bands:
            offset = top * columns * dtype.itemsize
            band = scratch.read(offset, (bottom - top) * columns, dtype).reshape(columns, -1)
            scratch.write(transposed_copy(band), offset)

    def entries(self, start: int, piece: csr_array) -> tuple[np.ndarray, ...]:
        turned = piece.T.tocsr().tocoo(copy=False)
        return turned.row, turned.col + start, turned.data


class _Shuffled(_Rewritten):
    """Row i of the source goes to row `targets[i]`."""

    def __init__(self, place: str, source: Matrix, targets: np.ndarray, budget: Budget) -> None:
        super().__init__(place, source, source.shape, budget)
        self._targets = targets

    def rearrange(self, whole: Block) -> Block:
        return whole[np.argsort(self._targets)]

    def write_dense(self, scratch: Scratch, dtype: np.dtype) -> None:
        for start, piece in pieces(self.source, self.budget.piece):
            targets = self._targets[start : start + len(piece)].tolist()
            for row, target in zip(piece, targets, strict=True):
                scratch.write(row, target * row.nbytes)

    def entries(self, start: int, piece: csr_array) -> tuple[np.ndarray, ...]:
        targets = self._targets[start : start + piece.shape[0]]
        order = np.argsort(targets)
        ordered = piece[order].tocoo(copy=False)
        return targets[order][ordered.row], ordered.col, ordered.data
