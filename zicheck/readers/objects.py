"""Python objects: an AnnData (in memory, backed or a view), arrays, data frames and numbers."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from zicheck.errors import InputError
from zicheck.readers.anndata_files import COUNTS_PATHS, modality_assays
from zicheck.readers.source import Axis, Element, InputFile, type_name
from zicheck.readers.trees import node_element, shape_of
from zicheck.storage.hdf5_arrays import Hdf5Store
from zicheck.storage.matrices import Matrix, in_memory
from zicheck.storage.rearranged import selected, transposed
from zicheck.storage.resources import Budget


def as_array(values: Any) -> np.ndarray:
    """Also takes tensors, and the rows of lazy arrays."""
    if hasattr(values, "detach"):
        values = values.detach().cpu()
    if hasattr(values, "compute"):
        values = values.compute()
    return values.toarray() if sparse.issparse(values) else np.asarray(values)


def object_element(
    place: str, path: str, value: Any, budget: Budget, known: tuple[Axis | None, ...] = ()
) -> Element:
    """`known` gives the leading axes, where the object's container knows them."""
    labels: list[Any] = []
    if isinstance(value, pd.Series | pd.DataFrame):
        labels = value.axes
    elif hasattr(value, "to_memory"):
        value = value.to_memory()
    elif hasattr(value, "compute"):
        value = value.compute()
    if isinstance(value, pd.DataFrame):
        numeric = all(type_name(dtype) not in ("text", "category") for dtype in value.dtypes)
        plain = all(isinstance(dtype, np.dtype) for dtype in value.dtypes)
        mixed = not plain or value.dtypes.nunique() > 1
        value = value.to_numpy(float, na_value=np.nan) if numeric and mixed else value.to_numpy()
    elif not isinstance(value, pd.Series) and not sparse.issparse(value):
        try:
            value = as_array(value)
        except (ValueError, TypeError) as error:
            raise InputError(place, f"is not an array ({error})", "Give an array.") from error
    if value.ndim > 3:
        raise InputError(place, f"has {value.ndim} dimensions", "Give at most three.")
    axes = [Axis(size) for size in value.shape]
    for position, index in enumerate(labels):
        if not index.equals(pd.RangeIndex(len(index))):
            axes[position] = Axis.named(index)
    for position, axis in enumerate(known[: value.ndim]):
        axes[position] = axis or axes[position]
    if value.ndim < 2:
        column = pd.Series(value if isinstance(value, pd.Series) else as_array(value).ravel())
        read = partial(column.reset_index, drop=True)
        return Element(place, path, tuple(axes), type_name(column.dtype), read)
    layout = getattr(value, "format", "dense")
    matrix = partial(_matrix, f"{place}:{path}" if path else place, value, budget)
    return Element(place, path, tuple(axes), type_name(value.dtype), matrix, layout)


def _matrix(place: str, value: Any, budget: Budget) -> Matrix:
    if isinstance(value, np.ndarray):
        return in_memory(place, value)
    if value.format == "csc":
        return transposed(place, in_memory(place, value.T), budget)
    return in_memory(place, value.tocsr())


def read_object(data: Any, budget: Budget, place: str = "AnnData") -> InputFile:
    if isinstance(getattr(data, "mod", None), Mapping):
        return _read_mudata(data, budget)
    if not hasattr(data, "obs_names") or not hasattr(data, "layers"):
        kind = type(data).__name__
        element = None if hasattr(data, "var_names") else object_element(kind, "X", data, budget)
        if element is None or not (element.numeric or len(element.axes) > 1):
            advice = 'Give one of those. A model goes in model=, and `raw` is counts="raw/X".'
            raise InputError(kind, "is no path, AnnData or matrix of numbers", advice)
        return InputFile(element.origin, "array", [element], {"": ["X"]})
    elements = list(_anndata_elements(place, data, budget))

    def lookup(path: str) -> Element | None:
        value: Any = {"uns": data.uns}
        for key in path.split("/"):
            if not isinstance(value, Mapping | pd.DataFrame) or key not in value:
                return None
            value = value[key]
        return None if isinstance(value, Mapping) else object_element(place, path, value, budget)

    return InputFile(place, "AnnData", elements, {"": COUNTS_PATHS}, lookup=lookup)


