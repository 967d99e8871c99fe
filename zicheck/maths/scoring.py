"""Kernels for Fisher scoring of log means under an NB. Arrays are float32 [cells, genes]."""

from typing import NamedTuple

import numpy as np

from zicheck.maths.compiler import kernel
from zicheck.maths.elementary import exp_and_complement
from zicheck.maths.lanes import LANES, absolute, add_to, convert, load, padded, store, where

_LARGEST_EFFECT = 20.0  # in log mean
_CELLS_AT_ONCE = 32  # their sums stay in registers


class ScoringSums(NamedTuple):
    """Each gene's sums over the cells, for a regression on one column x.

    An entry's weight w is mean / (1 + alpha mean), its Fisher information. Its score r is
    (count - mean) / (1 + alpha mean).
    """

    w: np.ndarray
    wx: np.ndarray
    wxx: np.ndarray
    ww: np.ndarray
    r: np.ndarray
    rx: np.ndarray
    rr: np.ndarray
    poisson_rr: np.ndarray  # what Poisson counts would give for `rr`
    largest_x: np.ndarray  # in absolute value


def scoring_sums(
    counts: np.ndarray,
    means: np.ndarray,
    alpha: np.ndarray,
    x: np.ndarray | None = None,
    terms: np.ndarray | None = None,
) -> ScoringSums:
    """`terms` [2, cells, genes] receives each entry's w and r. By default, x is the mean."""
    genes = counts.shape[1]
    sums = np.zeros((len(ScoringSums._fields), padded(genes)), np.float32)
    terms = np.empty((0, 0, 0), np.float32) if terms is None else terms
    _add_scores(counts, means, alpha, means if x is None else x, terms, sums)
    return ScoringSums(*sums[:, :genes])


@kernel(writes="terms sums")
def _add_scores(
    counts: np.ndarray,
    means: np.ndarray,
    alpha: np.ndarray,
    column: np.ndarray,
    terms: np.ndarray,
    sums: np.ndarray,
) -> None:
    (cells, genes), stride = counts.shape, sums.shape[1]
    for top in range(0, cells, _CELLS_AT_ONCE):
        for gene in range(0, genes, LANES):
            size = genes - gene
            dispersion, largest = load(alpha, gene, size), load(sums, 8 * stride + gene, LANES)
            w = wx = wxx = ww = r = rx = rr = poisson_rr = convert(0.0, np.float32)
            for cell in range(top, min(top + _CELLS_AT_ONCE, cells)):
                at = cell * genes + gene
                y, mean, x = load(counts, at, size), load(means, at, size), load(column, at, size)
                damping = 1.0 / (1.0 + dispersion * mean)
                weight, score = mean * damping, (y - mean) * damping
                w, wx, wxx = w + weight, wx + weight * x, wxx + weight * x * x
                r, rx, rr = r + score, rx + score * x, rr + score * score
                ww, poisson_rr = ww + weight * weight, poisson_rr + weight * damping
                largest = where(absolute(x) > largest, absolute(x), largest)
                if len(terms):
                    store(terms, at, size, weight)
                    store(terms, cells * genes + at, size, score)
            for place, found in enumerate((w, wx, wxx, ww, r, rx, rr, poisson_rr)):
                add_to(sums, place * stride + gene, found)
            store(sums, 8 * stride + gene, LANES, largest)


@kernel(writes="means")
def apply_effect(
    x: np.ndarray,
    slope: np.ndarray,  # [genes]
    shift: np.ndarray,  # [cells or 1, genes]
    means: np.ndarray,
) -> None:
    """means *= exp(slope × x + shift)"""
    cells, genes = means.shape
    step = genes if len(shift) > 1 else 0
    for cell in range(cells):
        for gene in range(0, genes, LANES):
            at, size = cell * genes + gene, genes - gene
            effect = load(slope, gene, size) * load(x, at, size)
            effect += load(shift, cell * step + gene, size)
            effect = where(effect > _LARGEST_EFFECT, _LARGEST_EFFECT, effect)
            effect = where(effect < -_LARGEST_EFFECT, -_LARGEST_EFFECT, effect)
            store(means, at, size, load(means, at, size) * exp_and_complement(effect)[0])
