"""Findings about the zeros and the means of the model as given."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from zicheck.checks.group_findings import CLEAR_D0, against_the_rest
from zicheck.checks.misfits import LEAST_RANGE_SHARE, Misfit, expression_ranges, range_in_words
from zicheck.checks.zeros import Columns, ZeroChecks
from zicheck.maths.zero_tables import MEAN_EDGES
from zicheck.passes.groups import MEAN_BINS

_MEANS_ERROR = 0.2  # of the median gene's total; trained models stay under 0.1
_RANGE_MEANS_ERROR = 0.3
_LEAST_EXPECTED_COUNTS = 20
# In percentage points of the entries. Trained models are up to 1.5 off in a range of means.
_OVERALL_POINTS, _HELD_OUT_POINTS, _LIBRARY_POINTS, FAR_POINTS = 0.5, 0.25, 1.5, 5.0
# Nobody can train the built-in model further, so it is held only to misfits that say something
# about the counts. On real counts it is up to 1 point off overall.
_BUILTIN_POINTS, _BUILTIN_FAR_POINTS = 2.0, 10.0
# Positive counts at low means, and zeros at high ones, are rare, so they are judged by ratio.
_FAR_FACTOR = 1.8
_RARE_ZEROS_FACTOR, _RARE_ZEROS_POINTS = 3.0, 2.0


def _far_too_few_zeros(zeros: dict[str, Any]) -> bool:
    return zeros["observed"] * _FAR_FACTOR < zeros["expected"]


def _total_errors(checks: ZeroChecks, genes: Columns) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The genes whose totals can be judged, their relative errors, and what noise would give."""
    observed, expected = genes["total_counts"], genes["expected_counts"]
    judged = np.maximum(observed, expected) >= _LEAST_EXPECTED_COUNTS
    if "verdict" in genes:  # extra zeros lower a total, and are no fault of the means
        judged &= genes["verdict"] != "excess"
    total = np.maximum(observed, 1)
    # 0.67 standard deviations is the median absolute error of a normal variable.
    noise = 0.67 * np.sqrt(1 / total + 2 * checks.average.alpha / checks.run.cells)
    return judged, abs(expected - observed) / total, noise


def median_total_error(checks: ZeroChecks, genes: Columns) -> float:
    judged, errors, _ = _total_errors(checks, genes)
    return float(np.median(errors[judged])) if judged.any() else np.nan


def means_misfit(checks: ZeroChecks, genes: Columns, zeros: dict[str, Any]) -> Iterator[Misfit]:
    surplus = genes["total_counts"].sum() - genes["expected_counts"].sum()
    if _far_too_few_zeros(zeros) and abs(surplus) < 1.5 * (zeros["expected"] - zeros["observed"]):
        return  # the totals are off only because zeros became ones
    judged, errors, noise = _total_errors(checks, genes)
    ranges = [(judged, "a typical gene"), *expression_ranges(checks, judged)]
    for some, name in ranges if judged.any() else ():
        error = np.median(errors[some])
        limit = _MEANS_ERROR if some is judged else _RANGE_MEANS_ERROR
        if error > limit + 2 * np.median(noise[some]):
            message = (
                f"The model's means are {error:.0%} off for {name}, which D0 mistakes for a misfit "
                "of zeros. Train the model longer, or check how the means were extracted."
            )
            yield Misfit("means_misfit", message)
            return


def _advice(surplus: bool, builtin: bool) -> str:
    if surplus and builtin:
        return "Name any known batch with `--covariates`; if the surplus stays, use a ZINB."
    if surplus:
        return "Repair any misfit of means or dispersion first; if the surplus stays, use a ZINB."
    if builtin:
        return "A ZINB cannot help. Check for imputed counts, a pseudocount or outlying counts."
    return "A ZINB cannot help. Check for imputed counts, too large a dispersion or too low means."


