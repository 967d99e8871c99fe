"""What is known about cells and genes beside the counts: groups, masks, offsets and subsets."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from zicheck.blocks import HeldOut, Values
from zicheck.decoders.stored import Labels, PerEntry, converted
from zicheck.errors import InputError, listing
from zicheck.inputs.alignment import Frame, Placed
from zicheck.inputs.discovery import only_element
from zicheck.inputs.references import Files, find, is_file
from zicheck.readers.source import Element, as_text, folded
from zicheck.storage.matrices import Matrix, dense
from zicheck.storage.resources import reading

_TRUTH = dict.fromkeys(("true", "t", "yes", "1", "1.0"), True) | dict.fromkeys(
    ("false", "f", "no", "0", "0.0"), False
)
_MASK_ADVICE = "Give true or false, or 1 or 0, for each."


class Annotations:
    """`Dataset.annotation`: a column by name, from the counts' file or another that was named."""

    def __init__(self, files: Files, frame: Frame) -> None:
        self._files = files
        self._frame = frame

    def describes_cells(self, element: Element) -> bool:
        axis, cells = element.axes[0] if element.axes else None, self._frame.cells
        if axis is None or len(element.axes) > 1 or axis is self._frame.genes.axis:
            return False
        return cells.fit(axis) > 0

    def columns(self) -> list[Element]:
        """Those on the counts' own axis first."""
        found = [e for s in self._files.sources for e in s.elements if self.describes_cells(e)]
        return sorted(found, key=lambda each: each.axes[0] is not self._frame.cells.axis)

    def names(self) -> list[str]:
        """Without a table's columns of counts, and without zicheck's own results."""
        genes = self._frame.genes.axis.names
        counted = set(() if genes is None else genes)
        names = (e.name for e in self.columns() if e.layout != "table" or e.name not in counted)
        return [name for name in dict.fromkeys(names) if not name.startswith("zicheck_")]

    def matrices(self) -> list[Element]:
        """Those with a row for each cell, such as embeddings."""
        cells, genes = self._frame.cells, self._frame.genes
        found = (each for source in self._files.sources for each in source.matrices)
        return [
            each
            for each in found
            if len(each.axes) == 2 and each.axes[1] is not genes.axis and cells.fit(each.axes[0])
        ]

    def __call__(self, name: str) -> Any:
        if name.startswith("obsm/") or re.fullmatch(r"mod/[^/]+/(X|(layers|obsm)/.+)", name):
            return self._matrix(name)
        columns = self.columns()
        named = [each for each in columns if name in (each.name, each.path)] or [
            each for each in columns if folded(each.name) == folded(name)
        ]
        if named:
            element = named[0]
        elif is_file(name) or is_file(name.rpartition(":")[0]):
            element = self._files.resolve("by", name, partial(only_element, "by"))
        else:
            there = listing(dict.fromkeys(each.name for each in columns), 30) or "none"
            problem = f"has no cell annotation {name!r}"
            raise InputError(self._files.main.place, problem, f"Its annotations: {there}.")
        placed = self._frame.place(element, "cells", "")
        if placed.genes or not placed.cells:
            raise InputError(element.place, "is no cell annotation", "Give one value per cell.")
        column = self._frame.column(placed, partial=True).rename(name)
        mixed = pd.api.types.infer_dtype(column) in ("mixed", "mixed-integer")
        return column.map(str, na_action="ignore") if mixed else column  # 1 and "1" are one group

    def _matrix(self, name: str) -> pd.DataFrame:
        element = self._files.resolve("model", name, partial(only_element, "model"))
        if len(element.axes) != 2:
            raise InputError(element.place, "is not a matrix", self._files.contents(element))
        budget = self._frame.budget
        budget.require(element.place, "this matrix", 8 * element.shape[0] * element.shape[1])
        values = dense(element.load(budget).read(0, element.shape[0]))
        rows = self._frame.cells.positions(element.place, element.axes[0])
        return pd.DataFrame(values if rows is None else values[rows], columns=element.axes[1].names)


def as_mask(place: str, column: pd.Series) -> np.ndarray:
    codes, levels = pd.factorize(column, use_na_sentinel=False)
    truth = [_TRUTH.get(text.strip().lower()) for text in as_text(levels)]
    if None in truth:
        problem = f"holds {as_text(levels)[truth.index(None)]!r}, which is neither true nor false"
        raise InputError(place, problem, _MASK_ADVICE)
    return np.array(truth, bool)[codes]


@dataclass(frozen=True)
class EntryMask:
    place: str
    matrix: Matrix
    labels: Labels

    def read(self, start: int, stop: int) -> np.ndarray:
        values = dense(self.matrix.read(start, stop))
        mask = np.ascontiguousarray(values != 0)
        if values.dtype != bool and (bad := values != mask).any():
            cell, gene = divmod(int(bad.argmax()), values.shape[1])
            problem = f"holds {values[cell, gene]:.6g}{self.labels.at(start + cell, gene)}"
            raise InputError(self.place, f"{problem}, neither true nor false", _MASK_ADVICE)
        return mask


