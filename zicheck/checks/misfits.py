"""What the findings about a model's fit have in common."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from zicheck.checks.zeros import ZeroChecks

# A range of expression is judged on its own if it holds this share of the genes or of the counts.
LEAST_RANGE_SHARE = 0.05

_LEAST_RANGE_GENES = 5
_RANGE_EDGES = (0.1, 0.3, 1, 3, 10, 100)


class Misfit(NamedTuple):
    """A finding about the fit. A grave one makes `decoder_fit` poor."""

    code: str
    message: str
    grave: bool = True


def expression_ranges(checks: ZeroChecks, among: np.ndarray) -> Iterator[tuple[np.ndarray, str]]:
    """Masks of the genes in each range of means, each with its description.

    Genes are grouped by observed and again by predicted mean, since either grouping alone can
    hide misfitted genes among others.
    """
    totals = checks.margins.totals[checks.run.genes]
    for counts, kind in ((totals, "a mean"), (checks.sums.expected_counts, "a predicted mean")):
        ranges = np.digitize(counts / checks.run.cells, _RANGE_EDGES)
        for number in np.unique(ranges[among]):
            genes = among & (ranges == number)
            share = max(genes.sum() / among.sum(), totals[genes].sum() / max(totals.sum(), 1))
            if genes.sum() >= _LEAST_RANGE_GENES and share >= LEAST_RANGE_SHARE:
                yield genes, f"genes with {kind} {range_in_words(_RANGE_EDGES, number)}"


def range_in_words(edges: tuple[float, ...], number: int) -> str:
    if number == 0:
        return f"under {edges[0]:g}"
    upper = "or more" if number == len(edges) else f"to {edges[number]:g}"
    return f"of {edges[number - 1]:g} {upper}"
