"""AnnData and MuData on disk, as any version wrote them, without importing anndata."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd

from zicheck.errors import InputError
from zicheck.readers.source import Axis, Element, Kind, Source, describe_shape, type_name
from zicheck.readers.trees import (
    Store,
    attribute,
    attribute_list,
    is_array,
    named_axis,
    node_element,
    read_column,
    shape_of,
)
from zicheck.storage.matrices import Matrix, in_memory

COUNTS_PATHS = ("layers/counts", "X", "raw/X")
_RNA_MODALITIES = ("rna", "gex", "gene_expression", "gene expression", "scrna")


def is_anndata(root: Any) -> bool:
    def is_table(node: Any) -> bool:
        return bool(node.dtype.names) if is_array(node) else "_index" in node.attrs

    return all(name in root and is_table(root[name]) for name in ("obs", "var"))


def read_anndata(store: Store, root: Any, format: str) -> Source:
    lookup = partial(_unlisted, store)
    if "mod" not in root:
        elements = list(_elements(store, root, ""))
        return Source(store.place, format, elements, {"": COUNTS_PATHS}, lookup=lookup)
    modalities = store.children(root["mod"])
    elements = [e for name, g in modalities.items() for e in _elements(store, g, f"mod/{name}/")]
    elements += _table(store, "obs", root["obs"], "cells")[1]
    assays = modality_assays(list(modalities))
    return Source(store.place, format.replace("h5ad", "h5mu"), elements, assays, lookup=lookup)


def modality_assays(modalities: list[str]) -> dict[str, Any]:
    """Where a MuData's counts may be: in the modality named for RNA, else in any."""
    names = [name for name in modalities if name.lower() in _RNA_MODALITIES] or modalities
    return {name: [f"mod/{name}/{path}" for path in COUNTS_PATHS] for name in names}


def _elements(store: Store, group: Any, prefix: str) -> Iterator[Element]:
    nodes = store.children(group)

    def members(name: str) -> dict[str, Any]:
        found = {} if name not in nodes or is_array(nodes[name]) else store.children(nodes[name])
        return {f"{prefix}{name}/{key}": node for key, node in found.items()}

    cells, cell_columns = _table(store, prefix + "obs", nodes["obs"], "cells")
    genes, gene_columns = _table(store, prefix + "var", nodes["var"], "genes")
    main = {prefix + "X": nodes["X"]} if "X" in nodes else {}
    for path, node in (main | members("layers")).items():
        yield from _placed(store, path, node, cells, genes)
    raw = members("raw") | {prefix + name: nodes[name] for name in nodes if name[:4] == "raw."}
    for stem in (prefix + "raw/", prefix + "raw."):
        if stem + "X" in raw and stem + "var" in raw:
            raw_genes, raw_columns = _table(store, stem + "var", raw[stem + "var"], "genes")
            gene_columns += raw_columns
            for found in _placed(store, stem + "X", raw[stem + "X"], cells, raw_genes):
                yield replace(found, path=prefix + "raw/X")
    yield from cell_columns + gene_columns
    for name, axis in (("obsm", cells), ("varm", genes)):
        for path, node in members(name).items():
            if not is_array(node) and "column-order" in node.attrs:
                yield _frame(store, path, node, axis)
            else:
                yield from _placed(store, path, node, axis, None)
    known = {"obs", "var", "X", "raw", "raw.X", "raw.var", "obsm", "varm"}
    extra = {prefix + name: node for name, node in nodes.items() if name not in known}
    for path, node in (extra | members("uns")).items():
        with suppress(OSError, KeyError, TypeError, ValueError):  # it matters only if asked for
            yield from _placed(store, path, node, None, None)


def _placed(
    store: Store, path: str, node: Any, rows: Axis | None, columns: Axis | None
) -> Iterator[Element]:
    """The node as an element, on the given axes where its shape agrees with them."""
    shape = shape_of(node)
    if shape is None or len(shape) > 3:
        return
    axes = [Axis(size) for size in shape]
    if rows and columns and len(shape) > 1:
        axes[-2:] = [
            axis if axis.size == size else Axis(size, axis.kind)
            for axis, size in zip((rows, columns), shape[-2:], strict=True)
        ]
    elif rows and not columns and shape[:1] == (rows.size,) and len(shape) < 3:
        axes[0] = rows
    element = node_element(store, path, node, tuple(axes))
    if rows and columns and len(shape) > 1 and axes[-2:] != [rows, columns]:
        element = replace(element, read=partial(_refuse_shape, element, rows, columns))
    yield element


def _refuse_shape(element: Element, cells: Axis, genes: Axis) -> None:
    problem = (
        f"its shape, {describe_shape(element.shape)}, does not match the {cells.size:,} cells"
        f" of obs and the {genes.size:,} genes of var"
    )
    raise InputError(element.place, problem, "Write the file again, with anndata.")


def _unlisted(store: Store, path: str) -> Element | None:
    with store.open() as root:
        found = _placed(store, path, root[path], None, None) if path in root else iter(())
        return next(found, None)


def _table(store: Store, path: str, node: Any, kind: Kind) -> tuple[Axis, list[Element]]:
    if is_array(node):  # before anndata 0.7
        index, *fields = node.dtype.names
        axis = named_axis(store, path, node, kind, index)
        types = {name: type_name(node.dtype[name]) for name in fields}
        return axis, [
            Element(
                store.place,
                f"{path}/{name}",
                (axis,),
                dtype,
                partial(read_column, store, path, name),
                label=name,
            )
            for name, dtype in types.items()
        ]
    index = attribute(node, "_index")
    axis = named_axis(store, f"{path}/{index}", node[index], kind)
    return axis, [
        node_element(store, f"{path}/{name}", node[name], (axis,), name)
        for name in attribute_list(node, "column-order")
        if name in node and len(shape_of(node[name]) or ()) == 1
    ]


def _frame(store: Store, path: str, node: Any, rows: Axis) -> Element:
    """A data frame in obsm or varm, as one matrix."""
    names = attribute_list(node, "column-order")

    def read() -> Matrix:
        store.budget.require(store.locate(path), "this table", 16 * rows.size * len(names))
        frame = pd.DataFrame({name: read_column(store, f"{path}/{name}") for name in names})
        with store.open(path):
            return in_memory(store.locate(path), frame.to_numpy(float).reshape(rows.size, -1))

    return Element(store.place, path, (rows, Axis.named(names)), "float64", read)
