"""Chooses the element that holds counts, and checks every block of it."""

import shlex
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from zicheck import limits
from zicheck.decoders.stored import Labels
from zicheck.errors import InputError, listing
from zicheck.maths.margins import read_clean_counts
from zicheck.readers.source import Element, InputFile, describe_shape
from zicheck.storage.matrices import Matrix, compressed, dense, not_counts, sparse_block
from zicheck.storage.rearranged import pieces
from zicheck.storage.resources import Budget

_LEAST_ENTRIES = 100  # fewer zeros than this may be a worked example of a given model
_MINIFIED = "_scvi_adata_minify_type"
_RAW_COUNTS = "Give the raw, whole UMI or read counts, as a file or with --counts."
_FRACTIONS = (
    "Fractions come from normalising, or are estimated or ambient-corrected counts (salmon, RSEM,"
    " SoupX, DecontX). Rounding them would make zeros of its own. "
)


def _sample(element: Element, budget: Budget) -> np.ndarray:
    loaded = element.load(budget)
    return loaded.sample() if len(element.axes) > 1 else loaded.to_numpy(float, na_value=np.nan)


def holds_counts(element: Element, budget: Budget) -> bool:
    """Judged by its first values; the rest are checked as they are read."""
    if not element.numeric or element.dtype == "bool" or len(element.axes) != 2:
        return False
    if {"obsm", "varm", "uns"} & set(element.path.split("/")):
        return False
    sample = _sample(element, budget)
    return bool(sample.any()) and not not_counts(sample).any()


def counts_advice(source: InputFile, wrong: Element, budget: Budget) -> str:
    """Names the elements that do hold counts."""
    others = []
    for each in source.matrices:
        if each is not wrong:
            try:
                others += [each.path] * holds_counts(each, budget)
            except InputError:
                continue
    if not others:
        return f"{_RAW_COUNTS} {source.contents()}"
    return f"Counts seem to be in {listing(others)}: give --counts {shlex.quote(others[0])}."


def default_counts(source: InputFile, budget: Budget) -> Element:
    assays = {
        name: found
        for name, paths in source.assays.items()
        if (found := [each for path in paths if (each := source.get(path))])
    }
    if not assays:
        problem = "holds no matrix" + (" where counts are usually kept" if source.matrices else "")
        raise InputError(source.place, problem, f"{_RAW_COUNTS} {source.contents()}")
    if [len(candidates) for candidates in assays.values()] == [1]:
        return next(iter(assays.values()))[0]
    firsts = [
        next((e for e in found if holds_counts(e, budget)), None) for found in assays.values()
    ]
    chosen = [each for each in firsts if each]
    if len(chosen) > 1:
        what = {"cellranger": "genomes", "h5mu": "modalities"}.get(
            source.format.partition("-")[0], "matrices"
        )
        problem = f"holds counts of {len(chosen)} {what}: {listing(e.path for e in chosen)}"
        advice = f"Say which one, as in --counts {shlex.quote(chosen[0].path)}."
        raise InputError(source.place, problem, advice)
    return chosen[0] if chosen else next(iter(assays.values()))[0]


def check_counts(
    source: InputFile | None, element: Element, has_means: bool, budget: Budget
) -> None:
    """Refuses an element whose type, shape or first values are not those of counts."""

    def refuse(problem: str, cause: str = "") -> InputError:
        advice = cause + (counts_advice(source, element, budget) if source else _RAW_COUNTS)
        return InputError(element.place, problem, advice)

    if not element.numeric or element.dtype == "bool":
        raise refuse(f"its values are not counts, but of the type {element.dtype}")
    if len(element.axes) not in (1, 2) or 0 in element.shape:
        raise refuse(f"is {describe_shape(element.shape)}, not a matrix of cells and genes")
    sample = _sample(element, budget)
    if source and not sample.any() and any(each.name == _MINIFIED for each in source.elements):
        problem = "is all zeros: this AnnData was minified by scvi-tools, which drops the counts"
        raise InputError(element.place, problem, "Give the file from before it was minified.")
    worked_example = has_means and np.prod(element.shape) < _LEAST_ENTRIES
    empty = not sample.any() and (len(element.axes) == 1 or _all_zero(element.load(budget), budget))
    if empty and not worked_example:
        raise refuse("holds no counts: every value is zero")
    if (bad := not_counts(sample)).any():
        value = sample[bad.argmax()]
        raise refuse(_problem(value, _first_bad_entry(element, budget)), _likely_cause(value))


def _all_zero(matrix: Matrix, budget: Budget) -> bool:
    blocks = (block for _, block in pieces(matrix, budget.piece))
    return not any((each if isinstance(each, np.ndarray) else each.data).any() for each in blocks)


def _likely_cause(value: float) -> str:
    return _FRACTIONS if 0 < value < limits.MAX_COUNT else ""


def _first_bad_entry(element: Element, budget: Budget) -> str:
    """Names the first entry that is not a count, if it is in the first rows."""
    matrix = element.load(budget)
    if len(element.axes) == 1 or (element.layout == "csc" and matrix.nbytes > budget.keep):
        return ""
    rows = min(element.shape[0], 1 + 2_000_000 // element.shape[1])
    found = np.argwhere(not_counts(dense(matrix.read(0, rows))))[:1]
    parts = [
        f"{(axis.kind or default)[:-1]} {at + 1 if axis.names is None else axis.names[at]}"
        for entry in found
        for axis, at, default in zip(element.axes, entry, ("rows", "columns"), strict=True)
    ]
    return " at " + ", ".join(parts) if parts else ""


def _problem(value: float, where: str) -> str:
    shown = "NaN (a missing value)" if np.isnan(value) else f"{value:.9g}"
    rule = f"whole numbers from 0 to {limits.MAX_COUNT:,}"
    return f"its values are not counts ({rule}): it holds {shown}{where}"


@dataclass(frozen=True)
class CheckedCounts:
    place: str
    matrix: Matrix
    labels: Labels
    advice: str

    @property
    def shape(self) -> tuple[int, int]:
        return self.matrix.shape

    def read(self, start: int, stop: int) -> csr_array:
        block = self.matrix.read(start, stop)
        if isinstance(block, np.ndarray):
            block = compressed(block)
        data = np.empty(len(block.data), np.int32)
        if read_clean_counts(block.indptr, block.indices, block.data, data):
            return sparse_block(data, block.indices, block.indptr, self.shape[1])
        if not_counts(block.data).any():
            self._refuse(block, start)
        counts = block.astype(np.int64)  # a copy: the block may be the user's own memory
        counts.sum_duplicates()
        counts.eliminate_zeros()
        if counts.data.max(initial=0) > limits.MAX_COUNT:
            self._refuse(counts, start)
        data = counts.data.astype(np.int32)
        return sparse_block(data, counts.indices, counts.indptr, self.shape[1])

    def _refuse(self, block: csr_array, start: int) -> None:
        entry = int(not_counts(block.data).argmax())
        cell = start + int(np.searchsorted(block.indptr, entry, "right")) - 1
        where = self.labels.at(cell, block.indices[entry])
        value = block.data[entry]
        raise InputError(self.place, _problem(value, where), _likely_cause(value) + self.advice)