def _read_mudata(data: Any, budget: Budget) -> InputFile:
    place = "MuData"
    elements = [
        replace(element, path=f"mod/{name}/{element.path}")
        for name, modality in data.mod.items()
        for element in _anndata_elements(place, modality, budget, f"mod/{name}/")
    ]
    cells = Axis.named(data.obs_names, "cells")
    elements += _columns(place, "obs", data.obs, cells)
    elements += _arrays(place, "obsm", data.obsm, budget, (cells,))
    return InputFile(place, "MuData", elements, modality_assays(list(data.mod)))


def _columns(place: str, table: str, frame: pd.DataFrame, axis: Axis) -> Iterator[Element]:
    lazy = hasattr(frame, "to_memory")
    for name, column in (frame.to_memory() if lazy else frame).items():
        read, dtype = partial(column.reset_index, drop=True), type_name(column.dtype)
        yield Element(place, f"{table}/{name}", (axis,), dtype, read, label=str(name))


def _anndata_elements(place: str, data: Any, budget: Budget, group: str = "") -> Iterator[Element]:
    """`group` is where a backed modality lies in its file."""
    cells, genes = Axis.named(data.obs_names, "cells"), Axis.named(data.var_names, "genes")
    tables = {"obs": (data.obs, cells), "var": (data.var, genes)}
    if data.isbacked:
        yield from _backed(place, data, group, "X", (cells, genes), budget)
    elif data.X is not None:
        yield object_element(place, "X", data.X, budget, (cells, genes))
    for name in data.layers:
        if name is not None:
            yield object_element(place, f"layers/{name}", data.layers[name], budget, (cells, genes))
    if (raw := data.raw) is not None:
        raw_genes = Axis.named(raw.var_names, "genes")
        tables["raw/var"] = raw.var, raw_genes
        if data.isbacked:
            yield from _backed(place, data, group, "raw/X", (cells, raw_genes), budget)
        else:
            yield object_element(place, "raw/X", raw.X, budget, (cells, raw_genes))
    for table, (frame, axis) in tables.items():
        yield from _columns(place, table, frame, axis)
    for slot, known in (("obsm", (cells,)), ("varm", (genes,)), ("uns", ())):
        yield from _arrays(place, slot, getattr(data, slot), budget, known)


def _arrays(
    place: str, slot: str, values: Mapping, budget: Budget, known: tuple[Axis, ...]
) -> Iterator[Element]:
    """Without what cannot be an element, such as dictionaries and arrays of records."""
    kinds = np.ndarray | np.generic | pd.DataFrame | pd.Series | str | int | float
    for name, value in values.items():
        records = isinstance(value, np.ndarray | np.generic) and value.dtype.kind == "V"
        if (
            (isinstance(value, kinds) or sparse.issparse(value))
            and np.ndim(value) <= 3
            and not records
        ):
            yield object_element(place, f"{slot}/{name}", value, budget, known)


def _backed(
    place: str, data: Any, group: str, path: str, axes: tuple[Axis, Axis], budget: Budget
) -> Iterator[Element]:
    """Streams from the file, where `data.X` of a view would load all that it covers."""
    store = Hdf5Store(place, Path(data.filename).absolute(), budget)
    with store.open() as root:
        names = (group + path, path, path.replace("/", "."))
        stored = next((name for name in names if name in root), None)
        if stored is None or (shape := shape_of(root[stored])) is None:
            return
        whole = node_element(store, stored, root[stored], tuple(map(Axis, shape)))
    rows = columns = None
    if data.is_view:
        rows = np.arange(shape[0])[data._oidx].ravel()
        columns = np.arange(shape[1])[data._vidx].ravel() if path == "X" else None

    def read() -> Matrix:
        return selected(whole.place, whole.read(), rows, columns, budget)

    yield Element(place, path, axes, whole.dtype, read, whole.layout)
