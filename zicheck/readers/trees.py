"""Elements from the nodes of an HDF5 or zarr tree, in the encodings of any anndata version."""

import math
from collections.abc import Mapping
from contextlib import AbstractContextManager
from functools import partial
from typing import Any, Protocol

import h5py
import numpy as np
import pandas as pd

from zicheck.errors import InputError
from zicheck.readers.source import Axis, Element, Kind, as_series, as_text, check_size, type_name
from zicheck.storage.arrays import Array
from zicheck.storage.matrices import DenseMatrix, Matrix, SparseMatrix
from zicheck.storage.rearranged import transposed
from zicheck.storage.resources import Budget

SPARSE_PARTS = ("data", "indices", "indptr")

_TEXTS_AT_ONCE = 2**13  # h5py holds each text three times over while it reads it


class Store(Protocol):
    @property
    def place(self) -> str: ...

    @property
    def budget(self) -> Budget: ...

    def open(self, element: str = "") -> AbstractContextManager[Any]: ...

    def locate(self, element: str) -> str: ...

    def children(self, group: Any) -> dict[str, Any]: ...

    def key(self, node: Any) -> str:
        """The path that opens the node."""

    def array(self, node: Any) -> Array: ...


def is_array(node: Any) -> bool:
    return hasattr(node, "dtype")


def attribute_list(node: Any, name: str) -> list[str]:
    if name not in node.attrs:
        return []
    if isinstance(node.attrs, h5py.AttributeManager):
        dtype = node.attrs.get_id(name).dtype
        if dtype.kind == "O" and not h5py.check_string_dtype(dtype):  # reading it crashes HDF5
            raise ValueError(f"the attribute {name} is not text")
    return list(as_text(node.attrs[name]))


def attribute(node: Any, name: str) -> str:
    return "".join(attribute_list(node, name))


def sparse_layout(node: Any) -> str | None:
    if is_array(node):
        return None
    layout = attribute(node, "encoding-type")[:3] or attribute(node, "h5sparse_format")
    return layout if layout in ("csr", "csc") else None


def shape_of(node: Any) -> tuple[int, ...] | None:
    """None for a group that encodes no array."""
    if is_array(node):
        return node.shape
    if sparse_layout(node):
        rows, columns = node.attrs.get("shape", node.attrs.get("h5sparse_shape"))
        return int(rows), int(columns)
    encoding = attribute(node, "encoding-type")
    if encoding == "categorical" or encoding.startswith("nullable"):
        return node["codes" if encoding == "categorical" else "values"].shape
    return None


def node_element(
    store: Store, path: str, node: Any, axes: tuple[Axis, ...], label: str | None = None
) -> Element:
    """`path` is the name that users know; anndata 0.14 stores it under a number."""
    if len(axes) < 2:
        read = partial(read_column, store, store.key(node))
        return Element(store.place, path, axes, _column_type(node), read, label=label)
    layout = sparse_layout(node)
    dtype = type_name((node["data"] if layout else node).dtype)
    shape = tuple(axis.size for axis in axes)
    matrix = partial(read_matrix, store, store.key(node), layout, shape)
    return Element(store.place, path, axes, dtype, matrix, layout or "dense", label)


def read_matrix(store: Store, path: str, layout: str | None, shape: tuple[int, ...]) -> Matrix:
    place = store.locate(path)
    with store.open(path) as node:
        if layout is None:
            return DenseMatrix(store.array(node))
        parts = [store.array(node[part]) for part in SPARSE_PARTS]
    if layout == "csr":
        return SparseMatrix(place, (shape[0], shape[1]), *parts)
    return transposed(place, SparseMatrix(place, (shape[1], shape[0]), *parts), store.budget)


def named_axis(store: Store, node: Any, kind: Kind, field: str | None = None) -> Axis:
    """An axis whose names are the node's values, or one field of them."""
    path = store.key(node)
    axis = Axis(math.prod(shape_of(node) or ()), kind, partial(read_column, store, path, field))
    check_size(store.locate(path), axis, store.budget)
    return axis


def record_columns(store: Store, path: str, dtype: np.dtype, axis: Axis) -> list[Element]:
    """Those of a table that is stored as one array of records."""
    return [
        Element(
            store.place,
            f"{path}/{name}",
            (axis,),
            type_name(dtype[name]),
            partial(read_column, store, path, name),
            label=name,
        )
        for name in dtype.names or ()
    ]


def _column_type(node: Any) -> str:
    if "categories" in node.attrs or attribute(node, "encoding-type") == "categorical":
        return "category"
    return type_name((node if is_array(node) else node["values"]).dtype)


def read_column(store: Store, path: str, field: str | None = None) -> pd.Series:
    """An array, categorical or nullable column; or one `field` of an old compound table."""

    def values(node: Any) -> Any:
        size = math.prod(node.shape) * node.dtype.itemsize
        store.budget.require(store.locate(path), "this column", size)
        if node.dtype.kind == "O" and hasattr(node, "asstr"):
            text = node.asstr("utf-8", "replace")
            if node.size <= _TEXTS_AT_ONCE:
                return text[...]
            starts = range(0, len(node), _TEXTS_AT_ONCE)
            return np.concatenate([text[start : start + _TEXTS_AT_ONCE] for start in starts])
        return node[...]

    def categorical(codes: np.ndarray, categories: Any, attributes: Mapping) -> pd.Series:
        levels = as_series(values(categories)) if is_array(categories) else nullable(categories)
        ordered = bool(np.all(attributes.get("ordered", False)))
        return pd.Series(pd.Categorical.from_codes(codes, pd.Index(levels), ordered))

    def nullable(node: Any) -> pd.Series:
        column, missing = as_series(values(node["values"])), values(node["mask"]).astype(bool)
        if not missing.any():
            return column
        return (column.astype("boolean") if column.dtype == bool else column).mask(missing)

    with store.open() as root, store.open(path) as node:
        if field is not None:
            column = values(node)[field]
            if (levels := root.get(f"uns/{field}_categories")) is not None:
                return categorical(column, levels, {})
            return as_series(column)
        if not is_array(node):
            if "codes" in node:
                return categorical(values(node["codes"]), node["categories"], node.attrs)
            return nullable(node)
        if "categories" in node.attrs:
            table, _, name = path.rpartition("/")
            levels = root[f"{table}/__categories/{name}"]
            return categorical(values(node), levels, levels.attrs)
        if node.dtype.kind not in "biufOSUT":
            problem = f"holds values of type {node.dtype}"
            raise InputError(store.locate(path), problem, "Give plain numbers or text.")
        return as_series(values(node))
