"""Findings about the counts beyond their zeros: frequencies, variance and upper tail."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from zicheck.checks.misfits import Misfit, expression_ranges
from zicheck.checks.shape import Shape
from zicheck.maths.small_counts import EXTREME, SINGLE_COUNTS

_CLEAR_Z = 5.0
# A count's frequency is off by this factor, and by this share of the entries.
_FREQUENCY_FACTOR, _FREQUENCY_SHARE = 1.25, 0.01
# Per million entries; the model allows at most 1, and good fits of real counts have about 20.
_MANY_EXTREME, _GRAVE_EXTREME = 100, 2_500
_LEAST_EXTREME_COUNTS = 10
_HEAVY_TAIL_GAIN = 0.001  # a share of the log-likelihood; from it on, theta is not the cause
_VARIANCE_FACTOR, _RANGE_VARIANCE_FACTOR = 2.0, 2.5
_MOST_VARIANCE_ERROR = 0.5  # a noisier ratio is skewed, and its median is below 1


def shape_misfits(shape: Shape, summary: dict[str, Any]) -> Iterator[Misfit]:
    yield from _frequencies(shape)
    extreme = int(shape.sums.extreme_counts[shape.genes].sum())
    per_million = shape.summary["extreme_counts_per_million"]
    many_extreme = per_million >= _MANY_EXTREME and extreme >= _LEAST_EXTREME_COUNTS
    heavy = summary["likelihood"]["gains"]["heavy_tail_over_nb"]["share"] >= _HEAVY_TAIL_GAIN
    ratio, genes = _variance_misfit(shape)
    if ratio < 1 or (ratio > 1 and not (many_extreme and heavy)):
        yield _dispersion(shape, ratio, genes)
    if many_extreme:
        grave = per_million >= _GRAVE_EXTREME or ratio > 1
        yield Misfit("heavy_tail", _tail_message(shape, summary, extreme), grave)


def _frequencies(shape: Shape) -> Iterator[Misfit]:
    """One count that is off, unlike its neighbours. A wrong mean or theta moves them together."""
    observed, expected = (
        each[shape.genes].sum(axis=0) for each in (shape.observed, shape.expected)
    )
    gap, ratio = observed - expected, (observed + 1) / (expected + 1)
    log_ratio, counts = np.log(ratio), np.arange(1, SINGLE_COUNTS)
    neighbours = np.r_[log_ratio[2], (log_ratio[1:3] + log_ratio[3:5]) / 2]
    apart = np.sign(gap[counts]) * (log_ratio[counts] - neighbours)
    # The ones have a single neighbour. A wrong theta, such as one lowered to cover extra zeros,
    # moves them away from the twos by up to twice the step from the threes to the twos.
    apart[0] -= 2 * max(0, np.sign(gap[1]) * (log_ratio[2] - log_ratio[3]))
    noise = np.sqrt(1 / (expected[counts] + 1) + 1 / (expected[counts + 1] + 1))
    odd = counts[
        (np.minimum(abs(log_ratio[counts]), apart) >= np.log(_FREQUENCY_FACTOR))
        & (abs(gap[counts]) >= _FREQUENCY_SHARE * observed.sum())
        & (apart > _CLEAR_Z * noise)
    ]
    # Zeros that became ones are reported as too few zeros.
    if not len(odd) or (gap[1] > 0 and -gap[0] > gap[1] / 2):
        return
    first, *others = sorted(odd, key=lambda count: ratio[count])
    names = {1: "ones", 2: "twos", 3: "threes"}
    message = (
        f"There are {observed[first]:,} {names[first]} (counts of {first}) where the model expects "
        f"{expected[first]:,.0f}"
        + "".join(f", and {ratio[count]:.2g} times its {names[count]}" for count in others)
        + ". No likelihood explains that. Check whether the counts were rounded, scaled or "
        "thresholded, and give raw ones."
    )
    yield Misfit("frequency_misfit", message)


def _variance_misfit(shape: Shape) -> tuple[float, str]:
    """The median variance ratio, of all genes or of a range of them, if it is far off; else 1."""
    ratios, errors = shape.sums.variance_ratio, shape.sums.variance_ratio_error
    precise = shape.genes & (errors <= _MOST_VARIANCE_ERROR)
    ranges = [(precise, "a typical gene"), *expression_ranges(shape.checks, precise)]
    for genes, name in ranges if precise.any() else ():
        ratio = max(np.median(ratios[genes]), 1e-9)
        factor = _VARIANCE_FACTOR if genes is precise else _RANGE_VARIANCE_FACTOR
        noise = np.median(errors[genes]) / np.sqrt(genes.sum())
        if abs(np.log(ratio)) > max(np.log(factor), _CLEAR_Z * noise):
            return ratio, name
    return 1, ""


def _dispersion(shape: Shape, ratio: float, genes: str) -> Misfit:
    info = shape.checks.run.decoder.info
    if info.source == "builtin":
        advice = "Check that these are raw counts, and name known groups with `--covariates`."
    elif ratio > 1 and info.family == "poisson":
        advice = 'Train with `gene_likelihood="nb"`.'
    else:
        advice = "Train the model longer, or check how its dispersion was extracted."
    times = f"{ratio:.2g}" if ratio < 10 else f"{ratio:,.0f}"
    message = f"The counts of {genes} have {times} times the variance that the model predicts."
    return Misfit("dispersion_misfit", f"{message} {advice}")


def _tail_message(shape: Shape, summary: dict[str, Any], extreme: int) -> str:
    figures, run = shape.summary, shape.checks.run
    message = (
        f"{figures['extreme_counts_per_million']:,.0f} counts in a million ({extreme:,} in all) "
        f"are extremely large, where the model allows {1e6 * EXTREME:.0f}. The typical gene "
        f"has {figures['median_variance_ratio']:.1f} times its predicted variance."
    )
    if set_aside := summary["assessment"]["set_aside"]:
        message += f" The verdict set {set_aside:,} outlying counts aside."
    gene = run.dataset.genes[run.genes][np.argmax(shape.sums.extreme_counts * shape.genes)]
    return (
        f"{message} Look for doublets or a rare cell state, starting with the cells high in {gene}."
    )
