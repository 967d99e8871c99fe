"""Findings about groups of cells whose zeros stand out from the others'."""

import shlex
from collections.abc import Iterator

import numpy as np
import pandas as pd

from zicheck.findings import Finding

CLEAR_D0 = 4.0
_GROUP_POINTS = 0.75  # percentage points of the entries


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


def group_misfit(by: str, rows: pd.DataFrame, genes: int | None, within: str) -> Iterator[Finding]:
    gap, z = against_the_rest(rows)
    parts = (
        [f"Differences between the groups of {by} explain the surplus zeros of {genes:,} genes."]
        if genes
        else []
    )
    worst = np.argmax(np.where(z > CLEAR_D0, gap, 0))
    if z[worst] > CLEAR_D0 and gap[worst] >= _GROUP_POINTS:
        parts.append(
            f"In {by}, group {rows['group'].iloc[worst]} has {gap[worst]:.1f} percentage points "
            "more surplus zeros than the others."
        )
    if parts:
        advice = f"Give the model {by} as a covariate"
        advice += (
            "." if within == by else f"; --within {shlex.quote(by)} gives a verdict for each group."
        )
        yield Finding("group_misfit", " ".join([*parts, advice]))
