"""NumPy's .npy and .npz, and scipy's sparse .npz. Pickled objects are never loaded."""

import math
import zipfile
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from zicheck.errors import InputError
from zicheck.readers.loose_arrays import loose_source
from zicheck.readers.source import Axis, Element, InputFile, as_series, type_name
from zicheck.readers.trees import SPARSE_PARTS
from zicheck.storage.arrays import FlatArray, MemoryArray, Shape
from zicheck.storage.matrices import DenseMatrix, SparseMatrix, in_memory
from zicheck.storage.rearranged import transposed
from zicheck.storage.resources import Budget, File, Once, damaged, reading


def _header(file: IO[bytes]) -> tuple[Shape, bool, np.dtype]:
    first = npy.read_magic(file) == (1, 0)
    return (npy.read_array_header_1_0 if first else npy.read_array_header_2_0)(file)


def _load(place: str, path: Path, member: str | None, size: int, budget: Budget) -> np.ndarray:
    budget.require(place, "this array", size, ", or store it in HDF5, which is streamed")
    with reading(place), path.open("rb") as file:
        loaded = np.load(file, allow_pickle=False)
        return loaded if member is None else loaded[member]


def _held(place: str, load: Any) -> Any:
    values = load()
    return as_series(values) if values.ndim < 2 else in_memory(place, values)


class _NpyArray:
    def __init__(self, place: str, path: Path, shape: Shape, dtype: np.dtype, offset: int) -> None:
        self.shape, self.dtype = shape, dtype
        self._place, self._path, self._offset = place, path, offset
        self._file: Once[File] = Once()

    def read(self, start: int, stop: int) -> np.ndarray:
        file = self._file.get(partial(File.open, self._place, self._path))
        return FlatArray(file, self.shape, self.dtype, self._offset).read(start, stop)


def read_npy(place: str, path: Path, budget: Budget) -> InputFile:
    with path.open("rb") as file:
        (shape, by_column, dtype), offset = _header(file), file.tell()
    if dtype.hasobject or len(shape) > 3:
        problem = "holds pickled objects" if dtype.hasobject else f"has {len(shape)} dimensions"
        raise InputError(place, problem, "Save a plain array of numbers, of up to 3 dimensions.")
    size = math.prod(shape) * dtype.itemsize
    if offset + size > path.stat().st_size:
        raise damaged(place, f"it claims the shape {shape}, but ends before that")

    def read() -> Any:
        if len(shape) < 2 or (by_column and len(shape) == 3):
            return _held(place, partial(_load, place, path, None, size, budget))
        stored = DenseMatrix(
            _NpyArray(place, path, shape[:: -1 if by_column else 1], dtype, offset)
        )
        return transposed(place, stored, budget) if by_column else stored

    element = Element(place, "array", tuple(map(Axis, shape)), type_name(dtype), read)
    return InputFile(place, "npy", [element], {"": ["array"]})


def read_npz(place: str, path: Path, budget: Budget) -> InputFile:
    elements, loaders = [], {}
    with zipfile.ZipFile(path) as archive:
        for member in (name for name in archive.namelist() if name.endswith(".npy")):
            with archive.open(member) as file:
                shape, _, dtype = _header(file)
            if dtype.hasobject:
                problem = f"{member} holds pickled objects, which could run code"
                raise InputError(place, problem, "Save names as text: np.array(names, dtype=str).")
            name, size = member.removesuffix(".npy"), math.prod(shape) * dtype.itemsize
            loaders[name] = partial(_load, f"{place}:{name}", path, name, size, budget)
            read = partial(_held, f"{place}:{name}", loaders[name])
            if len(shape) <= 3:
                elements.append(
                    Element(place, name, tuple(map(Axis, shape)), type_name(dtype), read)
                )
    if loaders.keys() >= {"format", "shape", "data"}:
        elements = [_sparse(place, {name: load() for name, load in loaders.items()}, budget)]
    return loose_source(place, "npz", elements, budget)


def _sparse(place: str, arrays: dict[str, np.ndarray], budget: Budget) -> Element:
    layout = as_series(arrays["format"])[0]
    if layout not in ("csr", "csc"):
        raise InputError(place, f"is a sparse matrix of format {layout}", "Save it after tocsr().")
    rows, columns = map(int, arrays["shape"])
    parts = [MemoryArray(arrays[part]) for part in SPARSE_PARTS]
    stored = SparseMatrix(place, (rows, columns) if layout == "csr" else (columns, rows), *parts)
    matrix = stored if layout == "csr" else transposed(place, stored, budget)
    axes = Axis(rows), Axis(columns)
    return Element(place, "array", axes, type_name(parts[0].dtype), lambda: matrix, layout)
