"""Lines elements up with the counts: by name where both have names, else by position."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from zicheck.errors import InputError, listing
from zicheck.inputs.orientation import ask_orientation
from zicheck.matching import match_names
from zicheck.readers.source import Axis, Element, InputFile, Kind, as_text, describe_shape
from zicheck.storage.matrices import Matrix, dense, in_memory
from zicheck.storage.rearranged import selected, transposed
from zicheck.storage.resources import Budget

_CERTAIN, _SAME_SIZE = 2, 1
_OTHER_NAMES = re.compile(
    r"(?i)(ensembl[ _.]?)?(gene|feature)[ _.]?(id|symbol|name)s?|symbols?|accession|ensembl(_?id)?"
)


class Dimension:
    """The cells or the genes of the counts, and those of them that are checked."""

    def __init__(self, kind: Kind, axis: Axis, source: InputFile | None, budget: Budget) -> None:
        self.kind = kind
        self.axis = axis
        self.kept: np.ndarray | None = None  # positions in the counts; None is all
        self.means_axis: Axis | None = None  # an axis without names may be in its order
        self._source = source
        self._budget = budget
        self._matches: dict[Axis, np.ndarray | None] = {axis: None}
        self._comparable: dict[Axis, tuple[pd.Index, pd.Index] | None] = {}

    @property
    def size(self) -> int:
        return self.axis.size if self.kept is None else len(self.kept)

    @property
    def names(self) -> np.ndarray:
        names = self.axis.names
        if names is None:
            names = np.array(list(map(str, range(self.axis.size))), dtype=object)
        return names if self.kept is None else names[self.kept]

    def agreement(self, axis: Axis) -> int:
        """How strongly the axis appears to be this one; 0 if it cannot be."""
        if axis is self.axis or axis.kind == self.kind:
            return _CERTAIN
        if axis.kind:
            return 0
        if axis.has_names and self._comparable_names(axis):
            return _CERTAIN
        sizes = (self.axis.size, self.means_axis.size if self.means_axis else None)
        return _SAME_SIZE if axis.size in sizes else 0

    def keep_shared(self, place: str, axis: Axis) -> None:
        """Keeps only the cells or genes that the axis also has."""
        found = self._match(place, axis)
        if found is not None and (found < 0).any():
            present = np.flatnonzero(found >= 0)
            self.kept = present if self.kept is None else np.intersect1d(self.kept, present)
            if not self.size:
                problem = f"shares no {self.kind} with the other parameters"
                raise InputError(place, problem, "Give parameters of one model.")

    def keep_exactly(self, place: str, axis: Axis) -> None:
        """Keeps exactly the names of the axis, in its order."""
        found = self._match(place, axis)
        if found is None:
            return
        self.kept = np.flatnonzero(found >= 0)[np.argsort(found[found >= 0])]
        if self.size < axis.size:
            missing = np.delete(np.asarray(axis.names), found[found >= 0])
            problem = f"lacks {len(missing):,} of the model's {self.kind}: {listing(missing, 5)}"
            raise InputError(place, problem, "Give the counts that the model was trained on.")

    def positions(self, place: str, axis: Axis, partial: bool = False) -> np.ndarray | None:
        """Where the axis has each kept cell or gene; None if in the same places, -1 if nowhere."""
        found = self._match(place, axis)
        if found is None:
            return self.kept
        found = found if self.kept is None else found[self.kept]
        if not partial and (found < 0).any():
            missing = self.names[found < 0]
            problem = f"lacks {len(missing):,} of the {self.kind}: {listing(missing, 5)}"
            raise InputError(place, problem, f"Give a value for each of the {self.kind}.")
        return None if np.array_equal(found, np.arange(axis.size)) else found

    def _match(self, place: str, axis: Axis) -> np.ndarray | None:
        if axis not in self._matches:
            self._matches[axis] = self._find_match(place, axis)
        return self._matches[axis]

    def _find_match(self, place: str, axis: Axis) -> np.ndarray | None:
        ours, theirs = self.axis.names, axis.names
        if ours is None or theirs is None:
            return self._by_position(place, axis)
        if np.array_equal(ours, theirs):
            return None
        shared = self._comparable_names(axis)
        numbered = not self.axis.has_names, not axis.has_names
        if all(numbered):
            return self._by_position(place, axis)
        if any(numbered) and axis.size == self.axis.size and set(ours) != set(theirs):
            return self._by_names_of_means(place, axis)
        if shared is None:
            if any(numbered):
                return self._by_position(place, axis)
            problem = (
                f"the names of its {self.kind} ({listing(theirs, 3)}) do not match those of the"
                f" counts ({listing(ours, 3)})"
            )
            raise InputError(place, problem, f"Name the {self.kind} in the same way in both.")
        mine, other = shared
        if mine.equals(other):
            return None
        return match_names(mine, other, place, self.kind)

    def _by_position(self, place: str, axis: Axis) -> np.ndarray | None:
        means_axis = self.means_axis
        if means_axis is not None and means_axis is not axis and axis.size == means_axis.size:
            order = self._match(place, means_axis)
            if order is not None and axis.size == self.axis.size:
                problem = f"has no names, and the means have their {self.kind} in another order"
                advice = f"Store it with the names of its {self.kind}."
                raise InputError(place, f"{problem} than the counts", advice)
            return self._by_names_of_means(place, axis) if order is None else order
        if axis.size != self.axis.size:
            problem = f"has {axis.size:,} {self.kind}, but the counts have {self.axis.size:,}"
            advice = f"Give the same {self.kind}, or name them in both so that they can be matched."
            raise InputError(place, f"{problem}: the shapes do not match", advice)
        return None

    def _by_names_of_means(self, place: str, axis: Axis) -> np.ndarray | None:
        """Where the counts have no names, matches the axis to the names of the means."""
        means_axis = self.means_axis
        if means_axis and means_axis.has_names and axis.has_names and not self.axis.has_names:
            return Dimension(self.kind, means_axis, None, self._budget).positions(place, axis)
        return None

    def _comparable_names(self, axis: Axis) -> tuple[pd.Index, pd.Index] | None:
        """Both lists, in the spelling in which most names match; None if under half do."""
        if axis not in self._comparable:
            self._comparable[axis] = self._best_spelling(axis)
        return self._comparable[axis]

    def _best_spelling(self, axis: Axis) -> tuple[pd.Index, pd.Index] | None:
        best, most = None, (min(axis.size, self.axis.size) - 1) // 2
        for mine, other in self._spellings(axis):
            common = min(mine.isin(other).sum(), other.isin(mine).sum())
            if common > most:
                best, most = (mine, other), common
            if most == min(axis.size, self.axis.size):
                break
        return best

    def _spellings(self, axis: Axis) -> Iterator[tuple[pd.Index, pd.Index]]:
        if self.axis.names is None or axis.names is None:
            return
        mine, other = pd.Index(self.axis.names, dtype=object), pd.Index(axis.names, dtype=object)
        yield mine, other
        yield _as_r_writes(mine), _as_r_writes(other)
        for ids in self.other_names():
            yield ids, other

    def other_names(self) -> Iterator[pd.Index]:
        """Gene ids beside symbols, or the reverse."""
        for each in self._source.elements if self._source else ():
            if each.axes == (self.axis,) and _OTHER_NAMES.fullmatch(each.name):
                yield pd.Index(as_text(each.load(self._budget)), dtype=object)

    def kept_other_names(self) -> list[pd.Index]:
        return [each if self.kept is None else each[self.kept] for each in self.other_names()]

    def aliases(self) -> np.ndarray | None:
        """The other name of each kept gene, from the column that differs most from the names."""
        others = self.kept_other_names()
        best = max(others, key=lambda each: (each != self.names).sum(), default=None)
        return None if best is None or (best == self.names).all() else best.to_numpy()


def _as_r_writes(names: pd.Index) -> pd.Index:
    """R's make.names turns AAAC-1 into AAAC.1 and 7SK into X7SK; Seurat turns _ into -."""
    return (
        names.str.strip()
        .str.replace(r"[\W_]", ".", regex=True)
        .str.replace(r"^X(?=\d)", "", regex=True)
    )


