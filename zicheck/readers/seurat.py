"""SeuratDisk's .h5Seurat. R stores matrices by column, so here they appear transposed."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from zicheck.readers.source import Axis, Element, InputFile
from zicheck.readers.trees import (
    Store,
    attribute,
    is_array,
    named_axis,
    node_element,
    read_column,
    read_matrix,
    record_columns,
)
from zicheck.storage.matrices import Matrix
from zicheck.storage.rearranged import transposed

_MATRICES = ("counts", "layers/counts", "data")
_RNA_ASSAYS = ("rna", "spatial")
_MISSING_INTEGER = -(2**31)


def is_seurat(root: Any) -> bool:
    return "assays" in root and "cell.names" in root


def read_seurat(store: Store, root: Any) -> InputFile:
    cells = named_axis(store, root["cell.names"], "cells")
    source = InputFile(store.place, "h5seurat", [])
    assays = store.children(root["assays"])
    for name, assay in assays.items():
        genes = named_axis(store, assay["features"], "genes")
        paths = [f"assays/{name}/{matrix}" for matrix in _MATRICES if matrix in assay]
        for path in paths:
            node, axes = root[path], (cells, genes)
            if not is_array(node):
                source.elements.append(_sparse(store, path, node, axes))
            elif node.shape == (cells.size, genes.size):
                source.elements.append(node_element(store, path, node, axes))
        source.elements += _columns(store, root, f"assays/{name}/meta.features", genes)
        if name.lower() in _RNA_ASSAYS or not any(each.lower() in _RNA_ASSAYS for each in assays):
            source.assays[name] = paths
    source.elements += _columns(store, root, "meta.data", cells)
    for name in store.children(root["reductions"]) if "reductions" in root else ():
        node = root.get(path := f"reductions/{name}/cell.embeddings")
        if node is not None and node.shape[1:] == (cells.size,):
            stored = node_element(store, path, node, (Axis(node.shape[0]), cells))
            turned = partial(_transposed, store, stored)
            source.elements.append(replace(stored, axes=stored.axes[::-1], read=turned))
    return source


def _sparse(store: Store, path: str, node: Any, axes: tuple[Axis, Axis]) -> Element:
    read = partial(read_matrix, store, path, "csr", (axes[0].size, axes[1].size))
    return Element(store.place, path, axes, node["data"].dtype.name, read, "csr")


def _transposed(store: Store, element: Element) -> Matrix:
    return transposed(element.place, element.read(), store.budget)


def _columns(store: Store, root: Any, table: str, axis: Axis) -> Iterator[Element]:
    if table not in root:
        return
    if is_array(root[table]):
        yield from record_columns(store, table, root[table].dtype, axis)
        return
    for name, node in store.children(root[table]).items():
        path = f"{table}/{name}"
        if not is_array(node):
            if "levels" in node and "values" in node:
                yield Element(store.place, path, (axis,), "category", partial(_factor, store, path))
        elif name != "_index" and node.shape == (axis.size,):
            column = node_element(store, path, node, (axis,))
            dtype = "bool" if attribute(node, "s3class") == "logical" else column.dtype
            yield replace(column, dtype=dtype, read=partial(_vector, store, path, dtype))


def _factor(store: Store, path: str) -> pd.Series:
    levels, values = (read_column(store, f"{path}/{part}") for part in ("levels", "values"))
    codes = np.where(values.between(1, len(levels)), values, 0).astype(int) - 1
    return pd.Series(pd.Categorical.from_codes(codes, pd.Index(levels)))


def _vector(store: Store, path: str, dtype: str) -> pd.Series:
    values = read_column(store, path)
    if dtype == "bool":
        return (values == 1).astype("boolean").mask(values == 2)
    return values.mask(values == _MISSING_INTEGER)
