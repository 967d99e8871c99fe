"""HDF5 files: tells the known layouts apart, and lists the datasets of any other."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import h5py

from zicheck.readers.anndata_files import is_anndata, read_anndata
from zicheck.readers.cellranger import is_cellranger, read_cellranger
from zicheck.readers.loom import is_loom, read_loom
from zicheck.readers.loose_arrays import loose_source
from zicheck.readers.seurat import is_seurat, read_seurat
from zicheck.readers.source import Axis, Element, InputFile
from zicheck.readers.trees import node_element, shape_of
from zicheck.storage.hdf5_arrays import Hdf5Store
from zicheck.storage.resources import Budget


def read_hdf5(place: str, path: Path, budget: Budget) -> InputFile:
    store = Hdf5Store(place, path, budget)
    with store.open() as root:
        if is_anndata(root):
            return read_anndata(store, root, "h5ad")
        if is_loom(root):
            return read_loom(store, root)
        if is_seurat(root):
            return read_seurat(store, root)
        if is_cellranger(store, root):
            return read_cellranger(store, root)
        return loose_source(place, "hdf5", list(_walk(store, root, "", {root})), budget)


def _walk(store: Hdf5Store, group: Any, prefix: str, seen: set[Any]) -> Iterator[Element]:
    for name, node in store.children(group).items():
        if isinstance(node, h5py.Datatype):
            continue
        shape = shape_of(node)
        if shape is not None and len(shape) <= 3:
            yield node_element(store, prefix + name, node, tuple(map(Axis, shape)))
        elif isinstance(node, h5py.Group) and node not in seen:  # links can form a loop
            seen.add(node)
            yield from _walk(store, node, f"{prefix}{name}/", seen)
