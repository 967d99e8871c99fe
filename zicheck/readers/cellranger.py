"""Cell Ranger's and Space Ranger's .h5 files."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from zicheck.errors import listing
from zicheck.readers.source import Axis, Element, InputFile, as_text, type_name
from zicheck.readers.trees import (
    SPARSE_PARTS,
    Store,
    is_array,
    named_axis,
    read_column,
    read_matrix,
)
from zicheck.storage.matrices import Matrix
from zicheck.storage.rearranged import selected
from zicheck.storage.resources import Budget, damaged

_EXPRESSION = "Gene Expression"


def _matrix_groups(store: Store, root: Any) -> dict[str, Any]:
    parts = (*SPARSE_PARTS, "barcodes", "shape")
    groups = {name: node for name, node in store.children(root).items() if not is_array(node)}
    return {name: node for name, node in groups.items() if all(part in node for part in parts)}


def is_cellranger(store: Store, root: Any) -> bool:
    return bool(_matrix_groups(store, root))


def read_cellranger(store: Store, root: Any) -> InputFile:
    """Version 3 has one group, `matrix`; version 2 has one for each genome."""
    source = InputFile(store.place, "cellranger-h5", [])
    for name, group in _matrix_groups(store, root).items():
        symbols, ids = ("name", "id") if "features" in group else ("gene_names", "genes")
        table = f"{name}/features" if "features" in group else name
        cells = named_axis(store, group["barcodes"], "cells")
        genes = named_axis(store, root[table][symbols], "genes")
        if tuple(group["shape"][:2]) != (genes.size, cells.size):
            raise damaged(store.locate(name), "its shape differs from the numbers of names")
        columns = {"gene_ids": read_column(store, f"{table}/{ids}")}
        if "feature_type" in root[table]:
            columns["feature_type"] = read_column(store, f"{table}/feature_type")
        dtype = type_name(group["data"].dtype)
        # Compressed columns of genes × cells are compressed rows of cells × genes.
        read = partial(read_matrix, store, name, "csr", (cells.size, genes.size))
        whole = Element(store.place, name, (cells, genes), dtype, read, "csr")
        add_features(source, whole, columns, store.budget)
    return source


def add_features(
    source: InputFile, whole: Element, columns: dict[str, pd.Series], budget: Budget
) -> None:
    """Adds the genes of `whole` under its own path, and each other type of feature below it."""
    cells, features = whole.axes
    if any(len(column) != features.size for column in columns.values()):
        raise damaged(whole.place, "the features' names, ids and types differ in number")
    types = as_text(columns.get("feature_type", [_EXPRESSION] * features.size))
    kinds = list(dict.fromkeys(types))
    main = _EXPRESSION if _EXPRESSION in kinds or len(kinds) != 1 else kinds[0]

    def part(positions: np.ndarray) -> Callable[[], Matrix]:
        if len(positions) == features.size:
            return whole.read
        return lambda: selected(whole.place, whole.read(), None, positions, budget)

    for kind in kinds:
        positions = np.flatnonzero(types == kind)
        path = whole.path if kind == main else f"{whole.path}/{kind}"
        axis = Axis.named(np.asarray(features.names)[positions], "genes")
        source.elements.append(
            Element(source.place, path, (cells, axis), whole.dtype, part(positions), whole.layout)
        )
        if kind == main and "gene_ids" in columns:
            ids = columns["gene_ids"].iloc[positions].copy
            source.elements.append(Element(source.place, f"{path}/gene_ids", (axis,), "text", ids))
    source.assays[whole.path] = [whole.path]
    if others := [kind for kind in kinds if kind != main]:
        source.notes.append(f"Features of other types are kept apart: {listing(others)}.")
    elif main != _EXPRESSION:
        source.notes.append(f"All features are of the type {main}.")
