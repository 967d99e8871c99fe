"""P(0) of each entry of a block, and each cell's log-likelihood.

A probability is kept "folded": P(0) where that is at most a half, else -(1 - P(0)). Both ends
then keep their relative precision.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from zicheck.maths.compiler import formula, kernel
from zicheck.maths.nb import DIRECT_TERMS, LEAST_ALPHA, gamma_antiderivative
from zicheck.maths.simd import (
    TILE,
    exp_and_complement,
    finish_log,
    log,
    pointer,
    reduce_log,
    scratch,
)

_NO_PI = np.zeros((0, 0))


class Probabilities(NamedTuple):
    folded: np.ndarray  # cells × genes
    zero_loglik: np.ndarray  # per cell: the log-likelihood but for `positive_loglik`


def zero_probabilities(
    counts: np.ndarray, mean: np.ndarray, alpha: np.ndarray, pi: np.ndarray | None
) -> Probabilities:
    result = Probabilities(np.empty(mean.shape), np.zeros(len(mean)))
    pi = _NO_PI if pi is None else np.ascontiguousarray(pi, dtype=np.float64)
    _zero_probabilities(counts, mean, _floored(alpha), pi, *result)
    return result


def positive_loglik(counts: csr_array, mean: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    """Per cell, the sum over positive counts of log P(y) - log P(0) under the NB."""
    loglik = np.zeros(len(mean))
    sparse = counts.indptr, counts.indices, counts.data
    _positive_loglik(*sparse, mean, _floored(alpha), loglik)
    return loglik


def unfold(folded: np.ndarray) -> np.ndarray:
    return np.where(np.signbit(folded), 1 + folded, folded)


def _floored(alpha: np.ndarray) -> np.ndarray:
    return np.maximum(alpha, LEAST_ALPHA, dtype=np.float64, order="C")


@formula
def fold(zero: float, positive: float) -> float:
    return zero if zero <= positive else -positive


@kernel(writes="folded loglik")
def _zero_probabilities(
    counts: np.ndarray,
    mean: np.ndarray,
    alpha: np.ndarray,
    pi: np.ndarray,
    folded: np.ndarray,
    loglik: np.ndarray,
) -> None:
    cells, genes = mean.shape
    log_zero, exponents = scratch(1, np.float64), scratch(1, np.float64)
    for cell in range(cells):
        total = 0.0
        for first in range(0, genes, TILE):
            width = min(TILE, genes - first)
            mu = pointer(mean, cell * genes + first)
            out = pointer(folded, cell * genes + first)
            dispersion = pointer(alpha, cell % len(alpha) * genes + first)
            for k in range(width):
                x = dispersion[k] * mu[k]
                exponents[k], log_zero[k] = reduce_log(1.0 + x, x)
            for k in range(width):
                log_zero[k] = -finish_log(exponents[k], log_zero[k]) / dispersion[k]
            if len(pi) == 0:
                for k in range(width):
                    zero, positive = exp_and_complement(log_zero[k])
                    out[k] = fold(zero, abs(positive))
                    total += log_zero[k]
                continue
            y = pointer(counts, cell * genes + first)
            extra = pointer(pi, cell % len(pi) * genes + first)
            for k in range(width):
                zero, positive = exp_and_complement(log_zero[k])
                kept = 1.0 - extra[k]
                zero = extra[k] + kept * zero
                out[k] = fold(zero, abs(kept * positive))
                from_nb = (y[k] > 0) | (extra[k] == 0)
                term = log(kept if from_nb else zero) + (log_zero[k] if from_nb else 0.0)
                total += -np.inf if from_nb & (kept == 0) else term
        loglik[cell] = total


@kernel(writes="loglik")
def _positive_loglik(
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    mean: np.ndarray,
    alpha: np.ndarray,
    loglik: np.ndarray,
) -> None:
    cells, genes = mean.shape
    found = scratch(1, np.int32)
    ys, mus, alphas = scratch(1, np.float64), scratch(1, np.float64), scratch(1, np.float64)
    for cell in range(cells):
        mu, dispersion = pointer(mean, cell * genes), pointer(alpha, cell % len(alpha) * genes)
        total = 0.0
        for first in range(indptr[cell], indptr[cell + 1], TILE):
            size = min(TILE, indptr[cell + 1] - first)
            y, gene = pointer(data, first), pointer(indices, first)
            large = 0
            for k in range(size):
                ys[k], mus[k], alphas[k] = y[k], mu[gene[k]], dispersion[gene[k]]
                found[large] = k
                large += y[k] > DIRECT_TERMS
            for k in range(size):
                product = 1.0
                for term in range(1, DIRECT_TERMS):
                    product *= (1.0 + term * alphas[k]) * (1 / (term + 1)) if term < ys[k] else 1.0
                value = ys[k] * log(mus[k] / (1.0 + alphas[k] * mus[k])) + log(product)
                total += value if mus[k] > 0 else -np.inf
            for position in range(large):
                k = found[position]
                ys[position], alphas[position] = ys[k], alphas[k]
            for k in range(large):
                total += _gamma_rest(ys[k], alphas[k]) - _gamma_rest(ys[k], 1.0)
        loglik[cell] = total


@formula
def _gamma_rest(y: float, alpha: float) -> float:
    """G(y) - G(DIRECT_TERMS). At alpha = 1, G(y) is log y!."""
    return gamma_antiderivative(y, alpha)[0] - gamma_antiderivative(float(DIRECT_TERMS), alpha)[0]
