"""Findings about groups of cells whose zeros stand out from the others'."""

import shlex
from collections.abc import Iterator

import numpy as np
import pandas as pd
import scipy

from zicheck.checks.zeros import ZeroChecks
from zicheck.findings import Finding
from zicheck.passes.groups import Grouping, grouping_name

CLEAR_D0 = 4.0
LEAST_GROUP_CELLS = 10

_GROUP_POINTS = 0.75  # percentage points of the entries
_FALSE_GROUPS = 0.001  # the chance of any, over an annotation's groups


def against_the_rest(rows: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Each group's surplus of zeros less the other groups', in points and in standard errors."""
    entries, points, variance = (
        rows[name].to_numpy(float) for name in ("entries", "excess_points", "variance")
    )
    rest = entries.sum() - entries
    with np.errstate(divide="ignore", invalid="ignore"):
        gap = points - (points @ entries - points * entries) / rest
        error = 100 * np.sqrt(variance / entries**2 + (variance.sum() - variance) / rest**2)
        return np.nan_to_num(gap), np.nan_to_num(gap / error, posinf=0, neginf=0)


def group_misfit(
    by: str, rows: pd.DataFrame, genes: int | None, checks: ZeroChecks
) -> Iterator[Finding]:
    """`rows` are an annotation's in groups.tsv. `genes` is the number that have it as cause."""
    gap, z = against_the_rest(rows)
    grouping, parts = next(each for each in checks.groupings if each.by == by), []
    if genes and 2 * _genes_that_differ(grouping, checks) >= genes:
        parts.append(
            f"Differences between the groups of {by} explain the surplus zeros of {genes:,} genes."
        )
    if (clear := (z > CLEAR_D0) & (gap >= _GROUP_POINTS)).any():
        cells = checks.cells()
        surplus = cells["observed_zeros"] - cells["expected_zeros"]
        clear &= rows["group"].isin(_beyond_chance(grouping, surplus)).to_numpy()
    if clear.any():
        worst = np.argmax(gap * clear)
        parts.append(
            f"In {by}, group {rows['group'].iloc[worst]} has {gap[worst]:.1f} percentage points "
            "more surplus zeros than the others."
        )
    if parts:
        within = f"`--within {shlex.quote(by)}` gives a verdict for each group"
        advice = f"Give the model {by} as a covariate"
        if grouping_name(checks.run.options.within or "") != by:
            has_it = checks.run.decoder.info.source == "builtin"
            advice = within if has_it else f"{advice}; {within}"
        yield Finding("group_misfit", " ".join([*parts, f"{advice}."]))


def _genes_that_differ(grouping: Grouping, checks: ZeroChecks) -> int:
    """How many genes' surplus of zeros differs between the groups, by a chi-square test."""
    size = np.bincount(grouping.codes, minlength=len(grouping.names))
    if (large := size >= LEAST_GROUP_CELLS).sum() < 2:
        return 0
    zeros, expected = (sums[large] for sums in checks.gene_sums(grouping)[:2])
    share, size = size[large, None] / size[large].sum(), size[large].sum()
    surplus = zeros - expected - share * (zeros - expected).sum(axis=0)
    # The 1 keeps a zero or two from counting for much.
    variance = share * zeros.sum(axis=0) * (1 - zeros.sum(axis=0) / size) + 1
    p = scipy.special.chdtrc(len(share) - 1, (surplus**2 / variance).sum(axis=0))
    return int((p < _FALSE_GROUPS).sum())


def _beyond_chance(grouping: Grouping, surplus: np.ndarray) -> np.ndarray:
    """The groups whose cells have the larger surplus of zeros, by Wilcoxon's rank-sum test.

    D0 takes entries as independent, so a few odd cells would make any group that holds them stand
    out. Here the cell is the unit.
    """
    cells, size = len(surplus), np.bincount(grouping.codes)
    ranks = pd.Series(surplus).rank().to_numpy() - (cells + 1) / 2
    variance = size * (cells - size) * ((cells + 1) / 12)
    p = scipy.special.ndtr(-np.bincount(grouping.codes, ranks) / np.sqrt(np.maximum(variance, 1)))
    clear = (p * len(size) < _FALSE_GROUPS) & (np.minimum(size, cells - size) >= LEAST_GROUP_CELLS)
    return np.array(grouping.names, object)[np.flatnonzero(clear)]
