"""What the flagged cells have in common, and what the genes look like without them."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.special import bdtrc

from zicheck.findings import Finding
from zicheck.location.annotations import FileAnnotations
from zicheck.passes.groups import Grouping

# Fewer flagged cells change no answer. They are in the table, but make no finding.
_LEAST_CELLS, _LEAST_SHARE = 3, 0.0005
_GROUP_P = 0.001  # over all groups of all annotations
_ENRICHMENT, _LEAST_SHARE_IN_GROUP = 2.0, 0.25
_DEPTH_RATIO = 1.5


def worth_a_finding(flagged: np.ndarray) -> bool:
    return bool(flagged.sum() >= max(_LEAST_CELLS, _LEAST_SHARE * len(flagged)))


def describe(
    flagged: np.ndarray, pi: np.ndarray, library: np.ndarray, annotations: FileAnnotations
) -> dict[str, Any]:
    """The summary's `flagged_cells`."""
    others = library[~flagged & (library > 0)]
    return {
        "median_pi": np.median(pi[flagged]),
        "library_ratio": np.median(library[flagged]) / np.median(others) if len(others) else np.nan,
        "group": _shared_group(flagged, annotations.groupings()),
    }


def _shared_group(flagged: np.ndarray, groupings: Iterator[Grouping]) -> dict[str, Any] | None:
    """The group that holds the most flagged cells beyond its share of all cells."""
    found, tried, total = [], 0, flagged.sum()
    for grouping in groupings:
        size = len(grouping.names)
        inside = np.bincount(grouping.codes[flagged], minlength=size)
        share, tried = np.bincount(grouping.codes, minlength=size) / len(flagged), tried + size
        code = np.argmax(inside / total - share)
        held, usual = inside[code] / total, share[code]
        enriched = held * (1 - usual) >= _ENRICHMENT * usual * (1 - held)  # in odds
        if enriched and held >= _LEAST_SHARE_IN_GROUP and inside[code] >= _LEAST_CELLS:
            group = {"by": grouping.by, "name": grouping.names[code]}
            group |= {"share_of_flagged": held, "share_of_cells": usual}
            found.append((held - usual, bdtrc(inside[code] - 1, total, usual), group))
    clear = [(gap, group) for gap, p, group in found if p * tried < _GROUP_P]
    return max(clear, key=lambda pair: pair[0])[1] if clear else None


def cells_finding(summary: dict[str, Any], excess: int) -> Finding:
    """From this package's part of the summary, and the number of genes in excess."""
    about, number = summary["flagged_cells"], summary["cell_verdicts"]["excess"]
    share = number / sum(summary["cell_verdicts"].values())
    left = summary["genes_excess_without_flagged_cells"]
    genes = (
        f"without them, the genes in excess number {left:,} instead of {excess:,}"
        if left < excess
        else "they put no gene in excess"
    )
    where = "They share no group of the file's annotations."
    if group := about["group"]:
        where = (
            f"{group['share_of_flagged']:.0%} of them are in group {group['name']} of "
            f"{group['by']}, which has {group['share_of_cells']:.1%} of all cells."
        )
    ratio = about["library_ratio"]
    before_loss = ratio / (1 - about["median_pi"])
    depth = "shallow" if before_loss < 1 else "deep"
    if 1 / _DEPTH_RATIO <= before_loss <= _DEPTH_RATIO:
        depth = "of the usual depth"
    message = (
        f"{number:,} cells ({share:.1%}) lose about {about['median_pi']:.0%} of the genes that "
        f"other cells keep; {genes}. {where} "
        f"Their totals are {ratio:.2g} times the others', so without the loss they are {depth}. "
        "Remove the cells whose `verdict` in cells.tsv is `excess`, and check again."
    )
    return Finding("cells_with_extra_zeros", message)
