"""HDF5 datasets. h5py lets one thread read at a time, so plain and gzip chunks bypass it."""

import itertools
import math
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import deflate
import h5py
import hdf5plugin  # noqa: F401  (importing it lets HDF5 read zstd, Blosc and LZ4)
import numpy as np

from zicheck.errors import InputError
from zicheck.storage.arrays import Array, CompressedArray, FlatArray, Shape, chunk_grid
from zicheck.storage.resources import Budget, File, Once, Scratch, damaged, reading

_GZIP = [h5py.h5z.FILTER_DEFLATE]
_SHUFFLED_GZIP = [h5py.h5z.FILTER_SHUFFLE, h5py.h5z.FILTER_DEFLATE]
_BEST_COMPRESSION = 100_000


@dataclass(frozen=True)
class Hdf5Store:
    """The file is open only while it is in use, so that its owner stays free to write to it."""

    place: str
    path: Path
    budget: Budget

    @contextmanager
    def open(self, element: str = "") -> Iterator[Any]:
        with reading(self.locate(element)), h5py.File(self.path, "r") as root:
            yield root[element] if element else root

    def locate(self, element: str) -> str:
        return f"{self.place}:{element}" if element else self.place

    def children(self, group: Any) -> dict[str, Any]:
        """Links to other files, and links to nothing, are passed over."""
        names = [n for n in group if not isinstance(group.get(n, getlink=True), h5py.ExternalLink)]
        soft = {n for n in names if isinstance(group.get(n, getlink=True), h5py.SoftLink)}
        return {name: group[name] for name in names if name not in soft or group.get(name)}

    def key(self, node: Any) -> str:
        return node.name.lstrip("/")

    def array(self, node: Any) -> Array:
        return Hdf5Array(self, self.key(node), node.shape, node.dtype)


class Hdf5Array:
    def __init__(self, store: Hdf5Store, element: str, shape: Shape, dtype: np.dtype) -> None:
        self.shape = shape
        self.dtype = dtype
        self._store = store
        self._element = element
        self._reader: Once[Array] = Once()

    def read(self, start: int, stop: int) -> np.ndarray:
        if start == stop:
            return np.empty((0, *self.shape[1:][-1:]), self.dtype)
        return self._reader.get(self._choose_reader).read(start, stop)

    def _choose_reader(self) -> Array:
        store, place = self._store, self._store.locate(self._element)
        with store.open(self._element) as node:
            if (node.shape, node.dtype) != (self.shape, self.dtype):
                raise InputError(place, "changed while it was being read", "Run again.")
            if node.nbytes > max(store.budget.keep, _BEST_COMPRESSION * node.id.get_storage_size()):
                problem = f"claims the shape {node.shape}, but next to none of it was written"
                raise InputError(place, problem, "Write its values, then close the file.")
            plan = node.id.get_create_plist()
            filters = [plan.get_filter(i)[0] for i in range(plan.get_nfilters())]
            if unknown := [code for code in filters if not h5py.h5z.filter_avail(code)]:
                problem = f"is compressed with HDF5 filter {unknown[0]}, which is not installed"
                raise InputError(place, problem, "Write it with gzip, or set HDF5_PLUGIN_PATH.")
            plain_type = node.id.get_type() == h5py.h5t.py_create(node.dtype, logical=True)
            if plain_type and not node.file.userblock_size:
                file = File.open(place, store.path)
                if node.chunks is None and (offset := node.id.get_offset()) is not None:
                    return FlatArray(file, self.shape, self.dtype, offset)
                if node.chunks and filters in ([], _GZIP, _SHUFFLED_GZIP):
                    extents = _chunk_extents(node, store.path.stat().st_size)
                    if extents is not None and not filters:
                        return FlatArray(file, self.shape, self.dtype, extents[..., 0], node.chunks)
                    if extents is not None:
                        return _GzipArray(file, node, extents, filters != _GZIP, store.budget)
            return _LibraryArray(store, self._element, node)


