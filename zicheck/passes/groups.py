"""Annotations and bins as groups of cells, and annotations as covariates."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd

from zicheck import limits
from zicheck.blocks import Dataset
from zicheck.catalogue import ANALYSES
from zicheck.errors import InputError
from zicheck.families.design import Covariates
from zicheck.maths.zero_tables import MEAN_EDGES
from zicheck.passes.run import Run

BUILT_IN = ("mean", "library")
MISSING = "(missing)"
MEAN_BINS = (
    f"<{MEAN_EDGES[0]:g}",
    *(f"{low:g} to {high:g}" for low, high in pairwise(MEAN_EDGES)),
    f">={MEAN_EDGES[-1]:g}",
)

_QUANTILE_BINS = 5
_MOST_LABELS = 200  # whole numbers with so few values are labels, such as donors
_ALWAYS_LABELS = 20  # past so many, labels must also average two cells each
_LEAST_GROUP_CELLS = 3


@dataclass(frozen=True, eq=False)
class Grouping:
    by: str
    names: tuple[str, ...]
    codes: np.ndarray  # per cell


def annotation_names(dataset: Dataset, by: tuple[str, ...]) -> list[str]:
    """Those of --by and the model's batch. `mean` and `library` count only if they are labels."""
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
        if not _is_labels(values):
            numbers = values.to_numpy(dtype=float, na_value=np.nan)
            return bin_numbers(by, numbers, bin_edges(numbers))
        values = values.astype("Int64")
    codes, levels = pd.factorize(values, sort=True)
    if len(levels) > limits.MAX_GROUPS:
        problem = f"{name} has {len(levels):,} groups, and the limit is {limits.MAX_GROUPS:,}"
        raise InputError(dataset.place, problem, f"Give {option} a coarser annotation.")
    return _with_missing(by, [str(level) for level in levels], codes)


def bin_edges(values: np.ndarray) -> np.ndarray:
    """The edges between quantile bins. A value on an edge belongs to the lower bin."""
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


def _is_labels(values: pd.Series) -> bool:
    if not _is_number(values):
        return True
    known = values.to_numpy(dtype=float, na_value=np.nan)
    known = known[np.isfinite(known)]
    whole = not (known % 1).any() and (abs(known) < 2**63).all()
    most = min(max(len(known) // 2, _ALWAYS_LABELS), _MOST_LABELS)
    return bool(whole and len(np.unique(known)) <= most)


def common_groups(codes: np.ndarray) -> np.ndarray:
    """Codes from 0 again. Groups of a cell or two, and all past the 200 largest, become one."""
    sizes = np.bincount(codes)
    largest = np.argsort(-sizes, stable=True)[:_MOST_LABELS]
    kept = np.sort(largest[sizes[largest] >= _LEAST_GROUP_CELLS])
    renumbered = np.full(len(sizes), len(kept), np.int32)
    renumbered[kept] = np.arange(len(kept))
    return renumbered[codes]


def model_annotations(run: Run) -> list[str]:
    """Those of the built-in model, in an order that does not depend on which option named them."""
    options = run.options
    names = [*options.covariates, *annotation_names(run.dataset, tuple(options.by)), options.within]
    return sorted(set(filter(None, names)))


def annotation_roles(run: Run, command: str) -> dict[str, str]:
    """Each annotation that a command uses, and how it enters: as "labels" or as a "number"."""
    dataset, options, analysis = run.dataset, run.options, ANALYSES[command]
    built_in = dataset.decoder is not None and dataset.decoder.info.source == "builtin"
    names = model_annotations(run) if built_in else []
    if "groups" in analysis.tables:
        names += annotation_names(dataset, tuple(options.by))
    if analysis.judges and options.within:
        names.append(options.within)
    labels = {name: _is_labels(dataset.annotation(name)) for name in names}
    if command == "compare":
        labels |= {name: not _is_number(dataset.annotation(name)) for name in options.covariates}
    return {name: "labels" if each else "number" for name, each in labels.items()}


@dataclass(frozen=True)
class ModelCovariates:
    """Annotations as the built-in model takes them."""

    names: tuple[str, ...] = ()
    labels: tuple[tuple[np.ndarray, int], ...] = ()  # each cell's code, and the number of codes
    numbers: tuple[np.ndarray, ...] = ()  # standardised; a missing value is the median

    def take(self, cells: np.ndarray) -> "ModelCovariates":
        labels = tuple((codes[cells], groups) for codes, groups in self.labels)
        return ModelCovariates(self.names, labels, tuple(each[cells] for each in self.numbers))


def model_covariates(run: Run) -> ModelCovariates:
    names, labels, numbers = model_annotations(run), [], []
    for name in names:
        values = run.dataset.annotation(name)
        if _is_labels(values):
            codes = common_groups(pd.factorize(values, sort=True)[0] + 1)
            labels.append((codes, int(codes.max()) + 1))
        else:
            numbers.append(_standardised(values.to_numpy(dtype=float, na_value=np.nan)))
    return ModelCovariates(tuple(names), tuple(labels), tuple(numbers))


def _standardised(values: np.ndarray) -> np.ndarray:
    known = np.isfinite(values)
    values = values / abs(values[known]).max()  # squares must not overflow
    centre, spread = np.median(values[known]), values[known].std()
    return np.where(known, (values - centre) / (spread or 1), 0).astype(np.float32)


def read_covariates(dataset: Dataset, names: tuple[str, ...]) -> Covariates:
    """As `compare` takes them: every number is a slope."""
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
