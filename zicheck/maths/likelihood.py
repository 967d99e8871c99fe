"""Log-likelihoods of count families, with two derivatives, over weighted rows.

A row stands for equal counts at one offset: `zeros` zeros, or `positives` positive counts that
sum to `counts`. A cell is a row with a weight of 1; a pool of cells is a few heavier rows.

Derivatives are in eta (the log mean), alpha and kappa = -log(1 - pi). Terms that no parameter
changes (log y! and y × offset) are left out.
"""

import numpy as np

from zicheck.maths.compiler import formula, kernel
from zicheck.maths.elementary import exp_and_complement, log, log1p
from zicheck.maths.nb import DIRECT_TERMS, LEAST_ALPHA, gamma_antiderivative, log_zero_slopes
from zicheck.maths.simd import TILE, pointer, scratch

PLAIN, INFLATED, TRUNCATED = range(3)
COUNTS, ZEROS, POSITIVES, OFFSET = range(4)  # of a row
# Sums over the rows. The first four are also kept per row, for regressions on covariates.
ETA, ETA_ALPHA, ETA_KAPPA, ETA_ETA, VALUE, ALPHA, KAPPA, ALPHA_ALPHA, ALPHA_KAPPA, KAPPA_KAPPA = (
    range(10)
)

_LARGEST_LOG_MEAN = 60.0
_LEAST = 1e-100  # floors a probability that is divided by


@kernel(writes="per_row sums")
def count_likelihood(
    zero_part: int,
    rows: np.ndarray,  # [all genes, 4, rows]
    lengths: np.ndarray,  # [all genes]: rows in use
    genes: np.ndarray,  # [genes]
    linear: np.ndarray,  # [genes, rows or 1]: the log mean without the offset
    alphas: np.ndarray,  # [genes]
    kappas: np.ndarray,  # [genes]
    per_row: np.ndarray,  # [4 or 0, genes, rows]
    sums: np.ndarray,  # [genes, 10]
) -> None:
    stride = rows.shape[2]
    etas, mus, logs = scratch(1, np.float64), scratch(1, np.float64), scratch(1, np.float64)
    # The zero part's derivatives in log P(0): first, second, and mixed with kappa.
    firsts, seconds, mixed = scratch(1, np.float64), scratch(1, np.float64), scratch(1, np.float64)
    terms = scratch(4, np.float64)
    for row in range(len(genes)):
        alpha, kappa = max(alphas[row], LEAST_ALPHA), kappas[row]
        theta = 1.0 / alpha
        kept, pi = exp_and_complement(-kappa)
        value = d_eta = d_alpha = d_kappa = eta_eta = eta_alpha = eta_kappa = 0.0
        alpha_alpha = alpha_kappa = kappa_kappa = 0.0
        for first in range(0, lengths[genes[row]], TILE):
            width, start = min(TILE, lengths[genes[row]] - first), genes[row] * 4 * stride + first
            y, offset = pointer(rows, start), pointer(rows, start + OFFSET * stride)
            zeros = pointer(rows, start + ZEROS * stride)
            positives = pointer(rows, start + POSITIVES * stride)
            if linear.shape[1] == 1:
                for k in range(width):
                    etas[k] = linear[row, 0]
            else:
                given = pointer(linear, row * stride + first)
                for k in range(width):
                    etas[k] = given[k]
            for k in range(width):
                mus[k] = exp_and_complement(min(etas[k] + offset[k], _LARGEST_LOG_MEAN))[0]
            for k in range(width):
                logs[k] = log1p(alpha * mus[k])
                value += y[k] * (min(etas[k], _LARGEST_LOG_MEAN - offset[k]) - logs[k])
                value -= positives[k] * theta * logs[k]
            if zero_part == INFLATED:
                for k in range(width):
                    firsts[k], seconds[k] = exp_and_complement(-theta * logs[k])
                for k in range(width):
                    zero, positive = kept * firsts[k], kept * seconds[k]
                    log_zero = log(pi + zero) if kappa > 0 else -theta * logs[k]
                    value += zeros[k] * log_zero - positives[k] * kappa
                    inverse = 1.0 / (pi + max(zero, _LEAST))
                    share, rise = 1.0 - pi * inverse, positive * inverse
                    firsts[k] = zeros[k] * share + positives[k]
                    seconds[k] = zeros[k] * share * pi * inverse
                    mixed[k] = -zeros[k] * share * inverse
                    d_kappa += zeros[k] * rise - positives[k]
                    kappa_kappa -= zeros[k] * rise * (1.0 + rise)
            elif zero_part == TRUNCATED:
                for k in range(width):
                    zero, positive = exp_and_complement(-theta * logs[k])
                    positive = max(positive, _LEAST)
                    value -= positives[k] * log(positive)
                    firsts[k] = positives[k] / positive
                    seconds[k], mixed[k] = firsts[k] * zero / positive, 0.0
            else:
                for k in range(width):
                    value -= zeros[k] * theta * logs[k]
                    firsts[k], seconds[k], mixed[k] = zeros[k] + positives[k], 0.0, 0.0
            # `slope` and `bend` are the first and second derivatives of log P(0) in alpha.
            for k in range(width):
                damping = 1.0 / (1.0 + alpha * mus[k])
                damped = mus[k] * damping
                slope, bend = log_zero_slopes(mus[k], alpha, logs[k], damping)
                score = y[k] * damping - firsts[k] * damped
                terms[ETA * TILE + k] = score
                terms[ETA_ALPHA * TILE + k] = -damped * (score + seconds[k] * slope)
                terms[ETA_KAPPA * TILE + k] = -damped * mixed[k]
                curvature = seconds[k] * damped - (firsts[k] + alpha * y[k]) * damping
                terms[ETA_ETA * TILE + k] = damped * curvature
                d_alpha += firsts[k] * slope - y[k] * damped
                alpha_alpha += firsts[k] * bend + seconds[k] * slope * slope
                alpha_alpha += y[k] * damped * damped
                alpha_kappa += mixed[k] * slope
            for k in range(width):
                d_eta += terms[ETA * TILE + k]
                eta_alpha += terms[ETA_ALPHA * TILE + k]
                eta_kappa += terms[ETA_KAPPA * TILE + k]
                eta_eta += terms[ETA_ETA * TILE + k]
            for term in range(len(per_row)):
                out = pointer(per_row, (term * len(genes) + row) * stride + first)
                for k in range(width):
                    out[k] = terms[term * TILE + k]
        out = pointer(sums, row * 10)
        out[ETA], out[ETA_ALPHA], out[ETA_KAPPA], out[ETA_ETA] = (
            d_eta,
            eta_alpha,
            eta_kappa,
            eta_eta,
        )
        out[VALUE], out[ALPHA], out[KAPPA] = value, d_alpha, d_kappa
        out[ALPHA_ALPHA], out[ALPHA_KAPPA], out[KAPPA_KAPPA] = alpha_alpha, alpha_kappa, kappa_kappa


