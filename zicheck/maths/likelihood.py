"""Log-likelihoods of count families, with two derivatives, over weighted rows.

A row stands for equal counts at one offset: `zeros` zeros, or `positives` positive counts that
sum to `counts`. A cell is a row with a weight of 1; a pool of cells is a few heavier rows.

Derivatives are in eta (the log mean), tau and kappa = -log(1 - pi), where alpha is exp(tau) less
a constant. Terms that no parameter changes (log y! and y × offset) are left out.
"""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from zicheck.maths.compiler import kernel
from zicheck.maths.elementary import exp_and_complement, log, log1p
from zicheck.maths.lanes import LANES, absolute, convert, load, mask_bits, store, total, where
from zicheck.maths.nb import DIRECT_TERMS, LEAST_ALPHA, gamma_antiderivative, log_zero_slopes
from zicheck.maths.simd import TILE, pointer, scratch

PLAIN, INFLATED, TRUNCATED = range(3)
COUNTS, ZEROS, POSITIVES, OFFSET = range(4)  # of a row
ETA, ETA_TAU, ETA_KAPPA, ETA_ETA = range(4)  # derivatives per row, for regressions on covariates

_LARGEST_LOG_MEAN = 60.0
_LEAST = 1e-100  # floors a probability that is divided by
_TERMS = np.arange(LANES, dtype=float)


@kernel(writes="per_row values gradients hessians")
def count_likelihood(
    zero_part: int,
    rows: np.ndarray,  # [all genes, 4, rows]
    lengths: np.ndarray,  # [all genes]: rows in use
    genes: np.ndarray,  # [genes]
    linear: np.ndarray,  # [genes, rows or 1]: the log mean without the offset
    point: np.ndarray,  # [genes, parameters]: the last two are tau and kappa
    alphas: np.ndarray,  # [genes]
    gamma: np.ndarray,  # [genes, 3]: from `gamma_terms`
    per_row: np.ndarray,  # [4 or 0, genes, rows]
    values: np.ndarray,  # [genes]
    gradients: np.ndarray,  # [genes, 3]
    hessians: np.ndarray,  # [genes, 3, 3]
) -> None:
    stride = rows.shape[2]
    etas, mus, logs = scratch(1, np.float64), scratch(1, np.float64), scratch(1, np.float64)
    for row in range(len(genes)):
        alpha, kappa = max(alphas[row], LEAST_ALPHA), point[row, point.shape[1] - 1]
        theta, stretch = 1.0 / alpha, exp_and_complement(point[row, point.shape[1] - 2])[0]
        kept, pi = exp_and_complement(-kappa)
        value = d_eta = d_alpha = d_kappa = eta_eta = eta_tau = eta_kappa = convert(0.0, np.float64)
        alpha_alpha = alpha_kappa = kappa_kappa = nothing = value
        for first in range(0, lengths[genes[row]], LANES):
            size, start = lengths[genes[row]] - first, genes[row] * 4 * stride + first
            if not first % TILE:  # short loops keep more of the processor busy than one long one
                for k in range(0, min(size, TILE), LANES):
                    offset = load(rows, start + OFFSET * stride + k, size - k)
                    if linear.shape[1] == 1:
                        eta = convert(linear[row, 0], np.float64)
                    else:
                        eta = load(linear, row * stride + first + k, size - k)
                    eta = where(eta + offset < _LARGEST_LOG_MEAN, eta, _LARGEST_LOG_MEAN - offset)
                    store(etas, k, LANES, eta)
                    store(mus, k, LANES, exp_and_complement(eta + offset)[0])
                for k in range(0, min(size, TILE), LANES):
                    store(logs, k, LANES, log1p(alpha * load(mus, k, LANES)))
            y, zeros = load(rows, start, size), load(rows, start + ZEROS * stride, size)
            positives, k = load(rows, start + POSITIVES * stride, size), first % TILE
            eta, mu, log_term = load(etas, k, LANES), load(mus, k, LANES), load(logs, k, LANES)
            log_zero = -theta * log_term
            value += y * (eta - log_term) + positives * log_zero
            # The zero part's derivatives in log P(0): first, second, and mixed with kappa.
            once, twice, mixed = zeros + positives, nothing, nothing
            if zero_part == PLAIN:
                value += zeros * log_zero
            else:
                zero, positive = exp_and_complement(log_zero)
                if zero_part == INFLATED:
                    zero, positive = kept * zero, kept * positive
                    value += zeros * (log(pi + zero) if kappa > 0 else log_zero) - positives * kappa
                    inverse = 1.0 / (pi + where(zero > _LEAST, zero, _LEAST))
                    share, rise = zeros * (1.0 - pi * inverse), positive * inverse
                    once, twice, mixed = (
                        share + positives,
                        share * pi * inverse,
                        share * inverse * -1.0,
                    )
                    d_kappa += zeros * rise - positives
                    kappa_kappa -= zeros * rise * (1.0 + rise)
                else:
                    positive = where(positive > _LEAST, positive, _LEAST)
                    value -= positives * log(positive)
                    once = positives / positive
                    twice = once * zero / positive
            # `slope` and `bend` are the first and second derivatives of log P(0) in alpha.
            damping = 1.0 / (1.0 + alpha * mu)
            damped = mu * damping
            slope, bend = log_zero_slopes(mu, alpha, log_term, damping)
            score = y * damping - once * damped
            by_tau, by_kappa = damped * (score + twice * slope) * -stretch, damped * mixed * -1.0
            by_eta = damped * (twice * damped - (once + alpha * y) * damping)
            d_eta, eta_eta = d_eta + score, eta_eta + by_eta
            eta_tau, eta_kappa = eta_tau + by_tau, eta_kappa + by_kappa
            d_alpha += once * slope - y * damped
            alpha_alpha += once * bend + twice * slope * slope + y * damped * damped
            alpha_kappa += mixed * slope
            if len(per_row):
                for term, found in enumerate((score, by_tau, by_kappa, by_eta)):
                    store(per_row, (term * len(genes) + row) * stride + first, size, found)
        values[row] = total(value) + gamma[row, 0]
        gradient, hessian = pointer(gradients, row * 3), pointer(hessians, row * 9)
        gradient[0], gradient[2] = total(d_eta), total(d_kappa)
        gradient[1] = stretch * (total(d_alpha) + gamma[row, 1])
        hessian[0], hessian[8] = total(eta_eta), total(kappa_kappa)
        hessian[4] = stretch * stretch * (total(alpha_alpha) + gamma[row, 2]) + gradient[1]
        hessian[1] = hessian[3] = total(eta_tau)
        hessian[2] = hessian[6] = total(eta_kappa)
        hessian[5] = hessian[7] = stretch * total(alpha_kappa)


