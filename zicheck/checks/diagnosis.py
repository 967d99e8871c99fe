"""Findings: whether the decoder as given reproduces the zeros, and what to repair first."""

from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from zicheck.checks.group_findings import CLEAR_D0, against_the_rest, group_misfit
from zicheck.checks.zeros import Columns, ZeroChecks
from zicheck.errors import listing
from zicheck.findings import DECODER_ALONE, Finding
from zicheck.passes.run import Run

_MEANS_ERROR = 0.2  # of the median gene's total; trained models stay under 0.1
_LEAST_EXPECTED_COUNTS = 20
# In percentage points of the entries.
_OVERALL_POINTS, _HELD_OUT_POINTS, _LIBRARY_POINTS = 0.5, 0.25, 1.5
_LEAST_GENES, _LEAST_GENE_SHARE = 3, 0.02


def median_total_error(checks: ZeroChecks, genes: Columns) -> tuple[float, float]:
    """The median gene's relative error in its total, and what noise alone would give."""
    observed, expected = genes["total_counts"], genes["expected_counts"]
    enough = np.maximum(observed, expected) >= _LEAST_EXPECTED_COUNTS
    if "verdict" in genes:  # extra zeros lower a total, and are no fault of the means
        enough &= genes["verdict"] != "excess"
    if not enough.any():
        return np.nan, np.nan
    alpha = checks.average.alpha[enough]
    larger = np.maximum(observed[enough], 1)
    noise = 0.67 * np.sqrt(1 / larger + 2 * alpha / checks.run.cells)
    return float(np.median(abs(expected - observed)[enough] / larger)), float(np.median(noise))


def diagnose(
    checks: ZeroChecks, tables: dict[str, Any], summary: dict[str, Any]
) -> Iterator[Finding]:
    genes, groups = tables["genes"], tables.get("groups")
    yield from impossible_counts(checks.impossible_counts())
    yield from _unconfirmed(genes, tables.get("within", {}))
    if checks.run.decoder.info.source == "builtin":
        # Users cannot repair this decoder, except by giving it covariates.
        yield from (
            found
            for found in _misfits(checks, genes, groups, summary)
            if found.code == "group_misfit"
        )
    else:
        yield from _misfits(checks, genes, groups, summary)


def _misfits(
    checks: ZeroChecks, genes: Columns, groups: Columns | None, summary: dict[str, Any]
) -> Iterator[Finding]:
    yield from _means(checks, genes)
    yield from _overall(summary)
    assessment = summary.get("assessment", {"causes": {}, "tested": 0})
    enough = max(_LEAST_GENES, _LEAST_GENE_SHARE * assessment["tested"])
    causes = {cause: number for cause, number in assessment["causes"].items() if number >= enough}
    if number := causes.get("dispersion"):
        message = (
            f"{number:,} genes have more zeros than their given theta allows, and a refitted "
            "theta accounts for them. Train longer, or check how the dispersion is shared."
        )
        yield Finding("dispersion_misfit", message)
    if number := causes.get("cell_structure"):
        message = (
            f"The surplus zeros of {number:,} genes follow cell states that the decoder misses. "
            "Train longer, or give the model more latent dimensions."
        )
        yield Finding("structure_misfit", message)
    if groups is not None:
        for by, rows in pd.DataFrame(groups).groupby("by", sort=False):
            if by == "library":
                yield from _library(rows, causes.get("library_size"), checks.run)
            elif by != "mean":
                yield from group_misfit(str(by), rows, causes.get(f"group:{by}"), checks)


def _means(checks: ZeroChecks, genes: Columns) -> Iterator[Finding]:
    error, noise = median_total_error(checks, genes)
    if error > _MEANS_ERROR + 2 * noise:
        message = (
            f"The median gene's predicted total is off by {error:.0%}, so D0 mostly reflects "
            "wrong means. Train the model longer, or check how the means were extracted."
        )
        yield Finding("means_misfit", message)


def _unconfirmed(*tables: Columns) -> Iterator[Finding]:
    judged = (table for table in tables if "cause" in table)
    doubted = (table["gene"][table["cause"] == DECODER_ALONE] for table in judged)
    if names := dict.fromkeys(chain.from_iterable(doubted)):
        message = (
            f"Only the decoder's means explain the zeros of {listing(names)}, and an autoencoder "
            "can copy zeros from the counts. Give --by any annotation that the model used, or "
            "judge these genes with --model builtin."
        )
        yield Finding("unconfirmed_zeros", message)


def impossible_counts(number: int) -> Iterator[Finding]:
    if number:
        message = (
            f"{number:,} counts are positive where the predicted mean is 0; fits leave them "
            "out. Check that the means were not rounded, and belong to these counts."
        )
        yield Finding("impossible_counts", message)


def _overall(summary: dict[str, Any]) -> Iterator[Finding]:
    zeros = summary["zeros"]
    if abs(zeros["d0"]) > CLEAR_D0 and abs(points := zeros["excess_points"]) >= _OVERALL_POINTS:
        code, word = ("too_many_zeros", "more") if points > 0 else ("too_few_zeros", "fewer")
        advice = (
            "Repair any misfit of means or dispersion before blaming the NB."
            if points > 0
            else "Extra zeros would not help; check for too high a dispersion or too low means."
        )
        message = (
            f"There are {abs(points):.2f} percentage points {word} zeros than the decoder as "
            f"given predicts. {advice}"
        )
        yield Finding(code, message)
    if "held_out" in summary:
        parts = pd.DataFrame([summary["held_out"][part] for part in ("held_out", "training")])
        gap, z = (values[0] for values in against_the_rest(parts))
        if gap >= _HELD_OUT_POINTS and z > CLEAR_D0:
            message = (
                f"The surplus of zeros is {gap:.2f} percentage points larger on held-out "
                f"{summary['held_out']['unit']} than on training ones, as when a model fits its "
                "training data closely. Judge the decoder on the held-out part."
            )
            yield Finding("held_out_gap", message)


def _library(rows: pd.DataFrame, genes: int | None, run: Run) -> Iterator[Finding]:
    z = against_the_rest(rows)[1]
    advice = "Check that the decoder's means scale with each cell's total as the counts do."
    # Cells with a low total have more zeros by chance too, which matters when genes are few.
    chance = 200 * np.sqrt(rows["variance"].sum() / run.cells) / len(run.genes)
    if genes:
        message = f"Library size explains the surplus zeros of {genes:,} genes. {advice}"
        yield Finding("library_misfit", message)
    elif (
        run.has_library
        and abs(z).max() > CLEAR_D0
        and (span := np.ptp(rows["excess_points"])) >= _LIBRARY_POINTS + chance
    ):
        message = (
            f"The surplus of zeros differs by {span:.1f} percentage points between bins of "
            f"library size. {advice}"
        )
        yield Finding("library_misfit", message)
