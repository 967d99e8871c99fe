"""Tells which axis of the counts is the genes, where the format does not say."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from zicheck.decoders.stored import ROLES
from zicheck.errors import InputError, listing
from zicheck.readers.headings import gene_likeness, is_about_cells
from zicheck.readers.source import Axis, Element, InputFile, describe_shape, name_key
from zicheck.readers.tables import TableHints
from zicheck.storage.resources import Budget

_ASK = "Give --genes-in rows or --genes-in columns."
_LEAST_COLUMNS = 8  # fewer columns are taken as genes: nobody checks so few cells


def genes_in_rows(
    counts: Element,
    source: InputFile | None,
    hints: TableHints,
    parameters: list[Element],
    model_genes: np.ndarray | None,
    budget: Budget,
) -> bool:
    """The first clue decides. With none, a text file is refused and an array is cells × genes."""
    rows, columns = counts.axes
    if rows.kind or columns.kind:
        return rows.kind == "genes" or columns.kind == "cells"
    if hints.genes_in:
        return hints.genes_in == "rows"
    gene_axes = [axis for each in parameters for axis in each.axes if axis.kind == "genes"]
    if min(counts.shape) > 1:  # beside one gene's counts, a column may have a value per cell
        gene_axes += [each.axes[0] for each in parameters if len(each.axes) == 1]
    gene_axes += [] if model_genes is None else [Axis.named(model_genes)]
    beside = source.elements if source and source.format == "table" else []
    taken = {*ROLES, *(name_key(each.name) for each in parameters)}
    headings = [
        {name_key(e.name) for e in beside if e.axes == (a,)} - taken for a in (columns, rows)
    ]
    named = set(map(name_key, hints.annotations))

    # Each clue is a pair: whether it speaks for genes in rows, and for genes in columns.
    clues = [[not named.isdisjoint(each) for each in headings]]
    for names in (hints.genes, *(axis.names for axis in gene_axes)):
        if names is not None and len(names):
            clues.append([_has_any(rows, names), _has_any(columns, names)])
    lean = gene_likeness(rows) - gene_likeness(columns)
    clues.append([lean > 0, lean < 0])
    clues.append([any(map(is_about_cells, each)) for each in headings])
    clues += [[axis.size == rows.size, axis.size == columns.size] for axis in gene_axes]
    for in_rows, in_columns in clues:
        if in_rows != in_columns:
            return in_rows
    if counts.layout in ("table", "coordinates") and not _is_data_frame(counts, budget):
        raise ask_orientation(counts)
    return False


def _has_any(axis: Axis, names: Collection[str] | np.ndarray) -> bool:
    return axis.names is not None and not set(axis.names).isdisjoint(names)


def _is_data_frame(counts: Element, budget: Budget) -> bool:
    """A header but no row names, over columns that behave like genes.

    Genes differ in their totals far more than cells do.
    """
    rows, columns = counts.axes
    if columns.size == 1:
        return True
    if rows.has_names or columns.names is None:
        return False
    if columns.size < _LEAST_COLUMNS:
        return True
    values = counts.load(budget).read(0, rows.size)
    of_columns, of_rows = (np.log1p(abs(values.sum(axis=axis))).std() for axis in (0, 1))
    return bool(of_columns > of_rows * (1.5 if columns.size > rows.size else 1 / 1.5))


def turn_if_transposed(counts: Element, genes_in: str | None) -> list[str]:
    """For a file that states its orientation, but may have been saved transposed. Gives notes."""
    rows, columns = counts.axes
    if {rows.kind, columns.kind} != {"cells", "genes"}:
        return []
    genes, cells, stated = (
        (rows, columns, "rows") if rows.kind == "genes" else (columns, rows, "columns")
    )
    if genes_in == stated or genes.names is None:
        return []
    if (
        gene_likeness(replace(genes, kind=None)) >= 0
        or gene_likeness(replace(cells, kind=None)) < 0
    ):
        note = f"The counts' file says that genes are in {stated}, so --genes-in is not for it."
        return [note] if genes_in else []
    if not genes_in:
        problem = f"its genes are named like cells ({listing(genes.names[:2])}): is it transposed?"
        raise InputError(counts.place, problem, _ASK)
    genes.kind, cells.kind = "cells", "genes"  # all elements on these axes turn with them
    return [f"Genes were taken to be in {genes_in}, as the names and --genes-in say."]


def ask_orientation(element: Element) -> InputError:
    problem = f"nothing tells whether the genes of this {describe_shape(element.shape)} table are"
    return InputError(element.place, f"{problem} its rows or its columns", _ASK)


def orientation_note(counts: Element, genes_in_rows: bool, given: bool) -> str:
    rows, columns = ("genes", "cells") if genes_in_rows else ("cells", "genes")
    height, width = counts.shape
    note = f"Read with {rows} in rows ({height:,}) and {columns} in columns ({width:,})"
    other = "columns" if genes_in_rows else "rows"
    return f"{note}." if given or width == 1 else f"{note}; if not, give --genes-in {other}."
