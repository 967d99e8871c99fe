"""AnnData and MuData on disk, as any version wrote them, without importing anndata."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd

from zicheck.errors import InputError
from zicheck.readers.source import Axis, Element, InputFile, Kind, describe_shape
from zicheck.readers.trees import (
    Store,
    attribute,
    attribute_list,
    is_array,
    named_axis,
    node_element,
    read_column,
    record_columns,
    shape_of,
)
from zicheck.storage.matrices import Matrix, in_memory

COUNTS_PATHS = ("layers/counts", "X", "raw/X")
_RNA_MODALITIES = ("rna", "gex", "gene_expression", "gene expression", "scrna")
# By encoding: the children's prefix, and the attribute or the array that lists their names.
_NUMBERED = {
    ("dataframe", "0.3.0"): ("column", "df:columns", "columns"),
    ("dict", "0.2.0"): ("item", "dict:keys", "keys"),
}


def is_anndata(root: Any) -> bool:
    def is_table(node: Any) -> bool:
        if is_array(node):
            return bool(node.dtype.names)
        return "_index" in node.attrs or "df:shape" in node.attrs

    return all(name in root and is_table(root[name]) for name in ("obs", "var"))


def read_anndata(store: Store, root: Any, format: str) -> InputFile:
    lookup = partial(_unlisted, store)
    if "mod" not in root:
        elements = list(_elements(store, root, ""))
        return InputFile(store.place, format, elements, {"": COUNTS_PATHS}, lookup=lookup)
    modalities = dict(_members(store, root["mod"]))
    elements = [e for name, g in modalities.items() for e in _elements(store, g, f"mod/{name}/")]
    cells, columns = _table(store, "obs", root["obs"], "cells")
    elements += [*columns, *_per_row(store, _folder(store, root, "", "obsm"), cells)]
    assays = modality_assays(list(modalities))
    return InputFile(store.place, format.replace("h5ad", "h5mu"), elements, assays, lookup=lookup)


def modality_assays(modalities: list[str]) -> dict[str, Any]:
    """Where a MuData's counts may be: in the modality named for RNA, else in any."""
    names = [name for name in modalities if name.lower() in _RNA_MODALITIES] or modalities
    return {name: [f"mod/{name}/{path}" for path in COUNTS_PATHS] for name in names}


def _members(store: Store, group: Any) -> list[tuple[str, Any]]:
    """From anndata 0.14 on, children may be numbered, with their names in a list."""
    encoding = attribute(group, "encoding-type"), attribute(group, "encoding-version")
    if encoding not in _NUMBERED:
        return list(store.children(group).items())
    prefix, as_attribute, as_array = _NUMBERED[encoding]
    names = attribute_list(group, as_attribute)
    if as_array in group:
        names = read_column(store, store.key(group[as_array])).tolist()
    return [(name, group[f"{prefix}_{at}"]) for at, name in enumerate(names)]


def _folder(store: Store, group: Any, prefix: str, name: str) -> dict[str, Any]:
    """The members of `layers`, `obsm` and the like, by path."""
    found = [] if name not in group or is_array(group[name]) else _members(store, group[name])
    return {f"{prefix}{name}/{key}": node for key, node in found}


def _per_row(store: Store, nodes: dict[str, Any], axis: Axis) -> Iterator[Element]:
    for path, node in nodes.items():
        if not is_array(node) and attribute(node, "encoding-type") == "dataframe":
            yield _frame(store, path, node, axis)
        else:
            yield from _on_axes(store, path, node, axis, None)


def _elements(store: Store, group: Any, prefix: str) -> Iterator[Element]:
    nodes = store.children(group)
    members = partial(_folder, store, group, prefix)
    cells, cell_columns = _table(store, prefix + "obs", nodes["obs"], "cells")
    genes, gene_columns = _table(store, prefix + "var", nodes["var"], "genes")
    main = {prefix + "X": nodes["X"]} if "X" in nodes else {}
    for path, node in (main | members("layers")).items():
        yield from _on_axes(store, path, node, cells, genes)
    raw = members("raw") | {prefix + name: nodes[name] for name in nodes if name[:4] == "raw."}
    for stem in (prefix + "raw/", prefix + "raw."):
        if stem + "X" in raw and stem + "var" in raw:
            raw_genes, raw_columns = _table(store, stem + "var", raw[stem + "var"], "genes")
            gene_columns += raw_columns
            for found in _on_axes(store, stem + "X", raw[stem + "X"], cells, raw_genes):
                yield replace(found, path=prefix + "raw/X")
    yield from cell_columns + gene_columns
    yield from _per_row(store, members("obsm"), cells)
    yield from _per_row(store, members("varm"), genes)
    known = {"obs", "var", "X", "raw", "raw.X", "raw.var", "obsm", "varm"}
    extra = {prefix + name: node for name, node in nodes.items() if name not in known}
    for path, node in (extra | members("uns")).items():
        with suppress(OSError, KeyError, TypeError, ValueError):  # it matters only if asked for
            yield from _on_axes(store, path, node, None, None)


def _on_axes(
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
    with store.open() as node:
        for name in path.split("/"):
            if is_array(node) or (node := dict(_members(store, node)).get(name)) is None:
                return None
        return next(_on_axes(store, path, node, None, None), None)


def _table(store: Store, path: str, node: Any, kind: Kind) -> tuple[Axis, list[Element]]:
    if is_array(node):  # before anndata 0.7
        axis = named_axis(store, node, kind, node.dtype.names[0])
        return axis, record_columns(store, path, node.dtype, axis)[1:]
    index, columns = _index_and_columns(store, node)
    size = int(node.attrs["df:shape"][0]) if index is None else 0
    axis = Axis(size, kind) if index is None else named_axis(store, index, kind)
    return axis, [
        node_element(store, f"{path}/{name}", column, (axis,), name)
        for name, column in columns
        if len(shape_of(column) or ()) == 1
    ]


def _index_and_columns(store: Store, table: Any) -> tuple[Any, list[tuple[str, Any]]]:
    if "df:shape" not in table.attrs:
        names = attribute_list(table, "column-order")
        return table[attribute(table, "_index")], [(n, table[n]) for n in names if n in table]
    columns, at = _members(store, table), table.attrs.get("df:index")
    return None if at is None else columns.pop(int(at))[1], columns


def _frame(store: Store, path: str, node: Any, rows: Axis) -> Element:
    """A data frame in obsm or varm, as one matrix."""
    keys = {name: store.key(column) for name, column in _index_and_columns(store, node)[1]}

    def read() -> Matrix:
        place = store.locate(path)
        store.budget.require(place, "this table", 16 * rows.size * len(keys))
        frame = pd.DataFrame({name: read_column(store, key) for name, key in keys.items()})
        try:
            return in_memory(place, frame.to_numpy(float).reshape(rows.size, -1))
        except (ValueError, TypeError) as error:
            raise InputError(place, "has columns of text", "Give a matrix of numbers.") from error

    return Element(store.place, path, (rows, Axis.named(list(keys))), "float64", read)
