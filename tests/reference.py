"""The slow twin: plain float64 NumPy and SciPy, with every entry in memory."""

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import optimize, special, stats


def zero_and_positive(mu, theta, pi=0.0):
    mu, theta = np.broadcast_arrays(np.asarray(mu, float), np.asarray(theta, float))
    with np.errstate(invalid="ignore"):
        log_zero = np.where(np.isinf(theta), -mu, -theta * np.log1p(mu / theta))
    return pi + (1 - pi) * np.exp(log_zero), (1 - pi) * -np.expm1(log_zero)


def zero_check(counts, mu, theta, pi=0.0, axis=None, where=True):
    zero, positive = zero_and_positive(mu, theta, pi)
    observed = (counts == 0).sum(axis, where=where)
    expected, variance = zero.sum(axis, where=where), (zero * positive).sum(axis, where=where)
    with np.errstate(invalid="ignore", divide="ignore"):
        residual = np.where(counts == 0, positive, -zero)
        d0 = residual.sum(axis, where=where) / np.sqrt(variance)
    return {"observed_zeros": observed, "expected_zeros": expected, "variance": variance, "d0": d0}


def residuals(counts, mu, theta, pi=0.0):
    zero, positive = zero_and_positive(mu, theta, pi)
    return np.where(counts == 0, positive, -zero) / np.sqrt(zero * positive)


def zeros_law(zero, positive):
    """P(k zeros), by direct convolution."""
    law = np.ones(1)
    for chances in zip(positive, zero, strict=True):
        law = np.convolve(law, chances)
    return law


def log_pmf(counts, mu, theta, pi=0.0):
    nb = stats.nbinom.logpmf(counts, theta, theta / (theta + mu))
    return np.where(counts == 0, np.log(pi + (1 - pi) * np.exp(nb)), np.log1p(-pi) + nb)


def draw_counts(rng, mu, theta, pi=0.0, size=None):
    counts = rng.negative_binomial(theta, theta / (theta + mu), size)
    return counts * (rng.random(counts.shape) >= pi)


def fit_offset(counts, offset, pi=None):
    """The best log-likelihood and pi over a scale, theta and (unless it is given) pi."""

    def loss(point):
        share = special.expit(point[2]) if pi is None else pi
        return -log_pmf(counts, np.exp(point[0]) * offset, np.exp(min(point[1], 15)), share).sum()

    options = {"xatol": 1e-6, "fatol": 1e-7, "maxiter": 3000}
    best = optimize.minimize(loss, [0, 1, -2.0], method="Nelder-Mead", options=options)
    return -best.fun, special.expit(best.x[2]) if pi is None else pi


def make_adata(counts, mu=None, theta=None, pi=None, **obs):
    """One gene a column; a vector is one gene."""
    counts = np.asarray(counts).reshape(len(counts), -1)
    cells, genes = counts.shape
    adata = AnnData(
        counts,
        pd.DataFrame(obs, index=[f"c{cell}" for cell in range(cells)]),
        pd.DataFrame(index=[f"g{gene}" for gene in range(genes)]),
    )
    if mu is not None:
        adata.layers["mu"] = np.asarray(mu).reshape(counts.shape)
    for name, value in (("theta", theta), ("pi", pi)):
        if np.ndim(value) == 2:
            adata.layers[name] = value
        elif value is not None:
            adata.var[name] = value
    return adata
