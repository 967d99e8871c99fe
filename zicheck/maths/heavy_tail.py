"""The log-likelihood of an NB whose mean has log-normal noise, with two derivatives.

The noise multiplies the mean by exp(sqrt(v) z - v / 2), and the standard normal z is summed over
by Gauss-Hermite quadrature. Rows, and the terms left out, are those of `maths.likelihood`.
"""

import math
from typing import Any

import numpy as np
from numpy.polynomial.hermite_e import hermegauss

from zicheck.maths.compiler import formula, kernel
from zicheck.maths.elementary import exp_and_complement, log, log1p
from zicheck.maths.lanes import LANES, add_to, convert, load, mask_bits, store, total, where
from zicheck.maths.likelihood import OFFSET, POSITIVES, ZEROS
from zicheck.maths.nb import DIRECT_TERMS, LEAST_ALPHA, gamma_antiderivative, log_zero_slopes
from zicheck.maths.simd import pointer, scratch

# The parameters of `families.heavy_tail`. Until the chain rule is applied, alpha and v stand in
# the places of tau and the noise's share.
ETA, TAU, SHARE, KAPPA = range(4)

_LARGEST_LOG_MEAN = 60.0
_LEAST_VARIANCE = 1e-6  # the derivatives divide by it
_LEAST = 1e-100  # floors a probability that is divided by
# Three rules, side by side. Without noise one node gives the value, and three give the derivatives
# as long as counts and means are small.
_RULES = [hermegauss(nodes) for nodes in (15, 3, 1)]
_Z = np.concatenate([z for z, _ in _RULES])
_LOG_WEIGHTS = np.concatenate([np.log(weights / weights.sum()) for _, weights in _RULES])
_FULL, _SHORT, _SINGLE = (0, 15), (15, 18), (18, 19)
_SMALL = 30.0


