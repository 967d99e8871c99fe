"""The log-likelihood of an NB whose mean has log-normal noise, with two derivatives.

The noise multiplies the mean by exp(sqrt(v) z - v / 2), and the standard normal z is summed over
by Gauss-Hermite quadrature. Rows, and the terms left out, are those of `maths.likelihood`.
"""

import math

import numpy as np

from zicheck.maths.compiler import formula, kernel
from zicheck.maths.elementary import exp_and_complement, log, log1p
from zicheck.maths.likelihood import OFFSET, POSITIVES, ZEROS
from zicheck.maths.nb import DIRECT_TERMS, LEAST_ALPHA, gamma_antiderivative, log_zero_slopes
from zicheck.maths.simd import TILE, pointer, scratch

ETA, ALPHA, V, KAPPA = range(4)  # the parameters; eta is the log mean without the offset
MOST_NODES = 16

_LARGEST_LOG_MEAN = 60.0
_LEAST = 1e-100  # floors a probability that is divided by
_LANES = 8  # rows are padded to a multiple of it, so that no loop ends in scalar steps
# A row's probability and its derivatives, as sums over the nodes.
_P, _E, _A, _V, _EE, _EA, _EV, _AA, _AV, _VV = (TILE * term for term in range(10))


@kernel(writes="per_row values gradients hessians")
def mixture_likelihood(
    rows: np.ndarray,  # [all genes, 4, rows]
    lengths: np.ndarray,  # [all genes]
    genes: np.ndarray,  # [genes]
    parameters: np.ndarray,  # [genes, 4]; v must be positive
    nodes: np.ndarray,  # [2, nodes]: z, and the log of its weight
    per_row: np.ndarray,  # [genes or 0, rows]: the log probability of a row's count, with G(y)
    values: np.ndarray,  # [genes]: like the derivatives, without `add_gamma_terms`
    gradients: np.ndarray,  # [genes, 4]
    hessians: np.ndarray,  # [genes, 4, 4]
) -> None:
    stride = rows.shape[2]
    ys, weights, mus = scratch(1, np.float64), scratch(1, np.float64), scratch(1, np.float64)
    peaks, sums = scratch(1, np.float64), scratch(10, np.float64)
    logs, terms = scratch(MOST_NODES, np.float64), scratch(MOST_NODES, np.float64)
    for row in range(len(genes)):
        eta, v, kappa = parameters[row, ETA], parameters[row, V], parameters[row, KAPPA]
        alpha, sigma = max(parameters[row, ALPHA], LEAST_ALPHA), math.sqrt(v)
        theta, (kept, pi) = 1.0 / alpha, exp_and_complement(-kappa)
        value = d_e = d_a = d_v = d_k = ee = ea = ev = ek = aa = av = ak = vv = vk = kk = 0.0
        for first in range(0, lengths[genes[row]], TILE):
            used, start = min(TILE, lengths[genes[row]] - first), genes[row] * 4 * stride + first
            width = (used + _LANES - 1) // _LANES * _LANES
            totals, offsets = pointer(rows, start), pointer(rows, start + OFFSET * stride)
            zeros = pointer(rows, start + ZEROS * stride)
            positives = pointer(rows, start + POSITIVES * stride)
            for k in range(width - _LANES, width):
                ys[k] = weights[k] = mus[k] = 0.0
            for k in range(used):
                ys[k], weights[k] = totals[k] / max(positives[k], _LEAST), zeros[k] + positives[k]
                mus[k] = min(eta + offsets[k], _LARGEST_LOG_MEAN)
            for k in range(width):
                mus[k], peaks[k] = exp_and_complement(mus[k])[0], -1e300
            for node in range(nodes.shape[1]):
                shift, at = sigma * nodes[0, node] - v / 2, node * TILE
                factor, log_weight = alpha * exp_and_complement(shift)[0], nodes[1, node]
                for k in range(width):
                    logs[at + k] = log1p(factor * mus[k])
                    term = log_weight + ys[k] * (eta + shift - logs[at + k]) - theta * logs[at + k]
                    terms[at + k], peaks[k] = term, term if term > peaks[k] else peaks[k]
            for at in range(0, _VV + 1, TILE):
                for k in range(width):
                    sums[at + k] = 0.0
            for node in range(nodes.shape[1]):
                z, at = nodes[0, node], node * TILE
                factor = exp_and_complement(sigma * z - v / 2)[0]
                rise, bow = z / (2 * sigma) - 0.5, -z / (4 * sigma * v)  # of the log mean, in v
                for k in range(width):
                    terms[at + k] = exp_and_complement(terms[at + k] - peaks[k])[0]
                for k in range(width):
                    p, y, mu = terms[at + k], ys[k], factor * mus[k]
                    damping = 1.0 / (1.0 + alpha * mu)
                    damped = mu * damping
                    slope, bend = log_zero_slopes(mu, alpha, logs[at + k], damping)
                    by_mean, by_alpha = y * damping - damped, slope - y * damped
                    twice = p * (by_mean * by_mean - damped * damping * (1.0 + alpha * y))
                    mixed = p * by_mean * (by_alpha - damped)
                    sums[_P + k] += p
                    sums[_E + k] += p * by_mean
                    sums[_A + k] += p * by_alpha
                    sums[_V + k] += p * by_mean * rise
                    sums[_EE + k] += twice
                    sums[_EA + k] += mixed
                    sums[_EV + k] += twice * rise
                    sums[_AA + k] += p * (by_alpha * by_alpha + bend + y * damped * damped)
                    sums[_AV + k] += mixed * rise
                    sums[_VV + k] += twice * rise * rise + p * by_mean * bow
            for k in range(width):
                peaks[k] += log(sums[_P + k])
                terms[k], logs[k] = exp_and_complement(peaks[k] if ys[k] == 0 else 0.0)
            for k in range(width):
                inflated = log(pi + kept * terms[k]) if kappa > 0 else peaks[k]
                peaks[k] = inflated if ys[k] == 0 else peaks[k] - kappa
                value += weights[k] * peaks[k]
            for k in range(width):
                # `share` is the probability that the count came from the count part.
                inverse = 1.0 / (pi + max(kept * terms[k], _LEAST)) if ys[k] == 0 else 0.0
                weight, share = weights[k], 1.0 - pi * inverse
                by_kappa = kept * logs[k] * inverse if ys[k] == 0 else -1.0
                scale = share / sums[_P + k]
                e, a, s = scale * sums[_E + k], scale * sums[_A + k], scale * sums[_V + k]
                d_e, d_a, d_v = d_e + weight * e, d_a + weight * a, d_v + weight * s
                ee += weight * (scale * sums[_EE + k] - e * e)
                ea += weight * (scale * sums[_EA + k] - e * a)
                ev += weight * (scale * sums[_EV + k] - e * s)
                aa += weight * (scale * sums[_AA + k] - a * a)
                av += weight * (scale * sums[_AV + k] - a * s)
                vv += weight * (scale * sums[_VV + k] - s * s)
                d_k, kk = d_k + weight * by_kappa, kk - weight * by_kappa * (1.0 + by_kappa)
                pull = weight * inverse
                ek, ak, vk = ek - pull * e, ak - pull * a, vk - pull * s
            if len(per_row):
                out, at_zero = pointer(per_row, row * stride + first), _gamma_term(0.0, alpha)
                for k in range(used):
                    out[k] = peaks[k] + _gamma_term(ys[k], alpha) - at_zero
        values[row], gradient, hessian = value, gradients[row], hessians[row]
        gradient[ETA], gradient[ALPHA], gradient[V], gradient[KAPPA] = d_e, d_a, d_v, d_k
        hessian[0, 0], hessian[0, 1], hessian[0, 2], hessian[0, 3] = ee, ea, ev, ek
        hessian[1, 0], hessian[1, 1], hessian[1, 2], hessian[1, 3] = ea, aa, av, ak
        hessian[2, 0], hessian[2, 1], hessian[2, 2], hessian[2, 3] = ev, av, vv, vk
        hessian[3, 0], hessian[3, 1], hessian[3, 2], hessian[3, 3] = ek, ak, vk, kk


@formula
def _gamma_term(y: float, alpha: float) -> float:
    """G(y) of `maths.nb` plus a constant, from G(y + DIRECT_TERMS) less its last terms."""
    product = 1.0
    for k in range(DIRECT_TERMS):
        product *= 1.0 + (y + k) * alpha
    return gamma_antiderivative(y + DIRECT_TERMS, alpha)[0] - log(product)
