"""Plain HDF5 and .npz, whose format does not say which arrays are counts or names."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

from zicheck.readers.source import Axis, Element, InputFile, Kind
from zicheck.storage.resources import Budget

_NAMES: Mapping[Kind, tuple[str, ...]] = {
    "cells": ("cells", "cell_names", "cell_ids", "cell_id", "barcodes", "obs_names", "cell"),
    "genes": ("genes", "gene_names", "gene_ids", "gene_id", "features", "var_names", "gene"),
}
_COUNTS = ("counts", "x", "raw_counts", "count", "umis", "umi")


def loose_source(place: str, format: str, elements: list[Element], budget: Budget) -> InputFile:
    """Gives the elements the names that lie beside them, where the sizes agree."""
    cells, genes = (_named_axis(elements, kind, budget) for kind in _NAMES)
    # Beside a square matrix, a length does not tell whether a column is about cells or genes.
    sides = {(each.shape[-1],) for each in elements if _is_square(each)}
    elements = [
        each if each.shape in sides else replace(each, axes=_axes(each, cells, genes))
        for each in elements
    ]
    source = InputFile(place, format, elements, loose=True)
    matrices = [each for each in source.matrices if len(each.axes) == 2]
    groups: dict[str, list[str]] = {}
    for name in _COUNTS:
        for each in matrices:
            if each.name.lower() == name:
                groups.setdefault(each.path.rpartition("/")[0], []).append(each.path)
    source.assays = {**groups} or {each.path: [each.path] for each in matrices}
    return source


def with_squares_turned(source: InputFile) -> InputFile:
    """For --genes-in rows: a square matrix fits its names either way, so it needs turning."""
    if source.loose:
        source.elements = [
            replace(each, axes=each.axes[::-1])
            if _is_square(each) and len(each.axes) == 2
            else each
            for each in source.elements
        ]
    return source


def _is_square(element: Element) -> bool:
    return len(element.axes) > 1 and element.shape[-1] == element.shape[-2]


def _named_axis(elements: list[Element], kind: Kind, budget: Budget) -> Axis | None:
    for name in _NAMES[kind]:
        found = [each for each in elements if each.name.lower() == name and len(each.axes) == 1]
        if len(found) == 1 and not found[0].numeric:
            return Axis(found[0].shape[0], kind, partial(found[0].load, budget))
    return None


def _axes(element: Element, cells: Axis | None, genes: Axis | None) -> tuple[Axis, ...]:
    def fits(*axes: Axis | None) -> bool:
        sizes = element.shape[-len(axes) :]
        pairs = list(zip(axes, sizes, strict=True))
        agree = all(axis is None or axis.size == size for axis, size in pairs)
        return agree and any(axes)

    if len(element.axes) == 1:
        found = [axis for axis in (cells, genes) if axis and fits(axis)]
        return (found[0],) if len(found) == 1 else element.axes
    for rows, columns in ((cells, genes), (genes, cells)):
        if len(element.axes) > 1 and fits(rows, columns):
            return (*element.axes[:-2], rows or element.axes[-2], columns or element.axes[-1])
    return element.axes
