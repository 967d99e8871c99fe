"""Matrix Market files with their lists of names, as Cell Ranger and others write them."""

import re
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.sparse import coo_array

from zicheck.errors import InputError
from zicheck.readers.cellranger import add_features
from zicheck.readers.delimited import MISSING
from zicheck.readers.headings import gene_likeness
from zicheck.readers.name_lists import lists_beside, read_list
from zicheck.readers.source import Axis, Element, InputFile
from zicheck.readers.text import open_text
from zicheck.storage.matrices import Block, Matrix, in_memory
from zicheck.storage.resources import Budget, damaged, reading

_BYTES_PER_ENTRY = 28  # as coordinates, and compressed
_READABLE = [[kind, "general"] for kind in ("integer", "unsigned-integer", "real", "double")]
_SYMBOL_HEADING = re.compile(r"(?i).*(name|symbol)s?")


def read_matrix_market(place: str, path: Path, files: list[Path], budget: Budget) -> InputFile:
    """`files` lie in or below `path`: one, or one for each genome or sample."""
    source = InputFile(place, "mtx", [])
    for file in files:
        name = file.name if file == path else str(file.relative_to(path))
        _add_matrix(source, name, file, budget)
    return source


def _add_matrix(source: InputFile, name: str, file: Path, budget: Budget) -> None:
    place = f"{source.place}:{name}"
    skipped, shape, entries = _header(place, file)
    genes, cells, turned = _names(place, file, shape)

    def read() -> Matrix:
        advice = ", or convert it to .h5ad, which is streamed"
        size = _BYTES_PER_ENTRY * (shape[0] * shape[1] if entries is None else entries)
        budget.require(place, "its entries", size, advice)
        with reading(place):
            values = _parse(file, skipped, shape, entries)
            values = values.T if turned else values
            return in_memory(place, values if isinstance(values, np.ndarray) else values.tocsr())

    rows, columns = map(Axis, shape[::-1] if turned else shape)
    if cells is not None:
        rows = Axis.named(cells.iloc[:, 0], "cells")
    whole = Element(source.place, name, (rows, columns), "float64", read, "coordinates")
    if genes is None:
        source.elements.append(whole)
        source.assays[name] = [name]
    else:
        rows.kind = "cells"
        symbols, about = _features(genes)
        add_features(source, replace(whole, axes=(rows, Axis.named(symbols))), about, budget)
    for heading, texts in () if cells is None else cells.iloc[:, 1:].items():
        if isinstance(heading, str):
            source.elements.append(_annotation(source.place, f"{name}/{heading}", rows, texts))


def _names(
    place: str, file: Path, shape: tuple[int, int]
) -> tuple[pd.DataFrame | None, pd.DataFrame | None, bool]:
    """The lists of genes and of cells, and whether the genes are in rows."""
    files = lists_beside(file)
    lists = {role: read_list(found[0], shape) for role, found in files.items()}
    # Tried first, as it decides for a square matrix: kb-python and Parse put cells in rows.
    turned = not re.match("cells_x_|count_matrix|DGE", file.name)
    if "rows" in lists and "columns" in lists:
        lean = [gene_likeness(Axis.named(lists[role].iloc[:, 0])) for role in ("rows", "columns")]
        turned = lean[0] > lean[1] if lean[0] != lean[1] else "quants_mat" not in file.name
        roles = ("rows", "columns") if turned else ("columns", "rows")
    else:
        roles = ("genes", "cells")
    genes, cells = (lists.get(role) for role in roles)
    if genes is None and cells is None:
        return None, None, False
    for other in files.get(roles[0], [])[1:]:  # kb-python has ids in one file, symbols in another
        if genes is not None and genes.shape[1] == 1 and re.search("name|symbol", other.name):
            symbols = read_list(other, shape).iloc[:, 0]
            genes = genes.assign(symbol=symbols) if len(symbols) == len(genes) else genes
    for genes_in_rows in (turned, not turned):
        sizes = zip((genes, cells), shape if genes_in_rows else shape[::-1], strict=True)
        if all(names is None or len(names) == size for names, size in sizes):
            return genes, cells, genes_in_rows
    beside = (f"{files[role][0].name} has {len(lists[role]):,}" for role in roles if role in lists)
    problem = f"is {shape[0]:,} × {shape[1]:,}, but {' and '.join(beside)} names"
    raise InputError(place, problem, "Put the lists that were written with this matrix beside it.")


