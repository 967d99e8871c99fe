"""Loom files: dense, with genes in rows."""

from typing import Any

from zicheck.readers.source import Axis, InputFile, Kind
from zicheck.readers.trees import Store, is_array, named_axis, node_element

_TABLES: dict[Kind, tuple[str, tuple[str, ...]]] = {
    "genes": ("row_attrs", ("Gene", "var_names", "gene_names", "rownames", "Accession")),
    "cells": ("col_attrs", ("CellID", "obs_names", "cell_names", "colnames")),
}


def is_loom(root: Any) -> bool:
    return all(name in root for name in ("matrix", "row_attrs", "col_attrs"))


def read_loom(store: Store, root: Any) -> InputFile:
    axes, columns = [], []
    for size, (kind, (table, titles)) in zip(root["matrix"].shape, _TABLES.items(), strict=True):
        arrays = {name: n for name, n in store.children(root[table]).items() if is_array(n)}
        nodes = {name: n for name, n in arrays.items() if n.shape in ((size,), (size, 1))}
        title = next((title for title in titles if title in nodes), None)
        axis = Axis(size, kind)
        if title:
            axis = named_axis(store, nodes[title], kind)
        axes.append(axis)
        columns += [node_element(store, f"{table}/{name}", n, (axis,)) for name, n in nodes.items()]
        columns += [
            node_element(store, f"{table}/{name}", n, (axis, Axis(2)))
            for name, n in arrays.items()
            if n.shape == (size, 2)  # an embedding
        ]
    layers = store.children(root["layers"]) if "layers" in root else {}
    nodes = {"matrix": root["matrix"]} | {f"layers/{name}": node for name, node in layers.items()}
    matrices = [
        node_element(store, path, node, tuple(axes))
        for path, node in nodes.items()
        if is_array(node) and node.shape == root["matrix"].shape
    ]
    return InputFile(store.place, "loom", matrices + columns, {"": ("layers/counts", "matrix")})