def as_matrix(column: Element, gene: Axis, budget: Budget) -> Element:
    """One gene's values, as a matrix of one column."""
    values = column.load(budget).to_numpy(np.float64, na_value=np.nan)[:, None]
    return replace(column, axes=(*column.axes, gene), read=lambda: in_memory(column.place, values))


@dataclass(frozen=True)
class Oriented:
    """An element, with which axis is its cells and which its genes. It may lack either."""

    element: Element
    cells: Axis | None = None
    genes: Axis | None = None

    @property
    def draws(self) -> int | None:
        return self.element.shape[0] if len(self.element.axes) == 3 else None


@dataclass(frozen=True)
class Alignment:
    """The cells and genes that everything is aligned to."""

    cells: Dimension
    genes: Dimension
    genes_in: str | None
    budget: Budget

    def orient(self, element: Element, along: Kind, contents: str) -> Oriented:
        """A vector is expected to have one value for each of `along`."""
        axes = element.axes
        if len(axes) == 3:
            if self.cells.agreement(axes[1]) and self.genes.agreement(axes[2]) and axes[0].size:
                return Oriented(element, axes[1], axes[2])
        elif len(axes) == 2:
            straight = self.cells.agreement(axes[0]), self.genes.agreement(axes[1])
            turned = self.cells.agreement(axes[1]), self.genes.agreement(axes[0])
            scores = [sum(fits) if all(fits) else 0 for fits in (straight, turned)]
            if scores[0] == scores[1] > 0:
                scores[self._turned_when_square(element)] += 1
            if any(scores):
                return Oriented(element, *(axes if scores[0] > scores[1] else axes[::-1]))
        elif along == "genes" and self.genes.axis.size == 1 and element.shape not in ((), (1,)):
            return Oriented(
                as_matrix(element, self.genes.axis, self.budget), axes[0], self.genes.axis
            )
        elif along == "genes" and len(axes) == 1 and self.cells.agreement(axes[0]) == _CERTAIN:
            gene = Axis.named([element.name])
            if self.genes.agreement(gene) == _CERTAIN:  # a column of cells, headed by its gene
                return Oriented(as_matrix(element, gene, self.budget), axes[0], gene)
        if len(axes) < 3:
            dimension = self.cells if along == "cells" else self.genes
            for axis in axes:
                if axis.size == np.prod(element.shape) and dimension.agreement(axis):
                    return Oriented(element, **{along: axis})
            if np.prod(element.shape) == 1:
                return Oriented(element)
        named = [names for axis in axes if not axis.kind and (names := axis.names) is not None]
        hint = f", nor do its names ({listing(named[0], 3)})" if named else ""
        problem = (
            f"its shape, {describe_shape(element.shape)}, does not match the"
            f" {self.cells.axis.size:,} cells × {self.genes.axis.size:,} genes of the counts{hint}"
        )
        advice = f"Give one value for each of the {along}, or for each entry. {contents}"
        raise InputError(element.place, problem, advice)

    def _turned_when_square(self, element: Element) -> bool:
        if self.genes_in is None and element.layout == "table":
            raise ask_orientation(element)
        return self.genes_in == "rows"

    def matrix(self, oriented: Oriented) -> Matrix:
        """Cells × genes, in the order of the counts. Draws are stacked one below another."""
        element, cells, genes = oriented.element, oriented.cells, oriented.genes
        assert cells is not None and genes is not None
        matrix = element.load(self.budget)
        if element.axes[-1] is cells:
            matrix = transposed(element.place, matrix, self.budget)
        rows = self.cells.positions(element.place, cells)
        if rows is not None and oriented.draws:
            rows = (np.arange(oriented.draws)[:, None] * cells.size + rows).ravel()
        columns = self.genes.positions(element.place, genes)
        return selected(element.place, matrix, rows, columns, self.budget)

    def column(self, oriented: Oriented, partial: bool = False) -> pd.Series:
        """One value per kept cell or gene; or a single one, if the element has neither axis."""
        element = oriented.element
        values = element.load(self.budget)
        if len(element.axes) == 2:
            values = pd.Series(dense(values.read(0, element.shape[0])).ravel())
        axis = oriented.cells or oriented.genes
        dimension = self.cells if oriented.cells else self.genes
        positions = dimension.positions(element.place, axis, partial) if axis else None
        if positions is not None:
            values = values.reset_index(drop=True).reindex(positions)
        return values.reset_index(drop=True)