@formula
def _is_direct(y: float) -> bool:
    """Whether G(y) is summed term by term. A pooled count need not be a whole number."""
    return (y <= DIRECT_TERMS) & (y == np.rint(y))


@kernel(writes="sums")
def add_gamma_terms(
    histogram: np.ndarray,  # [all genes, 2, values]: positive counts, and how often each occurs
    genes: np.ndarray,
    alphas: np.ndarray,
    sums: np.ndarray,
) -> None:
    """The part of the NB's log-likelihood that depends on the counts and alpha alone."""
    direct = scratch(3, np.float64)
    for row in range(len(genes)):
        alpha = max(alphas[row], LEAST_ALPHA)
        value = slope = bend = 0.0
        for k in range(DIRECT_TERMS + 1):
            direct[3 * k], direct[3 * k + 1], direct[3 * k + 2] = value, slope, bend
            damped = k / (1.0 + k * alpha)
            value, slope, bend = value + log1p(k * alpha), slope + damped, bend - damped * damped
        value = slope = bend = 0.0
        for column in range(histogram.shape[2]):
            y, weight = histogram[genes[row], 0, column], histogram[genes[row], 1, column]
            k = 3 * int(y if _is_direct(y) else DIRECT_TERMS)
            value += weight * direct[k]
            slope += weight * direct[k + 1]
            bend += weight * direct[k + 2]
        base = gamma_antiderivative(float(DIRECT_TERMS), alpha)
        ys = pointer(histogram, genes[row] * 2 * histogram.shape[2])
        for column in range(histogram.shape[2]):
            rest = gamma_antiderivative(ys[column], alpha)
            weight = 0.0 if _is_direct(ys[column]) else ys[histogram.shape[2] + column]
            value += weight * (rest[0] - base[0])
            slope += weight * (rest[1] - base[1])
            bend += weight * (rest[2] - base[2])
        sums[row, VALUE] += value
        sums[row, ALPHA] += slope
        sums[row, ALPHA_ALPHA] += bend
