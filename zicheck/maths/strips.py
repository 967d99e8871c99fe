"""Some neighbouring columns of a tall block, as an array of their own."""

import numpy as np
from scipy.sparse import csr_array

from zicheck.maths.compiler import kernel
from zicheck.maths.simd import pointer, prefetch

_ROWS_AHEAD = 6


def strip_of(block: np.ndarray, columns: slice) -> np.ndarray:
    """Twice as quick as NumPy's copy, which waits for memory at the start of every row."""
    if columns.stop - columns.start == block.shape[1]:
        return block
    strip = np.empty((len(block), columns.stop - columns.start), block.dtype)
    first = columns.start * block.itemsize // 2
    _copy(np.ascontiguousarray(block).view(np.uint16), first, strip.view(np.uint16))
    return strip


class DenseStrips:
    """Of sparse counts, from left to right; in 16 bits where they fit, which halves the reading."""

    def __init__(self, counts: csr_array, largest: int) -> None:
        self._counts, self._next = counts, counts.indptr[:-1].copy()
        self._dtype = np.uint16 if largest < 2**16 else np.int32

    def take(self, columns: slice) -> np.ndarray:
        counts = self._counts
        strip = np.empty((counts.shape[0], columns.stop - columns.start), self._dtype)
        _fill(counts.indptr, counts.indices, counts.data, columns.start, self._next, strip)
        return strip


@kernel(writes="places strip")
def _fill(
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    first: int,
    places: np.ndarray,  # per row: the first of its values that no earlier strip took
    strip: np.ndarray,
) -> None:
    rows, width = strip.shape
    genes, counts = pointer(indices, 0), pointer(data, 0)
    for row in range(rows):
        ahead = places[min(row + _ROWS_AHEAD, rows - 1)]
        for k in range(0, 64, 16):
            prefetch(genes, ahead + k)
            prefetch(counts, ahead + k)
        target, place, end = pointer(strip, row * width), np.int64(places[row]), indptr[row + 1]
        for k in range(width):
            target[k] = 0
        while place < end and genes[place] < first:
            place += 1
        while place < end and genes[place] < first + width:
            target[genes[place] - first] = counts[place]
            place += 1
        places[row] = place


@kernel(writes="strip")
def _copy(block: np.ndarray, first: int, strip: np.ndarray) -> None:
    rows, width = strip.shape
    for row in range(rows):
        source, target = pointer(block, row * block.shape[1] + first), pointer(strip, row * width)
        for k in range(0, width + 31, 32):
            prefetch(source, _ROWS_AHEAD * block.shape[1] + k)
        for k in range(width):
            target[k] = source[k]