def _features(table: pd.DataFrame) -> tuple[pd.Series, dict[str, pd.Series]]:
    """The genes' symbols; and their ids and Cell Ranger's types of feature."""
    ids, *others = (column for _, column in table.items())
    headed = [each for each in others if _SYMBOL_HEADING.fullmatch(str(each.name))]
    # With no header, the second column holds symbols unless it is a type or a genome.
    unheaded = [c for c in others[:1] if isinstance(c.name, int) and 2 * c.nunique() > len(c)]
    symbols = [*headed, *unheaded, ids][0]
    about = {"gene_ids": ids}
    for column in others:
        if column.isin(("Gene Expression", "Antibody Capture", "Peaks")).any():
            about["feature_type"] = column
    return symbols.mask(symbols == "", ids), about


def _annotation(place: str, path: str, cells: Axis, texts: pd.Series) -> Element:
    values, dtype = texts.mask(texts.str.lower().isin(MISSING)), "text"
    with suppress(ValueError):
        values, dtype = pd.to_numeric(values), "float64"
    return Element(place, path, (cells,), dtype, partial(pd.Series, values))


def _header(place: str, file: Path) -> tuple[int, tuple[int, int], int | None]:
    """The lines before the values, the shape, and the entries (None where all are listed)."""
    with file.open("rb") as stream, open_text(place, stream) as lines:
        banner = lines.readline(200).lower().split()
        if banner[:1] != ["%%matrixmarket"]:
            problem = "does not begin with %%MatrixMarket"
            raise InputError(place, problem, "Write it with Matrix::writeMM or scipy.io.mmwrite.")
        if banner[3:] not in _READABLE:
            problem = f"is a {' '.join(banner[3:])} matrix, not a general one of numbers"
            raise InputError(place, problem, "Give the matrix of counts.")
        filled = (
            (number, line.split())
            for number, line in enumerate(lines, 2)
            if line.strip() and not line.startswith("%")
        )
        skipped, sizes = next(filled, (0, []))
        if not sizes:
            raise damaged(place, "it has no line of sizes")
        rows, columns, *entries = (int(float(size)) for size in sizes)
        if (fields := len(next(filled, (0, []))[1])) > 3:
            problem = (
                f"has {fields} fields a line: {fields - 2} matrices in one, such as STARsolo's"
                " spliced, unspliced and ambiguous counts"
            )
            raise InputError(place, problem, "Give one with three: row, column and count.")
        return skipped, (rows, columns), entries[0] if entries else None


def _parse(file: Path, skipped: int, shape: tuple[int, int], entries: int | None) -> Block:
    """scipy's mmread would read an integer written 1e+05 as 1, and crashes on some damage."""
    names = ["value"] if entries is None else ["row", "column", "value"]
    expected = shape[0] * shape[1] if entries is None else entries
    values, positions, found = np.empty(expected), np.empty((2, entries or 0), np.int32), 0
    options = {"sep": r"\s+", "dtype": float, "na_filter": False, "chunksize": 2**18}
    with file.open("rb") as stream, open_text(str(file), stream) as text:
        for part in pd.read_csv(text, skiprows=skipped, names=names, **options):
            start, found = found, found + len(part)
            if found > expected or (len(part) and not isinstance(part.index, pd.RangeIndex)):
                raise ValueError(f"it holds more than the {expected:,} entries that it claims")
            values[start:found] = part["value"]
            for axis, name in enumerate(names[:-1]):
                if not (part[name].between(1, shape[axis]) & (part[name] % 1 == 0)).all():
                    raise ValueError(f"a {name} index lies outside 1 to {shape[axis]:,}")
                positions[axis, start:found] = part[name] - 1
    if found < expected:
        raise ValueError(f"it holds {found:,} of the {expected:,} entries that it claims")
    if entries is None:
        return values.reshape(shape, order="F")
    return coo_array((values, tuple(positions)), shape)