def _chunk_extents(node: Any, file_size: int) -> np.ndarray | None:
    """Each chunk's offset and size; None if any is unwritten or has skipped a filter."""
    if node.maxshape.count(None) == 1 and node.maxshape[0] is not None:
        return None  # with libver="latest", HDF5 reports wrong positions for these chunks
    grid = chunk_grid(node.shape, node.chunks)
    found: list[Any] = []
    node.id.chunk_iter(found.extend)  # each chunk's corner, skipped filters, offset and size
    if len(found) != 4 * math.prod(grid) or any(found[1::4]):
        return None
    offsets, sizes = np.array([found[2::4], found[3::4]], np.uint64).clip(max=file_size + 1)
    if (offsets + sizes > file_size).any():
        raise ValueError("a chunk lies past the end of the file")
    corners = np.fromiter(itertools.chain.from_iterable(found[::4]), np.int64)
    extents = np.zeros((*grid, 2), np.int64)
    extents[tuple((corners.reshape(-1, len(grid)) // node.chunks).T)] = np.c_[offsets, sizes]
    return extents if extents.all() else None


class _LibraryArray(CompressedArray):
    def __init__(self, store: Hdf5Store, element: str, node: Any) -> None:
        chunks = node.chunks or (*(1,) * (node.ndim - 2), 64, *node.shape[1:][-1:])
        super().__init__(store.locate(element), node.shape, node.dtype, chunks, store.budget)
        self._store = store
        self._element = element

    def decode(self, box: tuple[slice, ...]) -> np.ndarray:
        with self._store.open(self._element) as node:
            return node[box]


class _GzipArray(CompressedArray):
    """Inflates in the calling thread."""

    def __init__(
        self, file: File, node: Any, extents: np.ndarray, shuffled: bool, budget: Budget
    ) -> None:
        super().__init__(file.place, node.shape, node.dtype, node.chunks, budget)
        self._file = file
        self._extents = extents
        self._shuffled = shuffled

    def decode(self, box: tuple[slice, ...]) -> np.ndarray:
        values = np.empty([edge.stop - edge.start for edge in box], self.dtype)
        spans = [
            [(at // n, slice(at - edge.start, at - edge.start + n)) for at in range(*span, n)]
            for edge, n in zip(box, self.chunks, strict=True)
            for span in [(edge.start, edge.stop)]
        ]
        for corner in itertools.product(*spans):
            index, where = zip(*corner, strict=True)
            target = values[where]
            target[...] = self._inflate(index)[tuple(map(slice, target.shape))]
        return values

    def _inflate(self, index: Shape) -> np.ndarray:
        packed = self._file.read(*self._extents[index].tolist())
        raw = np.frombuffer(deflate.zlib_decompress(packed, self.chunk_bytes), np.uint8)
        if self._shuffled:
            raw = _interleave(list(raw.reshape(self.dtype.itemsize, -1)))
        return raw.view(self.dtype).reshape(self.chunks)

    def chunk_pieces(self, index: Shape) -> Iterator[np.ndarray]:
        if self.chunk_bytes <= self.budget.piece:
            yield self._inflate(index)
        elif not self._shuffled:
            yield from self._stream(index)
        else:
            planes = Scratch(self.place)
            for piece in self._stream(index):
                planes.append(piece)
            count, step = math.prod(self.chunks), self.budget.piece // self.dtype.itemsize
            for start in range(0, count, step):
                offsets = range(start, self.chunk_bytes, count)
                yield _interleave([planes.read(at, min(step, count - start)) for at in offsets])

    def _stream(self, index: Shape) -> Iterator[np.ndarray]:
        offset, size = self._extents[index].tolist()
        inflater, missing, step = zlib.decompressobj(), self.chunk_bytes, 2**20
        for start in range(0, size, step):
            packed = self._file.read(offset + start, min(step, size - start)).tobytes()
            while missing >= 0 and (raw := inflater.decompress(packed, step)):
                packed, missing = inflater.unconsumed_tail, missing - len(raw)
                yield np.frombuffer(raw, np.uint8)
        if missing or not inflater.eof:
            raise damaged(self.place, "a compressed chunk has the wrong size")


def _interleave(planes: list[np.ndarray]) -> np.ndarray:
    """Undoes HDF5's shuffle, which stores all first bytes, then all second bytes, and so on."""
    return np.stack(planes, axis=1).reshape(-1)
