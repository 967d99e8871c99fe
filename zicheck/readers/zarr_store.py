"""AnnData and MuData in zarr: a folder, or a zip of one."""

import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import zarr

from zicheck.errors import InputError
from zicheck.readers.anndata_files import is_anndata, read_anndata
from zicheck.readers.source import InputFile
from zicheck.storage.arrays import Array, CompressedArray
from zicheck.storage.resources import Budget, Once, reading


def read_zarr(place: str, path: Path, budget: Budget) -> InputFile:
    store = ZarrStore(place, path, budget)
    with store.open() as root:
        if not is_anndata(root):
            raise InputError(place, "is zarr, but not an AnnData", "Save it with write_zarr.")
        return read_anndata(store, root, "zarr")


@dataclass(frozen=True)
class ZarrStore:
    place: str
    path: Path
    budget: Budget
    _root: Once[Any] = field(default_factory=Once)

    @contextmanager
    def open(self, element: str = "") -> Iterator[Any]:
        with reading(self.locate(element)):
            root = self._root.get(self._open_root)
            yield root[element] if element else root

    def _open_root(self) -> Any:
        if self.path.is_dir():
            return zarr.open_group(self.path, mode="r")
        with zipfile.ZipFile(self.path) as archive:  # it may hold the folder, or its contents
            names = [PurePosixPath(name) for name in archive.namelist()]
            groups = [
                "/".join(name.parts[:-1]) for name in names if name.name in (".zgroup", "zarr.json")
            ]
        store = zarr.storage.ZipStore(self.path, mode="r")
        return zarr.open_group(store, mode="r", path=min(groups, key=len))

    def locate(self, element: str) -> str:
        return f"{self.place}:{element}" if element else self.place

    def children(self, group: Any) -> dict[str, Any]:
        with warnings.catch_warnings(action="ignore"):  # about stray files, such as .DS_Store
            return dict(sorted(group.members(), key=lambda member: member[0]))

    def key(self, node: Any) -> str:
        return node.path.removeprefix(self._root.get(self._open_root).path).lstrip("/")

    def array(self, node: Any) -> Array:
        return _ZarrArray(self, self.key(node), node)


class _ZarrArray(CompressedArray):
    def __init__(self, store: ZarrStore, element: str, node: Any) -> None:
        super().__init__(store.locate(element), node.shape, node.dtype, node.chunks, store.budget)
        self._store = store
        self._element = element
        self._node: Once[Any] = Once()

    def decode(self, box: tuple[slice, ...]) -> np.ndarray:
        return self._node.get(self._open_node)[box]

    def _open_node(self) -> Any:
        with self._store.open(self._element) as node:
            return node
