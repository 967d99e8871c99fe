"""Multinomial log-likelihoods of many small tables, maximised over a grid."""

import numpy as np

from zicheck.maths.compiler import kernel
from zicheck.maths.lanes import LANES, convert, load, store, where
from zicheck.maths.simd import pointer, scratch

GROUP = 4 * LANES  # cells whose sums stay in registers


@kernel(writes="best")
def best_logliks(
    log_frequencies: np.ndarray,  # [hypotheses, grid, classes]; at most 32 classes
    log_prior: np.ndarray,  # [grid]
    tables: np.ndarray,  # [cells, classes]
    best: np.ndarray,  # [hypotheses, cells padded to groups]
) -> None:
    """The largest of log_frequencies @ table + log_prior."""
    (hypotheses, grid, classes), cells = log_frequencies.shape, len(tables)
    counts = scratch(8, np.float32)  # [classes, GROUP]
    for first in range(0, cells, GROUP):
        for cell in range(GROUP):
            table = pointer(tables, min(first + cell, cells - 1) * classes)
            for k in range(classes):
                counts[k * GROUP + cell] = table[k]
        for hypothesis in range(hypotheses):
            tops = pointer(best, hypothesis * best.shape[1] + first)
            for point in range(grid):
                logs = pointer(log_frequencies, (hypothesis * grid + point) * classes)
                a = b = c = d = convert(log_prior[point], np.float32)
                for k in range(classes):
                    a += load(counts, k * GROUP, LANES) * logs[k]
                    b += load(counts, k * GROUP + LANES, LANES) * logs[k]
                    c += load(counts, k * GROUP + 2 * LANES, LANES) * logs[k]
                    d += load(counts, k * GROUP + 3 * LANES, LANES) * logs[k]
                for place, found in enumerate((a, b, c, d)):
                    top = load(tops, place * LANES, LANES) if point else found
                    store(tops, place * LANES, LANES, where(found > top, found, top))