def overall_zeros(zeros: dict[str, Any], builtin: bool) -> Iterator[Misfit]:
    points = zeros["excess_points"]
    limit = _BUILTIN_POINTS if builtin and not _far_too_few_zeros(zeros) else _OVERALL_POINTS
    if abs(zeros["d0"]) > CLEAR_D0 and abs(points) >= limit:
        code, word = ("too_many_zeros", "more") if points > 0 else ("too_few_zeros", "fewer")
        message = (
            f"There are {abs(points):.2f} percentage points {word} zeros than the model predicts. "
            f"{_advice(points > 0, builtin)}"
        )
        yield Misfit(code, message)


def zeros_by_mean(rows: pd.DataFrame, builtin: bool) -> Iterator[Misfit]:
    """`rows` are those of groups.tsv for the bins of the predicted mean."""
    bins = np.array([MEAN_BINS.index(name) for name in rows["group"]])
    entries, points, zeros, expected, variance = (
        rows[name].to_numpy(float)
        for name in ("entries", "excess_points", "observed_zeros", "expected_zeros", "variance")
    )
    counts = entries * np.r_[0, MEAN_EDGES][bins]  # about as many as the model predicts
    share = np.maximum(entries / entries.sum(), counts / max(counts.sum(), 1))
    beyond_noise = abs(points) - 100 * CLEAR_D0 * np.sqrt(variance) / entries
    far = beyond_noise >= (_BUILTIN_FAR_POINTS if builtin else FAR_POINTS)
    zeros_off = abs(np.log((zeros + 1) / (expected + 1))) >= np.log(_RARE_ZEROS_FACTOR)
    far |= zeros_off & (beyond_noise >= _RARE_ZEROS_POINTS)
    if not builtin:
        factor = (entries - zeros + 1) / (entries - expected + 1)
        far |= (abs(np.log(factor)) >= np.log(_FAR_FACTOR)) & (beyond_noise >= _OVERALL_POINTS)
    if (far := far & (share >= LEAST_RANGE_SHARE)).any():
        worst = np.argmax(beyond_noise * far)
        message = (
            f"At predicted means {range_in_words(MEAN_EDGES, bins[worst])}, "
            f"{zeros[worst] / entries[worst]:.1%} of the counts are zeros, and the model predicts "
            f"{expected[worst] / entries[worst]:.1%}. {_advice(points[worst] > 0, builtin)}"
        )
        yield Misfit("range_misfit", message)


def held_out_gap(held_out: dict[str, Any]) -> Iterator[Misfit]:
    parts = pd.DataFrame([held_out[part] for part in ("held_out", "training")])
    gap, z = (values[0] for values in against_the_rest(parts))
    if gap >= _HELD_OUT_POINTS and z > CLEAR_D0:
        message = (
            f"The surplus of zeros is {gap:.2f} percentage points larger on held-out "
            f"{held_out['unit']} than on training ones, as when a model fits its training data "
            "closely. Judge the model on the held-out part."
        )
        yield Misfit("held_out_gap", message, grave=gap >= FAR_POINTS)


LIBRARY_ADVICE = "Check that the model's means scale with each cell's total as the counts do."


def zeros_by_library(rows: pd.DataFrame, checks: ZeroChecks) -> Iterator[Misfit]:
    """`rows` are those of groups.tsv for the bins of library size."""
    run, span = checks.run, np.ptp(rows["excess_points"])
    # Cells with a low total have more zeros by chance too, which matters when genes are few.
    chance = 200 * np.sqrt(rows["variance"].sum() / run.cells) / len(run.genes)
    clear = abs(against_the_rest(rows)[1]).max() > CLEAR_D0
    # A misfit of all cells alike is larger in the bins that have more zeros.
    overall = 1.5 * abs(np.average(rows["excess_points"], weights=rows["entries"]))
    if run.has_library and clear and span >= max(_LIBRARY_POINTS + chance, overall):
        message = (
            f"The surplus of zeros differs by {span:.1f} percentage points between bins of "
            f"library size. {LIBRARY_ADVICE}"
        )
        yield Misfit("library_misfit", message, grave=span >= FAR_POINTS + chance)