def gamma_terms(histogram: np.ndarray, genes: np.ndarray, alphas: np.ndarray) -> np.ndarray:
    """[genes, 3]: the sum of G(y) of `maths.nb`, and its two derivatives in alpha.

    `histogram` is [all genes, 2, values]: the positive counts, and how often each occurs.
    """
    sums = np.empty((len(genes), 3))
    _gamma_terms(histogram, genes, alphas, sums)
    return sums


@kernel(writes="sums")
def _gamma_terms(
    histogram: np.ndarray, genes: np.ndarray, alphas: np.ndarray, sums: np.ndarray
) -> None:
    """Small whole counts are summed term by term, and others from DIRECT_TERMS on by a formula."""
    k, columns = load(_TERMS, 0, LANES), histogram.shape[2]
    for row in range(len(genes)):
        alpha, counts = max(alphas[row], LEAST_ALPHA), pointer(histogram, genes[row] * 2 * columns)
        value = slope = bend = above = convert(0.0, np.float64)
        others = 0.0
        for first in range(0, columns + LANES, LANES):
            if first < columns:
                y = load(counts, first, columns - first)
                number = load(counts, columns + first, columns - first)
                whole = convert(where(y < DIRECT_TERMS, y, DIRECT_TERMS), np.int32)
                is_direct = y == convert(whole, np.float64)
                direct = mask_bits(is_direct & (absolute(number) > 0))
                while direct:
                    at = first + trailing_zeros(direct)
                    above += where(k < counts[at], convert(counts[columns + at], np.float64), 0.0)
                    direct &= direct - 1
                number = where(is_direct, 0.0, number)
                others += total(number)
            else:  # the formula's lower end
                y, number = convert(DIRECT_TERMS, np.float64), convert(-others / LANES, np.float64)
            if mask_bits(absolute(number) > 0):
                rest = gamma_antiderivative(y, alpha)
                value, slope = value + number * rest[0], slope + number * rest[1]
                bend += number * rest[2]
        above += where(k < DIRECT_TERMS, convert(others, np.float64), 0.0)
        damped = k / (1.0 + k * alpha)
        sums[row, 0] = total(value + above * log1p(k * alpha))
        sums[row, 1] = total(slope + above * damped)
        sums[row, 2] = total(bend - above * damped * damped)
