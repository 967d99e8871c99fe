"""Dense and sparse matrices behind one interface, safe to hand to compiled code."""

import copy
import math
from functools import lru_cache
from typing import Protocol, TypeAlias

import numpy as np
from scipy.sparse import csr_array

from zicheck import limits
from zicheck.storage.arrays import Array, MemoryArray
from zicheck.storage.resources import Once, damaged

Block: TypeAlias = np.ndarray | csr_array
_SAMPLE = 100_000


class Matrix(Protocol):
    shape: tuple[int, int]
    nbytes: int

    def read(self, start: int, stop: int) -> Block:
        """A read-only block of rows. Sparse indices are in range, but may be unsorted."""

    def sample(self) -> np.ndarray:
        """Some values that are cheap to reach, to tell what kind of numbers these are."""


def dense(block: Block) -> np.ndarray:
    return block if isinstance(block, np.ndarray) else block.toarray()


def _computable(values: np.ndarray) -> np.ndarray:
    """In the machine's byte order, and in a float type that scipy and the kernels know."""
    if values.dtype.kind == "f":
        return values.astype(np.float32 if values.itemsize <= 4 else np.float64, copy=False)
    return values.astype(values.dtype.newbyteorder("="), copy=False)


class DenseMatrix:
    def __init__(self, array: Array) -> None:
        self.shape = (math.prod(array.shape[:-1]), array.shape[-1])
        self.nbytes = math.prod(array.shape) * array.dtype.itemsize
        self.array = array

    def read(self, start: int, stop: int) -> np.ndarray:
        return _computable(self.array.read(start, stop))

    def sample(self) -> np.ndarray:
        return self.read(0, min(self.shape[0], 1 + _SAMPLE // max(self.shape[1], 1))).ravel()


class SparseMatrix:
    """A CSR matrix, whose three arrays are validated as they are read."""

    def __init__(
        self, place: str, shape: tuple[int, int], data: Array, indices: Array, indptr: Array
    ) -> None:
        if len(data.shape) != 1 or data.shape != indices.shape or indptr.shape != (shape[0] + 1,):
            raise damaged(place, "the lengths of data, indices and indptr do not fit its shape")
        if not {indices.dtype.kind, indptr.dtype.kind} <= set("iuf"):
            raise damaged(place, "indices and indptr must be numbers")
        self.place = place
        self.shape = shape
        self.nbytes = data.shape[0] * (max(data.dtype.itemsize, 4) + 4)
        self._data, self._indices, self._indptr = data, indices, indptr
        self._pointers: Once[np.ndarray] = Once()

    @property
    def pointers(self) -> np.ndarray:
        return self._pointers.get(self._read_pointers)

    def _whole(self, positions: np.ndarray) -> np.ndarray:
        """R and MATLAB may store positions as floats."""
        if positions.dtype.kind != "f":
            return positions
        with np.errstate(invalid="ignore"):
            whole = positions.astype(np.int64)
        if (whole != positions).any():
            raise damaged(self.place, "indices and indptr must be whole numbers")
        return whole

    def _read_pointers(self) -> np.ndarray:
        pointers = self._whole(self._indptr.read(0, self.shape[0] + 1)).astype(np.int64)
        if (pointers[1:] < pointers[:-1]).any():
            raise damaged(self.place, "indptr goes backwards")
        if pointers[0] != 0 or pointers[-1] != self._data.shape[0]:
            raise damaged(self.place, "indptr does not run from 0 to the number of values")
        return pointers

    def read(self, start: int, stop: int) -> csr_array:
        pointers = self.pointers[start : stop + 1]
        first, last = int(pointers[0]), int(pointers[-1])
        indices = _computable(self._whole(self._indices.read(first, last)))
        if indices.itemsize < 4:
            indices = indices.astype(np.int32)
        # Seen as unsigned, a negative index is a huge one.
        if indices.view(f"u{indices.itemsize}").max(initial=0) >= max(self.shape[1], 1):
            raise damaged(self.place, f"an index lies outside 0 to {self.shape[1] - 1:,}")
        data = _computable(self._data.read(first, last))
        if data.itemsize < 4:  # so that duplicate entries can be summed
            data = data.astype(np.int32)
        return sparse_block(data, indices, pointers - first, self.shape[1])

    def sample(self) -> np.ndarray:
        return _computable(self._data.read(0, min(self._data.shape[0], _SAMPLE)))


def sparse_block(
    data: np.ndarray, indices: np.ndarray, pointers: np.ndarray, columns: int
) -> csr_array:
    """A CSR block from validated arrays, without the copies that scipy makes of views."""
    index_type = np.int32 if len(data) < 2**31 else np.int64
    block = copy.copy(_empty_block(len(pointers) - 1, columns))
    block.data = np.require(data, requirements=["C", "W"])
    block.indices = np.require(indices, index_type, ["C", "W"])
    block.indptr = np.require(pointers, index_type, ["C", "W"])
    return block


@lru_cache(maxsize=8)
def _empty_block(rows: int, columns: int) -> csr_array:
    """Copying one is ten times as quick as scipy's constructor."""
    return csr_array((rows, columns))


def compressed(block: np.ndarray) -> csr_array:
    """Dense to CSR, several times as fast as scipy's conversion."""
    rows, columns = block.shape
    values = block.ravel()
    positions = np.flatnonzero(values != 0)
    firsts = np.arange(rows + 1) * columns
    pointers = np.searchsorted(positions, firsts)
    data = values.take(positions)
    positions -= np.repeat(firsts[:-1], np.diff(pointers))
    return sparse_block(data, positions, pointers, columns)


def transposed_copy(values: np.ndarray, rows: np.ndarray | None = None) -> np.ndarray:
    """The transpose of the given rows, or of all, copied in strips that stay in the cache."""
    result = np.empty((values.shape[1], len(values if rows is None else rows)), values.dtype)
    for start in range(0, result.shape[1], 64):
        strip = slice(start, start + 64)
        result[:, strip] = values[strip if rows is None else rows[strip]].T
    return result


def not_counts(values: np.ndarray) -> np.ndarray:
    values = np.asarray(values, np.float64)
    with np.errstate(invalid="ignore"):
        return ~((values >= 0) & (values <= limits.MAX_COUNT) & (values == np.floor(values)))


def in_memory(place: str, values: Block) -> DenseMatrix | SparseMatrix:
    if isinstance(values, np.ndarray):
        return DenseMatrix(MemoryArray(values))
    parts = (values.data[: values.nnz], values.indices[: values.nnz], values.indptr)
    return SparseMatrix(place, values.shape, *map(MemoryArray, parts))
