"""What is known about cells beside the counts: groups, masks and offsets."""

from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from zicheck.blocks import HeldOut, Values
from zicheck.decoders.stored import Labels, PerEntry, checked_values
from zicheck.errors import InputError, listing
from zicheck.inputs.alignment import Alignment, Oriented
from zicheck.inputs.discovery import only_element
from zicheck.inputs.references import Files, is_called, is_file
from zicheck.options import TRUTH_WORDS, Options
from zicheck.readers.source import Element, as_text, name_key
from zicheck.storage.matrices import Matrix, dense

_MASK_ADVICE = "Give true or false, or 1 or 0, for each."


class Annotations:
    """`Dataset.annotation`: a column by name, from the counts' file or another that was named."""

    def __init__(self, files: Files, alignment: Alignment) -> None:
        self._files = files
        self._alignment = alignment

    def describes_cells(self, element: Element) -> bool:
        axis, cells = element.axes[0] if element.axes else None, self._alignment.cells
        if axis is None or len(element.axes) > 1 or axis is self._alignment.genes.axis:
            return False
        return cells.agreement(axis) > 0

    def columns(self) -> list[Element]:
        """All cell annotations, those stored with the counts first."""
        found = [e for s in self._files.sources for e in s.elements if self.describes_cells(e)]
        return sorted(found, key=lambda each: each.axes[0] is not self._alignment.cells.axis)

    def names(self) -> list[str]:
        """Of the annotations; without a table's columns of counts, or zicheck's own results."""
        genes = self._alignment.genes.axis.names
        counted = set(() if genes is None else genes)
        names = (e.name for e in self.columns() if e.layout != "table" or e.name not in counted)
        return [name for name in dict.fromkeys(names) if not name.startswith("zicheck_")]

    def matrices(self) -> list[Element]:
        """The matrices with a row for each cell, such as embeddings."""
        cells, genes = self._alignment.cells, self._alignment.genes
        found = (each for source in self._files.sources for each in source.matrices)
        return [
            each
            for each in found
            if len(each.axes) == 2
            and each.axes[1] is not genes.axis
            and cells.agreement(each.axes[0])
        ]

    def __call__(self, name: str) -> pd.Series:
        column = self._alignment.column(self._find(name), partial=True).rename(name)
        mixed = pd.api.types.infer_dtype(column) in ("mixed", "mixed-integer")
        return column.map(str, na_action="ignore") if mixed else column  # 1 and "1" are one group

    def notes(self, options: Options) -> list[str]:
        """Refuses unknown covariates, and counts the cells that an annotation's file lacks."""
        found = [each for given in options.covariates for each in self._find_all(given)]
        for given in filter(None, (*options.by, options.within)):
            with suppress(InputError):  # a built-in grouping, or refused where it is used
                found += self._find_all(given)
        notes, cells = [], self._alignment.cells
        for each in found:
            element = each.element
            rows = cells.positions(element.place, each.cells or cells.axis, partial=True)
            if rows is not None and (absent := cells.names[rows < 0]).size:
                notes.append(
                    f"{len(absent):,} of the {cells.size:,} cells ({listing(absent, 2)})"
                    f" are not in {element.origin}, so their {element.name} is missing."
                )
        return list(dict.fromkeys(notes))

    def _find_all(self, given: str) -> list[Oriented]:
        """A comma list, unless the whole text is one name."""
        with suppress(InputError):
            return [self._find(given)]
        return [self._find(part.strip()) for part in given.split(",") if part.strip()]

    def _find(self, name: str) -> Oriented:
        columns = self.columns()
        named = [each for each in columns if is_called(each, name)] or [
            each for each in columns if name_key(each.name) == name_key(name)
        ]
        if named:
            element = named[0]
        elif is_file(name) or is_file(name.rpartition(":")[0]):
            element = self._files.resolve("by", name, partial(only_element, "by"))
        else:
            there = listing(dict.fromkeys(each.name for each in columns), 30) or "none"
            problem = f"has no cell annotation {name!r}"
            raise InputError(self._files.main.place, problem, f"Its annotations: {there}.")
        oriented = self._alignment.orient(element, "cells", "")
        if oriented.genes or not oriented.cells:
            raise InputError(element.place, "is not a cell annotation", "Give one value per cell.")
        return oriented


def as_mask(place: str, column: pd.Series) -> np.ndarray:
    codes, levels = pd.factorize(column, use_na_sentinel=False)
    truth = [TRUTH_WORDS.get(text.strip().lower()) for text in as_text(levels)]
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


def _per_cell_or_entry(option: str, value: Any, files: Files, alignment: Alignment) -> Oriented:
    def on_cells(element: Element) -> bool:
        return alignment.cells.axis in element.axes

    element = files.resolve(option, value, partial(only_element, option), on_cells)
    oriented = alignment.orient(element, "cells", files.contents(element))
    if oriented.draws or not oriented.cells:
        raise InputError(element.place, "has the wrong shape", "Give a value per cell or entry.")
    if not element.numeric and (oriented.genes or option == "offset"):
        raise InputError(element.place, "holds text, not numbers", files.contents(element))
    return oriented


def read_held_out(value: Any, files: Files, alignment: Alignment, labels: Labels) -> HeldOut:
    oriented = _per_cell_or_entry("held_out", value, files, alignment)
    if oriented.genes and alignment.genes.axis.size > 1:
        return HeldOut(
            entries=EntryMask(oriented.element.place, alignment.matrix(oriented), labels)
        )
    column = alignment.column(Oriented(oriented.element, oriented.cells))
    return HeldOut(cells=as_mask(oriented.element.place, column))


def read_offset(
    value: Any, files: Files, alignment: Alignment, labels: Labels
) -> np.ndarray | Values:
    oriented = _per_cell_or_entry("offset", value, files, alignment)
    place = oriented.element.place
    if oriented.genes:
        return PerEntry("offset", place, alignment.matrix(oriented), labels)
    exposures = alignment.column(oriented).to_numpy(np.float64, na_value=np.nan)
    return checked_values("offset", exposures[:, None], place, labels, 0)[:, 0]
