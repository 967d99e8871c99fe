"""Planned groups of cells and of entries, and annotations as covariates."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd

from zicheck import limits
from zicheck.blocks import Dataset
from zicheck.errors import InputError
from zicheck.families.design import Covariates
from zicheck.maths.zero_tables import MEAN_EDGES

BUILT_IN = ("mean", "library")
MISSING = "(missing)"
MEAN_BINS = (
    f"<{MEAN_EDGES[0]:g}",
    *(f"{low:g} to {high:g}" for low, high in pairwise(MEAN_EDGES)),
    f">={MEAN_EDGES[-1]:g}",
)

_QUANTILE_BINS = 5
_MOST_NUMBER_LEVELS = 20  # whole numbers with so few values are labels, such as clusters


@dataclass(frozen=True, eq=False)
class Grouping:
    by: str
    names: tuple[str, ...]
    codes: np.ndarray  # per cell


def annotation_names(dataset: Dataset, by: tuple[str, ...]) -> list[str]:
    wanted = [name for name in by if name not in BUILT_IN or _has_labels(dataset, name)]
    return list(dict.fromkeys([*wanted, *filter(None, [dataset.batch])]))


def _has_labels(dataset: Dataset, name: str) -> bool:
    try:
        return not _is_number(dataset.annotation(name))
    except InputError:
        return False


def grouping_name(annotation: str) -> str:
    """An annotation called `library` or `mean` is kept apart from the bins of that name."""
    return f"obs/{annotation}" if annotation in BUILT_IN else annotation


def group_cells(dataset: Dataset, name: str, option: str) -> Grouping:
    values, by = dataset.annotation(name), grouping_name(name)
    if _is_number(values):
        values = values.replace([np.inf, -np.inf], np.nan)
        known = values.dropna().to_numpy(dtype=float)
        whole = not (known % 1).any() and (abs(known) < 2**63).all()
        if not whole or len(np.unique(known)) > _MOST_NUMBER_LEVELS:
            numbers = values.to_numpy(dtype=float, na_value=np.nan)
            return bin_numbers(by, numbers, bin_edges(numbers))
        values = values.astype("Int64")
    codes, levels = pd.factorize(values, sort=True)
    if len(levels) > limits.MAX_GROUPS:
        problem = f"{name} has {len(levels):,} groups, and the limit is {limits.MAX_GROUPS:,}"
        raise InputError(dataset.place, problem, f"Give {option} a coarser annotation.")
    return _with_missing(by, [str(level) for level in levels], codes)


def bin_edges(values: np.ndarray) -> np.ndarray:
    """The upper ends of all but the last of some bins with about equally many of the values."""
    known = np.sort(values[np.isfinite(values)])
    edges = np.unique(known[(len(known) - 1) * np.arange(1, _QUANTILE_BINS) // _QUANTILE_BINS])
    return edges[edges < known[-1]]


def bins_between(edges: np.ndarray | None) -> int:
    return 0 if edges is None else len(edges) + 1


def bin_numbers(name: str, values: np.ndarray, edges: np.ndarray) -> Grouping:
    """Bins are named by the range that they hold."""
    codes = np.where(np.isfinite(values), np.searchsorted(edges, values), -1)
    parts = (values[codes == code] for code in range(len(edges) + 1))
    ranges = [(part.min(), part.max()) for part in parts]
    digits = next(
        (d for d in range(4, 17) if len({f"{low:.{d}g}" for low, _ in ranges}) == len(ranges)), 17
    )

    def spell(value: float) -> str:
        return f"{value:.0f}" if value % 1 == 0 and abs(value) < 1e16 else f"{value:.{digits}g}"

    names = [spell(low) + (f" to {spell(high)}" if high > low else "") for low, high in ranges]
    return _with_missing(name, names, codes)


def _with_missing(by: str, names: list[str], codes: np.ndarray) -> Grouping:
    if (codes < 0).any():
        names = names if MISSING in names else [*names, MISSING]
        codes = np.where(codes < 0, names.index(MISSING), codes)
    return Grouping(by, tuple(names), codes.astype(np.int32))


def _is_number(values: pd.Series) -> bool:
    return values.dtype.kind in "iuf"


def read_covariates(dataset: Dataset, names: tuple[str, ...]) -> Covariates:
    numbers, factors = [], []
    for name in dict.fromkeys(names):
        values = dataset.annotation(name)
        if not _is_number(values):
            factors.append(group_cells(dataset, name, "--covariates").codes)
            continue
        numbers.append(values.to_numpy(dtype=float, na_value=np.nan))
        if len(unknown := np.flatnonzero(~np.isfinite(numbers[-1]))):
            problem = f"{name} has no finite value for cell {dataset.cells[unknown[0]]!r}"
            raise InputError(dataset.place, problem, "Fill it in, or drop it from --covariates.")
        numbers[-1] = numbers[-1] / (abs(numbers[-1]).max() or 1)  # squares must not overflow
    covariates = Covariates(numbers, factors)
    if covariates.size > limits.MAX_COVARIATE_COLUMNS:
        problem = (
            f"the covariates make {covariates.size:,} columns, "
            f"and the limit is {limits.MAX_COVARIATE_COLUMNS}"
        )
        raise InputError(dataset.place, problem, "Give --covariates fewer or coarser annotations.")
    return covariates
