"""A gene's cells as fewer weighted rows, for fits without covariates.

Cells with the same small count and a near log offset become two rows that keep their number and
the first three moments of that offset. This is Gauss's quadrature, so a sum over the cells of any
smooth function of the offset stays nearly exact.
"""

import math

import numpy as np

from zicheck.maths.compiler import kernel
from zicheck.maths.elementary import log
from zicheck.maths.simd import pointer

POOLED = 8  # counts from here on keep a row each
MOST_BINS = 2_048

_LEAST_BINS, _WIDEST_BIN = 64, 1 / 24  # over a gene's log offsets
_NO_VARIANCE = 1e-8  # with a bin's width as the unit
_GRAIN = 2.0**20  # weights are multiples of its reciprocal, so that their sums are exact


@kernel(writes="logs moments rows lengths")
def pool_cells(
    counts: np.ndarray,  # [genes, cells]
    exposure: np.ndarray,  # [genes or 1, cells]; entries with 0 are left out
    logs: np.ndarray,  # [cells]: work space
    moments: np.ndarray,  # [MOST_BINS + 1, POOLED, 4]: work space of zeros
    rows: np.ndarray,  # [genes × cells, 3]: count, weight, log offset; gene after gene
    lengths: np.ndarray,  # [genes]
) -> None:
    genes, cells = counts.shape
    offsets, out, done = pointer(logs, 0), pointer(rows, 0), 0
    low = high = 0.0
    for gene in range(genes):
        y, given = pointer(counts, gene * cells), pointer(exposure, gene % len(exposure) * cells)
        if gene < len(exposure):
            low, high = math.inf, -math.inf
            for k in range(cells):
                offsets[k] = log(np.float64(given[k]))
            for k in range(cells):
                if given[k] > 0:
                    low, high = min(low, offsets[k]), max(high, offsets[k])
        span = max(high - low, 1e-12)
        width = max(min(span / _LEAST_BINS, _WIDEST_BIN), span / MOST_BINS)
        first = done
        for k in range(cells):
            if given[k] > 0 and y[k] >= POOLED:
                out[3 * done], out[3 * done + 1], out[3 * done + 2] = y[k], 1.0, offsets[k]
                done += 1
            elif given[k] > 0:
                place = (offsets[k] - low) * (1 / width)
                sums, x = pointer(moments, (int(place) * POOLED + y[k]) * 4), place - int(place)
                sums[0] += 1.0
                sums[1] += x
                sums[2] += x * x
                sums[3] += x * x * x
        for slot in range(min(int(span / width) + 2, len(moments)) * POOLED):
            sums = pointer(moments, slot * 4)
            if sums[0] == 0:
                continue
            number, mean, square = sums[0], sums[1] / sums[0], sums[2] / sums[0]
            variance, centre = square - mean * mean, low + (slot // POOLED + mean) * width
            if variance > _NO_VARIANCE:
                lean = (sums[3] / number - mean * (3 * square - 2 * mean * mean)) / variance / 2
                reach = math.sqrt(variance + lean * lean)
                upper = np.rint(number * (reach - lean) / (2 * reach) * _GRAIN) / _GRAIN
                out[3 * done], out[3 * done + 1] = slot % POOLED, upper
                out[3 * done + 2] = centre + (lean + reach) * width
                number, centre, done = number - upper, centre + (lean - reach) * width, done + 1
            out[3 * done], out[3 * done + 1], out[3 * done + 2] = slot % POOLED, number, centre
            done += 1
            sums[0] = sums[1] = sums[2] = sums[3] = 0.0
        lengths[gene] = done - first
