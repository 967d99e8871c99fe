"""Matrix Market files with their lists of names, as Cell Ranger and others write them."""

import gzip
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.sparse import coo_array

from zicheck.readers.cellranger import add_features
from zicheck.readers.headings import is_heading_of_names
from zicheck.readers.source import Axis, Element, Source
from zicheck.storage.matrices import Block, Matrix, in_memory
from zicheck.storage.resources import Budget, damaged, reading

_BYTES_PER_ENTRY = 28  # as coordinates, and compressed
_READABLE = [[kind, "general"] for kind in ("integer", "unsigned-integer", "real", "double")]


def read_matrix_market(place: str, path: Path, files: list[Path], budget: Budget) -> Source:
    """`files` lie in or below `path`: one, or one for each genome or sample."""
    source = Source(place, "mtx", [])
    for file in files:
        name = file.name if file == path else str(file.relative_to(path))
        _add_matrix(source, name, file, budget)
    return source


def _add_matrix(source: Source, name: str, file: Path, budget: Budget) -> None:
    place = f"{source.place}:{name}"
    skipped, rows, columns, entries = _header(place, file)
    features, barcodes = _beside(file, "features|genes"), _beside(file, "barcodes")
    features, barcodes = (_unheaded(table, (rows, columns)) for table in (features, barcodes))
    sizes = [None if table is None else len(table) for table in (features, barcodes)]
    fitting = [
        turned
        for turned, shape in ((True, (rows, columns)), (False, (columns, rows)))
        if all(size in (None, claimed) for size, claimed in zip(sizes, shape, strict=True))
    ]
    if not fitting:
        lists = zip(sizes, ("features", "barcodes"), strict=True)
        beside = " and ".join(f"{size:,} {what}" for size, what in lists if size is not None)
        raise damaged(place, f"it claims {rows:,} × {columns:,}, beside {beside}")
    turned = fitting[0] and any(sizes)

    def read() -> Matrix:
        advice = ", or convert it to .h5ad, which is streamed"
        size = _BYTES_PER_ENTRY * (rows * columns if entries is None else entries)
        budget.require(place, "its entries", size, advice)
        with reading(place):
            values = _parse(file, skipped, (rows, columns), entries)
            values = values.T if turned else values
            return in_memory(place, values if isinstance(values, np.ndarray) else values.tocsr())

    axes = (Axis(columns), Axis(rows)) if turned else (Axis(rows), Axis(columns))
    whole = Element(source.place, name, axes, "float64", read, "coordinates")
    cells = Axis(axes[0].size, "cells") if barcodes is None else Axis.named(barcodes[0], "cells")
    if features is None:
        source.elements.append(whole if barcodes is None else replace(whole, axes=(cells, axes[1])))
        source.assays[name] = [name]
        return
    genes = Axis.named(features[min(1, features.shape[1] - 1)], "genes")
    about = {"gene_ids": features[0]} | ({"feature_type": features[2]} if 2 in features else {})
    add_features(source, replace(whole, axes=(cells, genes)), about, budget)


def _header(place: str, file: Path) -> tuple[int, int, int, int | None]:
    """The lines before the values, the shape, and the entries (None where all are listed)."""
    with (gzip.open if file.suffix == ".gz" else open)(file, "rt", errors="replace") as lines:
        banner = lines.readline(200).lower().split()
        if banner[:1] != ["%%matrixmarket"] or banner[3:] not in _READABLE:
            raise damaged(place, "its first line must announce a general matrix of numbers")
        for skipped, line in enumerate(lines, 2):
            if line.strip() and not line.startswith("%"):
                rows, columns, *entries = map(int, line.split())
                return skipped, rows, columns, entries[0] if entries else None
    raise damaged(place, "it has no line of sizes")


def _parse(file: Path, skipped: int, shape: tuple[int, int], entries: int | None) -> Block:
    """scipy's mmread would read an integer written 1e+05 as 1, and crashes on some damage."""
    names = ["value"] if entries is None else ["row", "column", "value"]
    expected = shape[0] * shape[1] if entries is None else entries
    values, positions, found = np.empty(expected), np.empty((2, entries or 0), np.int32), 0
    options = {"sep": r"\s+", "dtype": float, "na_filter": False, "chunksize": 2**18}
    with pd.read_csv(file, skiprows=skipped, names=names, **options) as parts:
        for part in parts:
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


def _unheaded(table: pd.DataFrame | None, shape: tuple[int, int]) -> pd.DataFrame | None:
    """Of a list that R or pandas wrote with a header line, the names alone."""
    if table is None or len(table) in shape or len(table) - 1 not in shape:
        return table
    if (heading := table.iloc[0, 0]) not in ("0", "x") and not is_heading_of_names(heading):
        return table
    numbered = table.shape[1] > 1 and table[0][1:].str.isdigit().all()
    return pd.DataFrame(table[int(numbered)][1:].to_numpy())


def _beside(matrix: Path, kind: str) -> pd.DataFrame | None:
    """The list that shares the matrix's prefix, as in GSM1_barcodes.tsv, or else has none."""
    prefix = re.sub(r"(?i)[._-]?(matrix|counts?)?\.mtx(\.gz)?$", "", matrix.name)
    for start in (re.escape(prefix) + "[._-]?", ""):
        pattern = re.compile(rf"{start}({kind})\.(tsv|txt|csv)(\.gz)?", re.IGNORECASE)
        if found := sorted(f for f in matrix.parent.iterdir() if pattern.fullmatch(f.name)):
            separator = "," if ".csv" in found[0].suffixes else "\t"
            with reading(str(found[0])):
                return pd.read_csv(found[0], sep=separator, header=None, dtype=str, na_filter=False)
    return None
