"""P(0) of each entry of a block, and each cell's log-likelihood.

A probability is kept "folded": P(0) where that is at most a half, else -(1 - P(0)). Both ends
then keep their relative precision.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from zicheck.maths import elementary
from zicheck.maths.compiler import formula, kernel
from zicheck.maths.elementary import exp_and_complement, log, log1p, log_of_product
from zicheck.maths.nb import DIRECT_TERMS, LEAST_ALPHA, gamma_antiderivative
from zicheck.maths.simd import TILE, find_flags, pointer, reinterpret, scratch

_NO_PI = np.zeros((0, 0))
_ONE, _TINY = np.float32(1), np.float32(1e-15)
_LEAST_QUICK_LOG = -3.0  # down to here, float32 gives P(0) within 1e-6
_USUAL_COUNT = 4
_LEAST_PRODUCT = 1e-307  # an underflow must not pass for an impossible count
_RUN = 4 * TILE  # entries at a time, of any cells: the few that are done again then share a loop


class Probabilities(NamedTuple):
    folded: np.ndarray  # cells × genes
    zero_loglik: np.ndarray  # per cell: the log-likelihood but for `positive_loglik`


def zero_probabilities(
    counts: np.ndarray,
    mean: np.ndarray,
    alpha: np.ndarray,
    pi: np.ndarray | None,
    quick: bool = False,
    loglik: bool = True,
) -> Probabilities:
    """`quick` uses float32 where that is precise enough. Only a ZINB's loglik needs `counts`."""
    result = Probabilities(np.empty(mean.shape), np.zeros(len(mean) * loglik))
    pi = _NO_PI if pi is None else np.asarray(pi, dtype=np.float64)
    least = np.float32(_LEAST_QUICK_LOG if quick and alpha.max(initial=0) < 1 / _TINY else 1)
    rough_alpha = alpha.clip(_TINY, 1 / _TINY).astype(np.float32, copy=False)
    counts = counts if counts.dtype == np.uint16 else (counts > 0).astype(np.uint16)
    parameters = map(_for_runs, (_floored(alpha), rough_alpha, pi))
    _zero_probabilities(counts, mean, *parameters, least, *result)
    return result


