"""The probability and the upper tail of any count under a ZINB, for a list of entries."""

from typing import NamedTuple, Self

import numpy as np

from zicheck.maths.compiler import formula, kernel
from zicheck.maths.elementary import exp_and_complement, log, log1p
from zicheck.maths.lanes import LANES, absolute, load, mask_bits, store, where
from zicheck.maths.nb import DIRECT_TERMS, LEAST_ALPHA, gamma_antiderivative
from zicheck.maths.simd import pointer

_LEAST_TAIL_ALPHA = 1e-10  # nearer to the Poisson, the continued fraction loses its digits
_TAIL_TOLERANCE, _MOST_TERMS = 1e-6, 100_000


class ListedEntries(NamedTuple):
    cell: np.ndarray
    gene: np.ndarray
    mean: np.ndarray  # of the NB component
    alpha: np.ndarray
    pi: np.ndarray | None

    @classmethod
    def at(
        cls,
        cell: np.ndarray,
        gene: np.ndarray,
        mean: np.ndarray,
        alpha: np.ndarray,
        pi: np.ndarray | None,
    ) -> Self:
        """From a block's parameters."""
        extra = None if pi is None else values_at(pi, cell, gene)
        return cls(cell, gene, values_at(mean, cell, gene), values_at(alpha, cell, gene), extra)

    def only(self, kept: np.ndarray) -> "ListedEntries":
        pi = None if self.pi is None else self.pi[kept]
        return ListedEntries(
            self.cell[kept], self.gene[kept], self.mean[kept], self.alpha[kept], pi
        )

    def log_probability(self, counts: np.ndarray) -> np.ndarray:
        loglik = np.empty(len(counts))
        _log_probability(counts.astype(float, copy=False), self.mean, self.alpha, loglik)
        if self.pi is None:
            return loglik
        zeros = np.flatnonzero(counts == 0)
        with np.errstate(divide="ignore"):
            loglik += np.log1p(-self.pi)
            loglik[zeros] = np.logaddexp(loglik[zeros], np.log(self.pi[zeros]))
        return loglik

    def upper_tail(self, counts: np.ndarray | int) -> np.ndarray:
        """P(Y >= count), for positive counts."""
        counts, tails = np.full(len(self.mean), counts, float), np.empty(len(self.mean))
        alpha = np.maximum(self.alpha, _LEAST_TAIL_ALPHA)
        _log_probability(counts, self.mean, alpha, tails)
        _upper_tail(counts, self.mean, alpha, tails)
        return tails if self.pi is None else tails * (1 - self.pi)


def values_at(values: np.ndarray, cell: np.ndarray, gene: np.ndarray) -> np.ndarray:
    """In float64, from cells × genes, or from 1 × genes where all cells share the values."""
    taken = np.empty(len(cell))
    _take(values, cell, gene, taken)
    return taken


@kernel(writes="taken")
def _take(values: np.ndarray, cell: np.ndarray, gene: np.ndarray, taken: np.ndarray) -> None:
    stride = values.shape[1] if len(values) > 1 else 0
    for k in range(len(taken)):
        taken[k] = pointer(values, cell[k] * stride + gene[k])[0]


@formula
def _gamma_rest(y: float, alpha: float) -> float:
    """G(y) - G(DIRECT_TERMS), with G as in nb.py. At alpha = 1, G(y) is log y!."""
    return gamma_antiderivative(y, alpha)[0] - gamma_antiderivative(float(DIRECT_TERMS), alpha)[0]


@kernel(writes="loglik")
def _log_probability(
    counts: np.ndarray, mean: np.ndarray, alphas: np.ndarray, loglik: np.ndarray
) -> None:
    for entry in range(len(counts)):
        y, mu, alpha = counts[entry], mean[entry], max(alphas[entry], LEAST_ALPHA)
        product = 1.0
        for k in range(1, DIRECT_TERMS):
            product *= (1.0 + k * alpha) * (1 / (k + 1)) if k < y else 1.0
        beyond = max(y, DIRECT_TERMS)
        value = y * log(mu / (1.0 + alpha * mu)) - log1p(alpha * mu) / alpha + log(product)
        value += _gamma_rest(beyond, alpha) - _gamma_rest(beyond, 1.0)
        loglik[entry] = -np.inf if (mu == 0) & (y > 0) else value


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