def _per_cell_or_entry(option: str, value: Any, files: Files, frame: Frame) -> Placed:
    def on_cells(element: Element) -> bool:
        return frame.cells.axis in element.axes

    element = files.resolve(option, value, partial(only_element, option), on_cells)
    placed = frame.place(element, "cells", files.contents(element))
    if placed.draws or not placed.cells:
        raise InputError(element.place, "has the wrong shape", "Give a value per cell or entry.")
    if not element.numeric and (placed.genes or option == "offset"):
        raise InputError(element.place, "holds text, not numbers", files.contents(element))
    return placed


def read_held_out(value: Any, files: Files, frame: Frame, labels: Labels) -> HeldOut:
    placed = _per_cell_or_entry("held_out", value, files, frame)
    if placed.genes and frame.genes.axis.size > 1:
        return HeldOut(entries=EntryMask(placed.element.place, frame.matrix(placed), labels))
    column = frame.column(Placed(placed.element, placed.cells))
    return HeldOut(cells=as_mask(placed.element.place, column))


def read_offset(value: Any, files: Files, frame: Frame, labels: Labels) -> np.ndarray | Values:
    placed = _per_cell_or_entry("offset", value, files, frame)
    place = placed.element.place
    if placed.genes:
        return PerEntry("offset", place, frame.matrix(placed), labels)
    exposures = frame.column(placed).to_numpy(np.float64, na_value=np.nan)
    return converted("offset", exposures[:, None], place, labels, 0)[:, 0]


def choose_genes(given: Sequence[Any], files: Files, frame: Frame) -> np.ndarray | None:
    if not len(given):
        return None
    names = frame.genes.names
    if all(isinstance(each, bool | np.bool_) for each in given) and len(given) == len(names):
        chosen = np.array(given, bool)
    else:
        chosen, known, wanted = np.zeros(len(names), bool), set(names), []
        for item in map(str, given):
            if item in known:
                wanted.append(item)
            elif (mask := _gene_mask(item, files, frame)) is not None:
                chosen |= mask
            else:
                wanted += _listed_names(item, known)
        chosen |= _named(wanted, files, frame)
    if not chosen.any():
        raise InputError(files.main.place, "--genes leaves no gene", "Choose at least one.")
    return np.flatnonzero(chosen)


def _gene_mask(item: str, files: Files, frame: Frame) -> np.ndarray | None:
    def on_genes(element: Element) -> bool:
        return element.axes == (frame.genes.axis,)

    file, _, path = item.rpartition(":")
    for source in [files.open(file)] if is_file(file) else files.sources:
        element = find(source, path if is_file(file) else item, on_genes)
        if element and len(element.axes) == 1 and frame.genes.fit(element.axes[0]):
            column = frame.column(Placed(element, genes=element.axes[0]))
            return as_mask(element.place, column)
    return None


def _listed_names(item: str, known: set[str]) -> list[str]:
    """A comma list, or a file of names: one a line, perhaps under a heading."""
    lines = [item]
    if is_file(item):
        with reading(item):
            lines = Path(item).expanduser().read_text("utf-8-sig").splitlines()
        if lines and lines[0].startswith(('"",', ",")):  # R and pandas put row numbers first
            lines = [re.sub(r'^"?\d+"?,', "", line) for line in lines[1:]]
    names = []
    for line in (line.strip().strip('"') for line in lines):
        names += [line] if line in known else [part.strip(' "') for part in line.split(",")]
    names = [name for name in names if name]
    headed = (
        is_file(item) and names and names[0].lower() in ("gene", "genes", "x", "name", "symbol")
    )
    return names[1:] if headed and names[0] not in known else names


def _named(wanted: list[str], files: Files, frame: Frame) -> np.ndarray:
    """By name; failing that by gene id, or in another letter case where only one gene has it."""
    names = pd.Index(frame.genes.names, dtype=object)
    chosen = names.isin(wanted)
    missing = pd.Index(wanted, dtype=object).difference(names, sort=False)
    for other in frame.genes.other_names() if len(missing) else ():
        other = other if frame.genes.kept is None else other[frame.genes.kept]
        chosen |= other.isin(missing)
        missing = missing.difference(other, sort=False)
    if len(missing):
        folded = names.str.casefold()
        single = folded[~folded.duplicated(keep=False)]
        chosen |= folded.isin(single.intersection(missing.str.casefold()))
        missing = missing[~missing.str.casefold().isin(single)]
    if len(missing):
        problem = f"has no gene, or true/false gene annotation, called {listing(missing, 8)}"
        advice = f"Check --genes. The genes that can be checked: {listing(names, 8)}."
        raise InputError(files.main.place, problem, advice)
    return chosen