def _for_runs(values: np.ndarray) -> np.ndarray:
    """One row that all cells share is repeated, so that a run can start at any gene."""
    if len(values) != 1 or not values.size:
        return values
    return values.repeat(_RUN // values.size + 2, axis=0).reshape(1, -1)


def positive_loglik(counts: csr_array, mean: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    """Per cell, the sum over positive counts of log P(y) - log P(0) under the NB."""
    loglik = np.zeros(len(mean))
    _positive_loglik(counts.indptr, counts.indices, counts.data, mean, _floored(alpha), loglik)
    return loglik


def unfold(folded: np.ndarray) -> np.ndarray:
    return np.where(np.signbit(folded), 1 + folded, folded)


def _floored(alpha: np.ndarray) -> np.ndarray:
    return np.maximum(alpha, LEAST_ALPHA, dtype=np.float64)


@formula
def _fold(zero: float, positive: float) -> float:
    return zero if zero <= positive else -abs(positive)


@kernel(writes="folded loglik")
def _zero_probabilities(
    counts: np.ndarray,
    mean: np.ndarray,
    alpha: np.ndarray,
    rough_alpha: np.ndarray,
    pi: np.ndarray,
    least: float,  # entries with a smaller log P(0) are done again in float64
    folded: np.ndarray,
    loglik: np.ndarray,
) -> None:
    genes = mean.shape[1]
    rough, exponents = scratch(4, np.float32), scratch(4, np.float32)
    log_zero, again = scratch(4, np.float64), scratch(8, np.float64)
    flags, found = scratch(4, np.uint8), scratch(4, np.int32)
    for start in range(0, mean.size, _RUN):
        width, first = min(_RUN, mean.size - start), start % genes
        mu, out = pointer(mean, start), pointer(folded, start)
        dispersion = pointer(alpha, first if len(alpha) == 1 else start)
        # A loop has the lanes of its widest type, so these keep to float32.
        spread = pointer(rough_alpha, first if len(alpha) == 1 else start)
        for k in range(width):
            x = spread[k] * np.float32(mu[k])
            exponents[k], rough[k] = elementary.reduce_log32(_ONE + x, x)
            rough[k] += x * np.float32(0)  # an overflow becomes NaN, and is done again
        for k in range(width):
            rough[k] = -elementary.finish_log32(exponents[k], rough[k]) / spread[k]
        for k in range(width):
            exponents[k] = _fold(*elementary.exp_and_complement32(rough[k]))
        for k in range(width):
            flags[k] = (not rough[k] >= least) | ((rough[k] > -_TINY) & (mu[k] > 0))
        for k in range(width):
            out[k] = exponents[k]
        for k in range(width if len(loglik) or len(pi) else 0):
            log_zero[k] = rough[k]
        number = find_flags(flags, width, found)
        for k in range(number):
            again[k], again[_RUN + k] = mu[found[k]], dispersion[found[k]]
        for k in range((number + 3) & -4):
            again[k] = -log1p(again[_RUN + k] * again[k]) / again[_RUN + k]
        for k in range((number + 3) & -4):
            again[_RUN + k] = _fold(*exp_and_complement(again[k]))
        for k in range(number):
            out[found[k]], log_zero[found[k]] = again[_RUN + k], again[k]
        if len(pi):
            y, extra = pointer(counts, start), pointer(pi, first if len(pi) == 1 else start)
            for k in range(width):
                s, high = abs(out[k]), reinterpret(out[k], np.int64) < 0
                kept = 1.0 - extra[k]
                mixed = extra[k] + kept * (1.0 - s if high else s)
                out[k] = _fold(mixed, kept * (s if high else 1.0 - s))
                from_nb = (y[k] > 0) | (extra[k] == 0)
                term = log(kept if from_nb else mixed) + (log_zero[k] if from_nb else 0.0)
                log_zero[k] = -np.inf if from_nb & (kept == 0) else term
        cell = start // genes
        for edge in range(-first if len(loglik) else width, width, genes):
            total = 0.0
            for k in range(max(edge, 0), min(edge + genes, width)):
                total += log_zero[k]
            loglik[cell] += total
            cell += 1


@kernel(writes="loglik")
def _positive_loglik(
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    mean: np.ndarray,
    alpha: np.ndarray,
    loglik: np.ndarray,
) -> None:
    """Three rounds over ever fewer counts: their first factors, the next ones, and the rest."""
    cells, genes = mean.shape
    flags, found = scratch(1, np.uint8), scratch(1, np.int32)
    ys, rates, alphas = scratch(1, np.float64), scratch(1, np.float64), scratch(1, np.float64)
    for cell in range(cells):
        mu = pointer(mean, cell * genes)
        dispersion = pointer(alpha, 0 if len(alpha) == 1 else cell * genes)
        total = 0.0
        for first in range(indptr[cell], indptr[cell + 1], TILE):
            size = min(TILE, indptr[cell + 1] - first)
            y, gene = pointer(data, first), pointer(indices, first)
            for k in range(size):
                rates[k], alphas[k] = mu[gene[k]], dispersion[gene[k]]
            for k in range(size):
                rates[k] /= 1.0 + alphas[k] * rates[k]
                product = _factors(y[k], alphas[k], rates[k], 0, _USUAL_COUNT)
                ys[k] = max(product, _LEAST_PRODUCT) if rates[k] > 0 else 0.0
                flags[k] = y[k] > _USUAL_COUNT
            total += log_of_product(ys, size)
            size = find_flags(flags, size, found)
            for k in range(size):
                ys[k], rates[k], alphas[k] = y[found[k]], rates[found[k]], alphas[found[k]]
                flags[k] = ys[k] > DIRECT_TERMS
            for k in range(size):
                product = _factors(ys[k], alphas[k], 1.0, _USUAL_COUNT, DIRECT_TERMS)
                total += (ys[k] - _USUAL_COUNT) * log(rates[k]) + log(product)
            size = find_flags(flags, size, found)
            for k in range(size):
                ys[k], alphas[k] = ys[found[k]], alphas[found[k]]
            for k in range(size):
                total += _gamma_rest(ys[k], alphas[k]) - _gamma_rest(ys[k], 1.0)
        loglik[cell] = total


@formula
def _factors(y: float, alpha: float, rate: float, start: int, stop: int) -> float:
    """The product of P(k + 1) / P(k) for k from `start` up to `stop`, and below y."""
    product = 1.0
    for k in range(start, stop):
        product *= rate * (1.0 + k * alpha) * (1 / (k + 1)) if k < y else 1.0
    return product


@formula
def _gamma_rest(y: float, alpha: float) -> float:
    """G(y) - G(DIRECT_TERMS). At alpha = 1, G(y) is log y!."""
    return gamma_antiderivative(y, alpha)[0] - gamma_antiderivative(float(DIRECT_TERMS), alpha)[0]
