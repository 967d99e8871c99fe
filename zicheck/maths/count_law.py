"""The probability and the upper tail of any count under a ZINB, for a list of entries."""

import numpy as np

from zicheck.maths.compiler import formula, kernel
from zicheck.maths.elementary import exp_and_complement, log, log1p
from zicheck.maths.entries import for_kernels, parameter_at
from zicheck.maths.flags import list_flags
from zicheck.maths.lanes import LANES, absolute, load, mask_bits, store, where
from zicheck.maths.nb import DIRECT_TERMS, LEAST_ALPHA, gamma_antiderivative
from zicheck.maths.simd import pointer

_LEAST_TAIL_ALPHA = 1e-10  # nearer to the Poisson, the continued fraction loses its digits
_TAIL_TOLERANCE, _MOST_TERMS = 1e-6, 100_000

# The rows of a list of entries. The mean is the NB component's.
CELL, GENE, COUNT, MEAN, ALPHA, PI, LOGLIK, _ROWS = range(8)


def list_entries(
    flags: np.ndarray,
    number: int,  # of flags
    counts: np.ndarray,  # [cells, genes], as are the next, but for a shared row of alpha or pi
    mean: np.ndarray,
    alpha: np.ndarray,
    pi: np.ndarray | None,
) -> np.ndarray:
    """The flagged entries of a block, [rows, entries], with LOGLIK still to be filled."""
    listed, found = np.empty((_ROWS, number)), np.empty((2, number), np.int32)
    _list_entries(flags, counts, mean, for_kernels(alpha), for_kernels(pi), found, listed)
    return listed


def upper_tails(listed: np.ndarray) -> np.ndarray:
    """P(Y >= count), for listed entries with positive counts."""
    plain = listed.copy()
    plain[CELL], plain[ALPHA], plain[PI] = 0, np.maximum(listed[ALPHA], _LEAST_TAIL_ALPHA), 0
    fill_loglik(plain, np.zeros(1))
    _upper_tail(plain[COUNT], plain[MEAN], plain[ALPHA], plain[LOGLIK])
    return plain[LOGLIK] * (1 - listed[PI])


@kernel(writes="found listed")
def _list_entries(
    flags: np.ndarray,
    counts: np.ndarray,
    mean: np.ndarray,
    alpha: np.ndarray,
    pi: np.ndarray | None,
    found: np.ndarray,
    listed: np.ndarray,
) -> None:
    for k in range(list_flags(flags, found)):
        cell, gene = found[0, k], found[1, k]
        entry = cell * mean.shape[1] + gene
        listed[CELL, k], listed[GENE, k] = cell, gene
        listed[COUNT, k], listed[MEAN, k] = pointer(counts, entry)[0], pointer(mean, entry)[0]
        listed[ALPHA, k] = parameter_at(alpha, entry, gene)
        listed[PI, k] = parameter_at(pi, entry, gene)


@formula
def _gamma_rest(y: float, alpha: float) -> float:
    """G(y) - G(DIRECT_TERMS), with G as in nb.py. At alpha = 1, G(y) is log y!."""
    return gamma_antiderivative(y, alpha)[0] - gamma_antiderivative(float(DIRECT_TERMS), alpha)[0]


@kernel(writes="listed per_cell")
def fill_loglik(listed: np.ndarray, per_cell: np.ndarray) -> None:
    """Also adds each entry's log-likelihood to its cell's."""
    counts, mean, alphas = listed[COUNT], listed[MEAN], listed[ALPHA]
    cells, pis, loglik = listed[CELL], listed[PI], listed[LOGLIK]
    inflated = False
    for entry in range(len(counts)):
        y, mu, alpha = counts[entry], mean[entry], max(alphas[entry], LEAST_ALPHA)
        inflated |= pis[entry] > 0
        product = 1.0
        for k in range(1, DIRECT_TERMS):
            product *= (1.0 + k * alpha) * (1 / (k + 1)) if k < y else 1.0
        beyond = max(y, DIRECT_TERMS)
        value = y * log(mu / (1.0 + alpha * mu)) - log1p(alpha * mu) / alpha + log(product)
        value += _gamma_rest(beyond, alpha) - _gamma_rest(beyond, 1.0)
        loglik[entry] = -np.inf if (mu == 0) & (y > 0) else value
    for entry in range(len(counts) if inflated else 0):
        pi = pis[entry]
        value = loglik[entry] + log1p(-pi) if pi < 1 else -np.inf
        with_extra = log(pi + exp_and_complement(value)[0])
        loglik[entry] = with_extra if (counts[entry] == 0) & (pi > 0) else value
    for entry in range(len(counts)):
        per_cell[int(cells[entry])] += loglik[entry]


@kernel(writes="values")
def _upper_tail(
    counts: np.ndarray, mean: np.ndarray, alphas: np.ndarray, values: np.ndarray
) -> None:
    """Turns log P(Y = y) into P(Y >= y), which is an incomplete beta function I_x(a, b).

    Its continued fraction (DLMF 8.17.22) is taken for the smaller tail, where it converges fast.
    """
    for entry in range(0, len(counts), LANES):
        size = len(counts) - entry
        y, alpha = load(counts, entry, size), load(alphas, entry, size)
        odds, theta = alpha * load(mean, entry, size), 1.0 / alpha
        upper = odds * (theta + 1.0) < y + 1.0
        a, b = where(upper, y, theta), where(upper, theta, y)
        x = where(upper, odds, 1.0) / (1.0 + odds)
        # The last two convergents are old_top / old_bottom and top / 1.
        old_top = old_bottom = 1.0 / (1.0 - (a + b) * x / (a + 1.0))
        top = old_top
        for m in range(1, _MOST_TERMS):
            middle = a + 2 * m
            scale = x / ((middle - 1.0) * middle * (middle + 1.0))
            even = m * (b - m) * (middle + 1.0) * scale
            odd = (a + m) * (a + b + m) * (1.0 - middle) * scale
            old_top, old_bottom = top + even * old_top, 1.0 + even * old_bottom
            norm = 1.0 / (old_bottom + odd)
            last, top = top, (old_top + odd * top) * norm
            old_top, old_bottom = old_top * norm, old_bottom * norm
            if not mask_bits(absolute(top - last) > _TAIL_TOLERANCE * top):  # padding gives NaN
                break
        tail = exp_and_complement(load(values, entry, size))[0] * top
        store(values, entry, size, where(upper, tail, 1.0 - tail * y * alpha))
