"""Lists of gene or cell names in text files, and which of them belong to a Matrix Market file."""

import re
from pathlib import Path

import pandas as pd

from zicheck.readers.headings import is_heading_of_names
from zicheck.readers.text import find_separator, read_lines, split_fields

# The words of a list's file name that say what it lists, and those that say nothing.
_ROLES = {
    "genes": re.compile(r"(feature|gene|var)s?(name|id|list|info)?s?"),
    "cells": re.compile(r"(barcode|cell|spot|obs)s?(name|id|list|info)?s?"),
    "rows": re.compile(r"row(name)?s?"),
    "columns": re.compile(r"col(umn|name)?s?"),
}
_FILLER = re.compile(r"all|(name|symbol|id|annotation)s?|list|info|meta|data|metadata")
_LIST_SUFFIX = re.compile(r"\.(tsv|txt|csv|(?=mtx_(rows|cols)))", re.IGNORECASE)
_DEFAULT_HEADING = re.compile(r"x|0|V1|[a-z]+(_[a-z]+)+")


def read_rows(place: str, path: Path) -> list[list[str]]:
    """The fields of each line, without the spaces around them."""
    lines = read_lines(place, path)
    separator = find_separator(lines[:60])
    rows = split_fields(lines, separator)
    if separator == " " and len({row[0] for row in rows}) < len(rows) / 2:
        rows = split_fields(lines, "\t")  # the spaces are inside the names
    return [[text.strip() for text in row] for row in rows]


def has_header(rows: list[list[str]]) -> bool:
    """Whether the first row looks like a header by R, pandas or a person."""
    first = rows[0] if rows else []
    return bool(first) and (
        (len(first) == len(rows[-1]) - 1 and len(rows) > 1)
        or any(map(is_heading_of_names, filter(None, first)))
        or bool(not first[0] or _DEFAULT_HEADING.fullmatch(first[0]))
    )


def read_list(path: Path, sizes: tuple[int, int]) -> pd.DataFrame:
    """A list without its header and row numbers. The names should number one of `sizes`."""
    rows = read_rows(str(path), path)
    headed = len(rows) - 1 in sizes and has_header(rows)
    table = pd.DataFrame(rows[headed:] or [[""]], dtype=object).fillna("")
    width = table.shape[1]
    if headed:
        table.columns = pd.Index(([""] * width + rows[0][:width])[-width:])
    first = table.iloc[:, 0]
    if width > 1 and first.str.isdigit().all() and (first[0] in "01" or table.columns[0] == ""):
        table = table.iloc[:, 1:]
    return table


def lists_beside(matrix: Path) -> dict[str, list[Path]]:
    """The files that list its genes, cells, rows or columns, the closest in name first.

    Any other word in a list's name must be in the matrix's too, so that GSM1_barcodes_s1.tsv goes
    with GSM1_matrix_s1.mtx, and not with GSM1_matrix_s2.mtx.
    """
    found: dict[str, list[tuple[int, int, Path]]] = {}
    for file in matrix.parent.iterdir():
        if file.name.startswith(".") or not _LIST_SUFFIX.search(file.name) or not file.is_file():
            continue
        words, remaining, own = _words(file), _words(matrix), []
        for word in words:
            if word in remaining:
                remaining = remaining[remaining.index(word) + 1 :]
            else:
                own.append(word)
        roles = set(map(_role, own or words)) - {None} or set(map(_role, words)) - {None}
        if len(roles) == 1 and all(_role(word) or _FILLER.fullmatch(word) for word in own):
            found.setdefault(str(roles.pop()), []).append((len(own) - len(words), len(own), file))
    return {
        role: [file for shared, _, file in sorted(files) if shared == min(files)[0]]
        for role, files in found.items()
    }


def _words(file: Path) -> list[str]:
    words = re.findall(r"[^\W_]+", file.name.lower())
    return [word for word in words if word not in ("tsv", "txt", "csv", "gz", "mtx")]


def _role(word: str) -> str | None:
    return next((role for role, pattern in _ROLES.items() if pattern.fullmatch(word)), None)