@kernel(writes="per_row values gradients hessians")
def mixture_likelihood(
    rows: np.ndarray,  # [all genes, 4, rows]
    lengths: np.ndarray,  # [all genes]
    genes: np.ndarray,  # [genes]
    point: np.ndarray,  # [genes, 4]
    alphas: np.ndarray,  # [genes]: these two follow from the point
    variances: np.ndarray,
    gamma: np.ndarray,  # [genes, 3]: from `gamma_terms`
    per_row: np.ndarray,  # [genes or 0, rows]: the log probability of a row's count, with G(y)
    values: np.ndarray,  # [genes]
    gradients: np.ndarray,  # [genes, 4]
    hessians: np.ndarray,  # [genes, 4, 4]
) -> None:
    """Fills `per_row` alone if it has rows, and then needs no tau, share or `gamma`."""
    stride = rows.shape[2]
    logs, terms = scratch(2, np.float64), scratch(2, np.float64)  # [nodes, LANES]
    shifts, factors = scratch(1, np.float64), scratch(1, np.float64)
    sums = scratch(1, np.float64)  # [15, LANES]: the value, gradient and upper triangle
    for row in range(len(genes)):
        eta, kappa = point[row, ETA], point[row, KAPPA]
        v = variances[row] + (0.0 if len(per_row) else _LEAST_VARIANCE)
        alpha, sigma = max(alphas[row], LEAST_ALPHA), math.sqrt(v)
        theta, (kept, pi) = 1.0 / alpha, exp_and_complement(-kappa)
        for node in range(0, len(_Z), LANES):
            store(shifts, node, LANES, load(_Z, node, len(_Z) - node) * sigma - v / 2)
            store(factors, node, LANES, exp_and_complement(load(shifts, node, LANES))[0])
        at_zero = convert(0.0, np.float64)
        if len(per_row):
            at_zero = _gamma_term(at_zero, alpha)
        for term in range(15):
            store(sums, term * LANES, LANES, 0.0)
        for first in range(0, lengths[genes[row]], LANES):
            size, start = lengths[genes[row]] - first, genes[row] * 4 * stride + first
            positives = load(rows, start + POSITIVES * stride, size)
            weight = load(rows, start + ZEROS * stride, size) + positives
            y = load(rows, start, size) / where(positives > _LEAST, positives, _LEAST)
            log_mean = load(rows, start + OFFSET * stride, size) + eta
            log_mean = where(log_mean < _LARGEST_LOG_MEAN, log_mean, _LARGEST_LOG_MEAN)
            mean, peak = exp_and_complement(log_mean)[0], convert(-1e300, np.float64)
            begin, end = _FULL
            if v == 0:
                begin, end = _SINGLE
            elif variances[row] == 0 and not mask_bits((y > _SMALL) | (mean > _SMALL)):
                begin, end = _SHORT
            for node in range(begin, end):
                log_term = log1p(mean * (alpha * factors[node]))
                log_weight = pointer(_LOG_WEIGHTS, 0)[node]
                log_p = y * (eta + shifts[node] - log_term) - theta * log_term + log_weight
                store(logs, node * LANES, LANES, log_term)
                store(terms, node * LANES, LANES, log_p)
                peak = where(log_p > peak, log_p, peak)
            chance = convert(0.0, np.float64)
            for node in range(begin, end):
                p = exp_and_complement(load(terms, node * LANES, LANES) - peak)[0]
                store(terms, node * LANES, LANES, p)
                chance += p
            plain, is_zero = peak + log(chance), y == 0
            zero, positive = exp_and_complement(where(is_zero, plain, 0.0))
            value = where(is_zero, log(pi + kept * zero), plain - kappa) if kappa > 0 else plain
            if len(per_row):
                if mask_bits(y > 1):
                    value += _gamma_term(y, alpha) - at_zero
                store(per_row, row * stride + first, size, value)
                continue

            # The derivatives of the count part's probability, times `chance` over itself.
            e = a = s = ee = ea = ev = aa = av = vv = convert(0.0, np.float64)
            for node in range(begin, end):
                spread = pointer(_Z, 0)[node] * (0.5 / sigma)
                rise, bow = spread - 0.5, spread * (-0.5 / v)  # of the log mean, in v
                p, mu = load(terms, node * LANES, LANES), mean * factors[node]
                damping = 1.0 / (1.0 + alpha * mu)
                damped = mu * damping
                slope, bend = log_zero_slopes(mu, alpha, load(logs, node * LANES, LANES), damping)
                by_mean, by_alpha = y * damping - damped, slope - y * damped
                once = p * by_mean
                twice = once * by_mean - p * damped * damping * (1.0 + alpha * y)
                mixed = once * (by_alpha - damped)
                e, a, s = e + once, a + p * by_alpha, s + once * rise
                ee, ea, ev = ee + twice, ea + mixed, ev + twice * rise
                aa += p * (by_alpha * by_alpha + bend + y * damped * damped)
                av, vv = av + mixed * rise, vv + twice * (rise * rise) + once * bow
            inverse = where(is_zero, 1.0 / (kept * zero + (pi + _LEAST)), 0.0)
            scale = (1.0 - pi * inverse) / chance  # the count part's share in the count, over that
            k = where(is_zero, kept * positive * inverse, -1.0)
            e, a, s, pull = scale * e, scale * a, scale * s, 0.0 - inverse
            found = (
                value, e, a, s, k,
                scale * ee - e * e, scale * ea - e * a, scale * ev - e * s, pull * e,
                scale * aa - a * a, scale * av - a * s, pull * a,
                scale * vv - s * s, pull * s,
                k * (-1.0 - k),
            )  # fmt: skip
            for term, each in enumerate(found):
                add_to(sums, term * LANES, weight * each)
        if len(per_row):
            continue
        values[row], term = total(load(sums, 0, LANES)) + gamma[row, 0], 5
        gradient, hessian = pointer(gradients, 4 * row), pointer(hessians, 16 * row)
        for i in range(4):
            gradient[i] = total(load(sums, (1 + i) * LANES, LANES))
            for j in range(i, 4):
                hessian[4 * i + j] = hessian[4 * j + i] = total(load(sums, term * LANES, LANES))
                term += 1
        gradient[TAU] += gamma[row, 1]
        hessian[5 * TAU] += gamma[row, 2]
        _chain_rule(gradient, hessian, pointer(point, 4 * row), alphas[row], variances[row])


@formula
def _chain_rule(gradient: Any, hessian: Any, point: Any, alpha: float, v: float) -> None:
    """From alpha to log(1 + alpha), and from that and v to tau and v's share in their total."""
    growth, stretch, share = 1.0 + alpha, exp_and_complement(point[TAU])[0], point[SHARE]
    both, by_nb, by_noise = log1p(alpha) + v, growth * gradient[TAU], gradient[SHARE]
    hessian[5 * TAU] += gradient[TAU] / growth
    for line in range(8):  # the Hessian's rows, then its columns
        start, step = (4 * line, 1) if line < 4 else (line - 4, 4)
        nb, noise = growth * hessian[start + step * TAU], hessian[start + step * SHARE]
        hessian[start + step * TAU] = stretch * ((1.0 - share) * nb + share * noise)
        hessian[start + step * SHARE] = both * (noise - nb)
    gradient[TAU] = stretch * ((1.0 - share) * by_nb + share * by_noise)
    gradient[SHARE] = both * (by_noise - by_nb)
    hessian[5 * TAU] += gradient[TAU]
    hessian[4 * TAU + SHARE] += stretch * (by_noise - by_nb)
    hessian[4 * SHARE + TAU] += stretch * (by_noise - by_nb)


@formula
def _gamma_term(y: Any, alpha: float) -> Any:
    """G(y) of `maths.nb` plus a constant, from G(y + DIRECT_TERMS) less its last terms."""
    product = convert(1.0, np.float64)
    for k in range(DIRECT_TERMS):
        product *= 1.0 + (y + k) * alpha
    return gamma_antiderivative(y + DIRECT_TERMS, alpha)[0] - log(product)
