"""Tells which axis of the counts is the genes, where the format does not say."""

import re
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from zicheck.errors import InputError, listing
from zicheck.readers.source import Axis, Element, Source, describe_shape, folded
from zicheck.storage.resources import Budget

_ASK = "Give --genes-in rows or --genes-in columns."
_GENE_TITLE = re.compile(
    r"(ensembl|entrez|hgnc|mgi).*|(gene|feature|symbol)s?[ _.-]?(id|name|symbol)?s?"
)
_CELL_TITLE = re.compile(r"(cell|barcode|sample|spot|obs)s?[ _.-]?(id|name|barcode)?s?")
_GENE_NAME = re.compile(
    r"ens[a-z]*[gt]\d{6,}.*|(gene|feature)[ _.-]?\w{1,8}|ercc[-.]\d+|mt[-.](co|nd|atp|cyb)\w*"
    r"|rp[ls]\d+a?|actb|gapdh|malat1|b2m|tmsb4x|cd3[deg]|cd74|cd79a|lyz|nkg7|ms4a1|xist"
)
_CELL_NAME = re.compile(
    r".*[acgt]{10,}.*|(cell|sample|spot|barcode)[ _.-]?\w{1,8}|[gs][sr][mr]\d{5,}"
)


def likely_kind(axis: Axis) -> int:
    """Positive for genes, negative for cells, zero where the names do not tell."""
    if axis.kind:
        return 4 if axis.kind == "genes" else -4
    title = axis.title.lower()
    score = 2 * (bool(_GENE_TITLE.fullmatch(title)) - bool(_CELL_TITLE.fullmatch(title)))
    names = [] if axis.names is None else [name.lower() for name in axis.names[:50_000]]
    cells = sum(bool(_CELL_NAME.fullmatch(name)) for name in names[:100])
    if 2 * cells > len(names[:100]):
        return score - 1
    genes = sum(bool(_GENE_NAME.fullmatch(name)) for name in names)
    return score + (genes >= max(1, min(3, len(names) // 10)))


def genes_in_rows(
    counts: Element,
    genes_in: str | None,
    gene_axes: Collection[Axis],
    gene_names: Collection[str],
    about_cells: bool,
) -> bool | None:
    """None where nothing tells. `gene_axes` are those of per-gene parameters.

    `about_cells`: a column has a heading that is usual for cells, though genes can have it too.
    """
    rows, columns = counts.axes
    if rows.kind or columns.kind:
        return rows.kind == "genes" or columns.kind == "cells"
    if genes_in:
        return genes_in == "rows"
    clues = [[_has(rows, gene_names), _has(columns, gene_names)]]
    for axis in gene_axes:
        if axis.names is not None:
            clues.append([_has(rows, axis.names), _has(columns, axis.names)])
    if lean := likely_kind(rows) - likely_kind(columns):
        clues.append([lean > 0, lean < 0])
    clues.append([False, about_cells])
    clues += [[axis.size == rows.size, axis.size == columns.size] for axis in gene_axes]
    return next((in_rows for in_rows, in_columns in clues if in_rows != in_columns), None)


def settle_transposed(counts: Element, genes_in: str | None) -> list[str]:
    """For a file that tells its orientation, but may have been saved turned. Returns notes."""
    rows, columns = counts.axes
    if {rows.kind, columns.kind} != {"cells", "genes"}:
        return []
    genes, cells, told = (
        (rows, columns, "rows") if rows.kind == "genes" else (columns, rows, "columns")
    )
    if genes_in == told or genes.names is None:
        return []
    if likely_kind(replace(genes, kind=None)) >= 0 or likely_kind(replace(cells, kind=None)) < 0:
        note = f"The counts' file says that genes are in {told}, so --genes-in is not for it."
        return [note] if genes_in else []
    if not genes_in:
        problem = f"its genes are named like cells ({listing(genes.names[:2])}): is it transposed?"
        raise InputError(counts.place, problem, _ASK)
    genes.kind, cells.kind = "cells", "genes"  # all elements on these axes turn with them
    return [f"Genes were taken to be in {genes_in}, as the names and --genes-in say."]


def refuse_long_table(
    source: Source, counts: Element, annotations: Collection[str], budget: Budget
) -> None:
    """One column of counts is one gene, unless another column names many."""
    if source.format != "table" or counts.shape[1:] not in ((), (1,)):
        return
    for each in source.elements:
        if each.numeric or folded(each.name) in map(folded, annotations):
            continue
        if (
            _GENE_TITLE.fullmatch(each.name.lower())
            and 1 < each.load(budget).nunique() < each.shape[0]
        ):
            problem = f"is a long table, with a row for each cell and {each.name}"
            advice = (
                "Pivot it to genes × cells, with 0 where there is no row "
                "(UMI-tools: --wide-format-cell-counts)."
            )
            raise InputError(source.place, problem, advice)


def _has(axis: Axis, names: Collection[str] | np.ndarray) -> bool:
    return axis.names is not None and not set(axis.names).isdisjoint(names)


def ask_orientation(element: Element) -> InputError:
    problem = f"nothing tells whether the genes of this {describe_shape(element.shape)} table are"
    return InputError(element.place, f"{problem} its rows or its columns", _ASK)


def orientation_note(counts: Element, genes_in_rows: bool, given: bool) -> str:
    rows, columns = ("genes", "cells") if genes_in_rows else ("cells", "genes")
    height, width = counts.shape
    note = f"Read with {rows} in rows ({height:,}) and {columns} in columns ({width:,})"
    other = "columns" if genes_in_rows else "rows"
    return f"{note}." if given or width == 1 else f"{note}; if not, give --genes-in {other}."
