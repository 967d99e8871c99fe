"""The genes that --genes chooses: by name, from a file of names, or by a true/false annotation."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from zicheck.errors import InputError, listing
from zicheck.inputs.alignment import Alignment, Oriented
from zicheck.inputs.annotations import as_mask
from zicheck.inputs.references import Files, find, is_file
from zicheck.readers.name_lists import has_header, read_rows
from zicheck.readers.source import Element
from zicheck.readers.text import read_lines


def choose_genes(given: Sequence[Any], files: Files, alignment: Alignment) -> np.ndarray | None:
    if not len(given):
        return None
    names = alignment.genes.names
    if all(isinstance(each, bool | np.bool_) for each in given) and len(given) == len(names):
        chosen = np.array(given, bool)
    else:
        chosen, known, wanted = np.zeros(len(names), bool), set(names), []
        for item in map(str, given):
            if item in known:
                wanted.append(item)
            elif (mask := _gene_mask(item, files, alignment)) is not None:
                chosen |= mask
            elif is_file(item):
                wanted += _names_in_file(item, alignment)
            else:
                wanted += filter(None, (part.strip(' "') for part in item.split(",")))
        chosen |= _named(wanted, files, alignment)
    if not chosen.any():
        raise InputError(files.main.place, "--genes leaves no gene", "Choose at least one.")
    return np.flatnonzero(chosen)


def _gene_mask(item: str, files: Files, alignment: Alignment) -> np.ndarray | None:
    def on_genes(element: Element) -> bool:
        return element.axes == (alignment.genes.axis,)

    file, _, path = item.rpartition(":")
    for source in [files.open(file)] if is_file(file) else files.sources:
        element = find(source, path if is_file(file) else item, on_genes)
        if element and len(element.axes) == 1 and alignment.genes.agreement(element.axes[0]):
            column = alignment.column(Oriented(element, genes=element.axes[0]))
            return as_mask(element.place, column)
    return None


def _names_in_file(file: str, alignment: Alignment) -> list[str]:
    """One name a line, comma lists, or the columns of a table that hold any gene's name."""
    genes, path = alignment.genes, Path(file).expanduser()
    known = {
        name.casefold() for names in (genes.names, *genes.kept_other_names()) for name in names
    }
    lines = [line.strip() for line in read_lines(file, path)]
    whole = [line for line in lines if line.casefold() in known]  # a name may hold a comma
    if whole and len(whole) >= len(lines) - 1:
        rows = [
            [line.strip('"')] if line in whole else line.strip('"').split(",") for line in lines
        ]
    else:
        rows = read_rows(file, path)
    rows = [row for row in rows if any(row) and not row[0].startswith("#")]
    if len(rows) > 1 and has_header(rows) and known.isdisjoint(map(str.casefold, rows[0])):
        rows = rows[1:]
    if len(rows) > 1 and len(set(map(len, rows))) == 1:
        columns = list(zip(*rows, strict=True))
        with_genes = [
            list(each) for each in columns if not known.isdisjoint(map(str.casefold, each))
        ]
        rows = with_genes or rows
    return [name.strip() for row in rows for name in row if name.strip()]


def _named(wanted: list[str], files: Files, alignment: Alignment) -> np.ndarray:
    """By name; failing that by gene id, or in another letter case where only one gene has it."""
    names = pd.Index(alignment.genes.names, dtype=object)
    chosen = names.isin(wanted)
    missing = pd.Index(wanted, dtype=object).difference(names, sort=False)
    for other in alignment.genes.kept_other_names() if len(missing) else ():
        chosen |= other.isin(missing)
        missing = missing.difference(other, sort=False)
    if len(missing):
        folded = names.str.strip().str.casefold()
        single = folded[~folded.duplicated(keep=False)]
        chosen |= folded.isin(single.intersection(missing.str.casefold()))
        missing = missing[~missing.str.casefold().isin(single)]
    if len(missing):
        problem = f"has no gene, or true/false gene annotation, called {listing(missing, 8)}"
        advice = f"Check --genes. The genes that can be checked: {listing(names, 8)}."
        raise InputError(files.main.place, problem, advice)
    return chosen
