"""Some neighbouring columns of a tall block, as an array of their own."""

import numpy as np
from scipy.sparse import csr_array

from zicheck.maths.compiler import kernel
from zicheck.maths.lanes import LANES, convert, load, store, where
from zicheck.maths.simd import TILE, aligned_empty, aligned_zeros, pointer, prefetch, scratch

_ROWS_AHEAD = 6


def strip_of(block: np.ndarray, columns: slice) -> np.ndarray:
    """Twice as quick as NumPy's copy, which waits for memory at the start of every row."""
    if columns.stop - columns.start == block.shape[1]:
        return block
    if len(block) == 1:
        return block[:, columns]
    strip = aligned_empty((len(block), columns.stop - columns.start), block.dtype)
    first = columns.start * block.itemsize // 2
    _copy(np.ascontiguousarray(block).view(np.uint16), first, strip.view(np.uint16))
    return strip


def dense_strips(counts: csr_array, width: int, largest: int) -> list[np.ndarray]:
    """Strips whose `width` is a power of 2; in 16 bits if the counts fit, which is quicker."""
    cells, genes = counts.shape
    flat = aligned_zeros(cells * genes, dtype=np.uint16 if largest < 2**16 else np.int32)
    _fill(counts.indptr, counts.indices, counts.data, genes, width, flat)
    return [
        part.reshape(cells, -1)
        for part in np.split(flat, range(cells * width, len(flat), cells * width))
    ]


@kernel(writes="flat")
def _fill(
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    genes: int,
    width: int,
    flat: np.ndarray,
) -> None:
    cells, last = len(indptr) - 1, (genes - 1) & -width
    target, places = pointer(flat, 0), scratch(1, np.int32)
    for cell in range(cells):
        for start in range(indptr[cell], indptr[cell + 1], TILE):
            size, counts = min(TILE, indptr[cell + 1] - start), pointer(data, start)
            for k in range(0, size, LANES):
                column = load(indices, start + k, len(indices) - start - k)
                first = column & -width
                row = where(first == last, convert(cell * (genes - last), np.int32), cell * width)
                store(places, k, LANES, first * (cells - 1) + row + column)
            for k in range(size):
                target[places[k]] = counts[k]


@kernel(writes="strip")
def _copy(block: np.ndarray, first: int, strip: np.ndarray) -> None:
    rows, width = strip.shape
    for row in range(rows):
        source, target = pointer(block, row * block.shape[1] + first), pointer(strip, row * width)
        for k in range(0, width + 31, 32):
            prefetch(source, _ROWS_AHEAD * block.shape[1] + k)
        for k in range(width):
            target[k] = source[k]
