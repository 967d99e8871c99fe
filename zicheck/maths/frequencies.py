"""How often a fitted NB expects each count value."""

from typing import NamedTuple

import numpy as np

from zicheck.maths.compiler import kernel
from zicheck.maths.elementary import exp_and_complement, log1p
from zicheck.maths.lanes import LANES, load, store
from zicheck.maths.nb import LEAST_ALPHA
from zicheck.maths.simd import TILE, pointer, scratch


class ZeroChances(NamedTuple):
    """Each to its full relative precision."""

    rate: np.ndarray  # -log P(0)
    zero: np.ndarray
    positive: np.ndarray


def zero_chances(mean: np.ndarray, alpha: np.ndarray) -> ZeroChances:
    """From float64 means [genes, cells], and each gene's alpha, which may be 0."""
    found = ZeroChances(*(np.empty(mean.shape) for _ in ZeroChances._fields))
    _zero_chances(mean, alpha, *found)
    return found


@kernel(writes="rates zeros positives")
def _zero_chances(
    mean: np.ndarray,
    alphas: np.ndarray,
    rates: np.ndarray,
    zeros: np.ndarray,
    positives: np.ndarray,
) -> None:
    genes, cells = mean.shape
    for gene in range(genes):
        alpha, end = max(alphas[gene], LEAST_ALPHA), (gene + 1) * cells
        for at in range(gene * cells, end, LANES):
            store(rates, at, end - at, log1p(load(mean, at, end - at) * alpha) * (1.0 / alpha))
        for at in range(gene * cells, end, LANES):
            zero, positive = exp_and_complement(0.0 - load(rates, at, end - at))
            store(zeros, at, end - at, zero)
            store(positives, at, end - at, positive)


@kernel(writes="expected")
def expected_frequencies(
    zero: np.ndarray,  # [genes, cells]: P(0) of the component, times the cell's weight
    mean: np.ndarray,  # [genes, cells]
    alphas: np.ndarray,  # [genes]
    largest: np.ndarray,  # [genes]: the last value wanted
    expected: np.ndarray,  # [genes, values]: filled from the value 1 on
) -> None:
    genes, cells = mean.shape
    chance, damped = scratch(1, np.float64), scratch(1, np.float64)
    for gene in range(genes):
        for first in range(0, cells, TILE):
            width, start = min(TILE, cells - first), gene * cells + first
            p, mu = pointer(zero, start), pointer(mean, start)
            for k in range(width):
                chance[k], damped[k] = p[k], mu[k] / (1.0 + alphas[gene] * mu[k])
            for value in range(1, largest[gene] + 1):
                growth, total = (1.0 + (value - 1) * alphas[gene]) / value, 0.0
                for k in range(width):
                    # The floor keeps the product out of the slow, subnormal numbers.
                    chance[k] = chance[k] * damped[k] * growth if chance[k] > 1e-250 else 0.0
                    total += chance[k]
                expected[gene, value] += total
