"""Counts that another tool has corrected, where the file's own totals show it."""

import re
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from zicheck.blocks import Dataset
from zicheck.errors import InputError
from zicheck.findings import Finding

_TOTAL = re.compile(r"count|umi|total|library|lib_?size|depth|^sum$|^n_(raw|cellbender)$", re.I)
_NOT_ALL_RNA = re.compile(r"adt|hto|atac|peak|prot|antibod|guide|mito|_mt|ribo|splic|n_genes", re.I)
_CORRECTED = re.compile(r"(?<![a-z])(sct|soupx|cellbender|decontx|corrected|denoised)", re.I)
_RAW = re.compile(r"(?<![a-z])(rna|raw)(?![a-z])", re.I)

_LEAST_CELLS = 30
_SAME_MEDIAN = 0.2  # in log; a correction for depth moves every cell to the median
_LEAST_SPREAD = 0.15  # the standard deviation of the log totals, before a correction
_EVENED_OUT = 0.6  # a correction shrinks it by at least this factor
_ADVICE = (
    "Corrected counts can show extra zeros, or hide them, whatever the raw counts are like. "
    "Give the raw counts with `--counts`."
)


def corrected_counts(dataset: Dataset, library: np.ndarray) -> Iterator[Finding]:
    if evidence := _evidence(dataset, library):
        yield Finding("corrected_counts", f"The counts look corrected: {evidence}. {_ADVICE}")


def _evidence(dataset: Dataset, library: np.ndarray) -> str | None:
    totals = _stored_totals(dataset)
    own = [name for name, values in totals.items() if np.array_equal(values, library)]
    others = {name: values for name, values in totals.items() if name not in own}
    if not any(map(_RAW.search, own)):
        for name, before in others.items():
            if _evened_out(before, library):
                which = f"are {own[-1]}, not" if own else "vary far less than"
                return f"their totals {which} {name}, as if corrected for depth"
        # Removing ambient RNA lowers the totals just as dropping genes does. Only a name tells.
        if named := list(filter(_CORRECTED.search, own)):
            raw = [f", not {name}" for name in others if _RAW.search(name)]
            return f"their totals are {named[0]}{''.join(raw[:1])}"
    for name, after in others.items() if not own else ():  # genes were dropped since
        for raw_name, before in others.items():
            if _evened_out(before, after) and _follows(library, after, before):
                return f"their totals follow {name}, not {raw_name}, as if corrected for depth"
    if _CORRECTED.search(element := dataset.counts_element.rpartition(":")[2].split("/")[-1]):
        return f"they are stored as {element}"
    return None


def _stored_totals(dataset: Dataset) -> dict[str, np.ndarray]:
    """The annotations that may be each cell's total RNA count, at some step of the processing."""
    totals = {}
    for name in dataset.annotation_names():
        if _TOTAL.search(name) and not _NOT_ALL_RNA.search(name):
            with suppress(InputError):  # the user did not ask for it
                if (column := dataset.annotation(name)).dtype.kind in "iuf":
                    values = column.to_numpy(dtype=float, na_value=np.nan)
                    if (np.isfinite(values) & (values >= 0) & (values == values.round())).all():
                        totals[name] = values
    return totals


def _evened_out(before: np.ndarray, after: np.ndarray) -> bool:
    """Dropping genes lowers every total, and leaves their spread. A correction does the reverse."""
    before, after = np.log1p(before), np.log1p(after)
    return bool(
        len(before) >= _LEAST_CELLS
        and abs(np.median(after) - np.median(before)) < _SAME_MEDIAN
        and before.std() > _LEAST_SPREAD
        and after.std() < _EVENED_OUT * before.std()
    )


def _follows(library: np.ndarray, after: np.ndarray, before: np.ndarray) -> bool:
    """Whether the totals are a steadier share of `after` than of `before`."""
    corrected, raw = ((np.log1p(library) - np.log1p(each)).std() for each in (after, before))
    return bool(corrected < _EVENED_OUT * raw)
