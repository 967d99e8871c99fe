"""Stored arrays, read by ranges of rows. A 3-D array is read as its 2-D planes, stacked."""

import math
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, Protocol

import numpy as np

from zicheck.storage.resources import Budget, File, Once, Scratch, reading

Shape = tuple[int, ...]


class Array(Protocol):
    shape: Shape
    dtype: np.dtype

    def read(self, start: int, stop: int) -> np.ndarray: ...


def chunk_grid(shape: Shape, chunks: Shape) -> Shape:
    return tuple(-(-size // step) for size, step in zip(shape, chunks, strict=True))


def _as_planes(shape: Shape) -> Shape:
    return (1, *shape, 1)[:3] if len(shape) < 3 else shape


class MemoryArray:
    def __init__(self, values: np.ndarray) -> None:
        self.shape = values.shape
        self.dtype = values.dtype
        self._rows = values.reshape(-1, values.shape[2]) if values.ndim == 3 else values

    def read(self, start: int, stop: int) -> np.ndarray:
        return self._rows[start:stop]


class FlatArray:
    """Uncompressed chunks at known offsets of a file; by default, all in one."""

    def __init__(
        self, file: File, shape: Shape, dtype: np.dtype, offsets: Any = 0, chunks: Shape = ()
    ) -> None:
        self.shape = shape
        self.dtype = dtype
        self._file = file
        self._chunks = tuple(max(size, 1) for size in _as_planes(chunks or shape))
        grid = chunk_grid(_as_planes(shape), self._chunks)
        self._offsets = np.reshape(offsets, [max(size, 1) for size in grid])
        # Whole-row chunks that follow each other in the file are read in one call.
        steps = np.diff(self._offsets[0, :, 0]) != math.prod(self._chunks) * dtype.itemsize
        joined = (
            grid[0] == grid[2] == self._chunks[0] == 1 and self._chunks[2] == _as_planes(shape)[2]
        )
        self._run_ends = np.append(np.flatnonzero(steps) + 1, grid[1]) if joined else None

    def read(self, start: int, stop: int) -> np.ndarray:
        _, rows, columns = _as_planes(self.shape)
        depth, height, width = self._chunks
        block = np.empty((stop - start, columns), self.dtype)
        row = start
        while row < stop:
            plane, line = divmod(row, rows)
            band, skipped = divmod(line, height)
            ends = self._run_ends
            bands = 1 if ends is None else int(ends[ends.searchsorted(band, "right")]) - band
            count = min(bands * height - skipped, rows - line, stop - row)
            target = block[row - start : row - start + count]
            inside = (plane % depth * height + skipped) * width * self.dtype.itemsize
            offsets = self._offsets[plane // depth, band].tolist()
            if width == columns:
                self._file.read_into(target, offsets[0] + inside)
            else:
                piece = np.empty((count, width), self.dtype)
                for left, offset in zip(range(0, columns, width), offsets, strict=True):
                    self._file.read_into(piece, offset + inside)
                    target[:, left : left + width] = piece[:, : columns - left]
            row += count
        return block if len(self.shape) > 1 else block[:, 0]


class CompressedArray(ABC):
    """Chunks that can only be decoded whole. Each is decoded about once a pass, or once in all.

    A small array is kept as it is decoded. Otherwise each thread keeps the last band (row of
    chunks) that it decoded. Where even a band is too large, all chunks are unpacked to scratch.
    """

    def __init__(
        self, place: str, shape: Shape, dtype: np.dtype, chunks: Shape, budget: Budget
    ) -> None:
        self.place = place
        self.shape = shape
        self.dtype = dtype
        self.chunks = chunks
        self.budget = budget
        self._kept: Once[tuple[np.ndarray, np.ndarray]] = Once()
        self._last: Once[threading.local] = Once()
        self._unpacked: Once[FlatArray] = Once()

    @abstractmethod
    def decode(self, box: tuple[slice, ...]) -> np.ndarray:
        """The values in a box whose edges are those of chunks, or of the array."""

    def chunk_pieces(self, index: Shape) -> Iterator[np.ndarray]:
        """One whole chunk in C order, padded at the array's edges."""
        advice = ", or write the file with smaller chunks"
        self.budget.require(self.place, "one compressed chunk", 2 * self.chunk_bytes, advice)
        edges = zip(index, self.chunks, self.shape, strict=True)
        values = self.decode(tuple(slice(i * n, min((i + 1) * n, end)) for i, n, end in edges))
        missing = [(0, full - size) for full, size in zip(self.chunks, values.shape, strict=True)]
        yield values if values.shape == self.chunks else np.pad(values, missing)

    @property
    def chunk_bytes(self) -> int:
        return math.prod(self.chunks) * self.dtype.itemsize

    def read(self, start: int, stop: int) -> np.ndarray:
        row_bytes = math.prod(self.shape[1:]) * self.dtype.itemsize
        with reading(self.place):
            if len(self.shape) < 3 and self.chunk_bytes <= self.budget.band:
                if self.shape[0] * row_bytes <= self.budget.keep:
                    return self._read_kept(start, stop)
                if self.chunks[0] * row_bytes <= self.budget.band:
                    return self._read_banded(start, stop)
            return self._unpacked.get(self._unpack).read(start, stop)

    def _bands(self, first: int, last: int) -> np.ndarray:
        rows = slice(first * self.chunks[0], min(last * self.chunks[0], self.shape[0]))
        return self.decode((rows, *(slice(0, size) for size in self.shape[1:])))

    def _read_kept(self, start: int, stop: int) -> np.ndarray:
        height = self.chunks[0]
        values, ready = self._kept.get(
            lambda: (np.empty(self.shape, self.dtype), np.zeros(-(-self.shape[0] // height), bool))
        )
        wanted = start // height + np.flatnonzero(~ready[start // height : -(-stop // height)])
        if len(wanted):  # two threads may both decode a band: they write the same bytes
            first, last = int(wanted[0]), int(wanted[-1]) + 1
            values[first * height : last * height] = self._bands(first, last)
            ready[first:last] = True
        return values[start:stop]

    def _read_banded(self, start: int, stop: int) -> np.ndarray:
        height = self.chunks[0]
        last = self._last.get(threading.local)
        parts = []
        if hasattr(last, "rows") and last.start <= start < last.start + len(last.rows):
            parts.append(last.rows[start - last.start : stop - last.start])
            start += len(parts[0])
        if start < stop or not parts:
            last.rows = self._bands(start // height, -(-stop // height))
            last.start = start // height * height
            parts.append(last.rows[start - last.start : stop - last.start])
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def _unpack(self) -> FlatArray:
        scratch = Scratch(self.place)
        offsets = []
        for index in np.ndindex(chunk_grid(self.shape, self.chunks)):
            offsets.append(scratch.size)
            for piece in self.chunk_pieces(index):
                scratch.append(piece)
        return FlatArray(scratch, self.shape, self.dtype, offsets, self.chunks)
