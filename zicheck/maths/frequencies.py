"""How often a fitted NB expects each count value."""

import numpy as np

from zicheck.maths.compiler import kernel
from zicheck.maths.simd import TILE, pointer, scratch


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
