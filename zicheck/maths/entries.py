"""P(0) and the log-likelihood of each entry of a block of cells × genes.

A probability is kept "folded": P(0) where that is at most a half, else -(1 - P(0)). Values near
0 and near 1 then both keep their relative precision.

`alpha` and `pi` are cells × genes, or 1 × genes where all cells share them.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from zicheck.maths.compiler import formula, kernel
from zicheck.maths.count_law import ListedEntries
from zicheck.maths.elementary import exp_and_complement, log, log1p
from zicheck.maths.lanes import (
    LANES,
    absolute,
    by_precision,
    convert,
    load,
    mask_bits,
    store,
    swap_bits,
    total,
    where,
)
from zicheck.maths.simd import TILE, list_bits, pointer, scratch

SMALL_COUNTS = 8  # the probabilities of smaller counts follow from P(0) by a few products
EXTREME = 1e-6  # an entry that is less likely is listed, and done on its own

_NO_PI = np.zeros((0, 0))
_MOST_FLOAT32_POWER = 3.0  # up to this -log P(0), float32 gives P(0) within 1e-6
_LEAST_FLOAT32 = 1e-35
_CELLS_AT_ONCE = 8
_USUAL_COUNT = 3
_FACTORS = 4  # so many chances share a logarithm; their product cannot underflow


class Probabilities(NamedTuple):
    folded: np.ndarray
    nb_zero: np.ndarray  # the chance of a zero that is not extra; empty without a pi


class Likelihood(NamedTuple):
    per_cell: np.ndarray  # the log-likelihood
    listed: ListedEntries  # the large and the unlikely counts
    listed_counts: np.ndarray
    listed_loglik: np.ndarray


def zero_probabilities(
    mean: np.ndarray, alpha: np.ndarray, pi: np.ndarray | None = None, float32: bool = False
) -> Probabilities:
    """With `float32`, the result is in float32 unless a probability is too small for that."""
    arguments = mean, *kernel_parameters(alpha, pi)
    inflated = _NO_PI.shape if pi is None else mean.shape
    imprecise = np.zeros((len(mean), -(-mean.shape[1] // 64)), np.int64)
    for dtype in (np.float32, np.float64) if float32 else (np.float64,):
        result = Probabilities(np.empty(mean.shape, dtype), np.empty(inflated, dtype))
        _zero_probabilities(*arguments, *result, imprecise.view(f"u{LANES // 8}"))
        if dtype == np.float64 or _redo_in_float64(*arguments, *result, imprecise):
            break
    return result


def log_likelihood(
    counts: np.ndarray,
    mean: np.ndarray,
    alpha: np.ndarray,
    pi: np.ndarray | None,
    probabilities: Probabilities,
) -> Likelihood:
    per_cell, positions = np.empty(len(mean)), np.empty(mean.size, np.int32)
    number = _small_count_likelihood(
        *(counts, mean, kernel_parameters(alpha, pi)[0], *probabilities),
        *(per_cell, positions),
    )
    positions = positions[:number].astype(np.intp)
    listed, listed_counts = ListedEntries.at(positions, mean, alpha, pi), counts.take(positions)
    loglik = listed.log_probability(listed_counts)
    per_cell += np.bincount(listed.cell, loglik, len(mean))
    return Likelihood(per_cell, listed, listed_counts, loglik)


def unfold(folded: np.ndarray) -> np.ndarray:
    return np.where(np.signbit(folded), 1 + folded, folded)


def kernel_parameters(alpha: np.ndarray, pi: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """Shared rows in float64, so that fewer kernels are compiled; no pi is an empty array."""
    alpha, pi = (
        values if len(values) > 1 else values.astype(np.float64, copy=False)
        for values in (alpha, _NO_PI if pi is None else pi)
    )
    return alpha, pi


@formula
def load_parameter(values: np.ndarray, entry: int, gene: int, size: int) -> Any:
    return load(values, gene if len(values) == 1 else entry, size)


@formula
def unfold_lanes(folded: Any) -> Any:
    return where(swap_bits(folded) < 0, 1.0 + folded, folded)


@formula
def load_nb_zero(nb_zero: np.ndarray, zero: Any, entry: int, size: int) -> Any:
    """Without a pi, it is the P(0) that the caller has."""
    return load(nb_zero, entry, size) if len(nb_zero) else zero


@formula
def _minus_log_zero(mu: Any, alpha: Any) -> Any:
    product = alpha * mu
    return where(product < by_precision(mu, 1e-8, 1e-17), mu, log1p(product) / alpha)


@formula
def _fold(zero: Any, positive: Any) -> Any:
    return where(zero <= positive, zero, positive * -1.0)


@kernel(writes="folded nb_zero imprecise")
def _zero_probabilities(
    mean: np.ndarray,
    alpha: np.ndarray,
    pi: np.ndarray,
    folded: np.ndarray,
    nb_zero: np.ndarray,
    imprecise: np.ndarray,  # [cells, whole lanes]: the `mask_bits` of what float32 gets wrong
) -> None:
    """In two loops: the processor overlaps the rounds of short loops, but not of a long one."""
    cells, genes = mean.shape
    for top in range(0, cells, _CELLS_AT_ONCE):
        for cell in range(top, min(top + _CELLS_AT_ONCE, cells)):
            for gene in range(0, genes, LANES):
                entry, size = cell * genes + gene, genes - gene
                mu = load(mean, entry, size)
                dispersion = convert(load_parameter(alpha, entry, gene, size), folded.dtype)
                power = _minus_log_zero(convert(mu, folded.dtype), dispersion)
                store(folded, entry, size, power)
                precise = (power <= _MOST_FLOAT32_POWER) & ((power > 1e-20) | (mu == 0))
                imprecise[cell, gene // LANES] = ~mask_bits(precise)
        for cell in range(top, min(top + _CELLS_AT_ONCE, cells)):
            for gene in range(0, genes, LANES):
                entry, size = cell * genes + gene, genes - gene
                zero, positive = exp_and_complement(load(folded, entry, size) * -1.0)
                if len(pi):
                    extra = load_parameter(pi, entry, gene, size)
                    kept = convert(1.0 - extra, folded.dtype)
                    not_extra, positive = kept * zero, kept * positive
                    zero = convert(extra, folded.dtype) + not_extra
                    store(nb_zero, entry, size, not_extra)
                store(folded, entry, size, _fold(zero, positive))


@kernel(writes="folded nb_zero")
def _redo_in_float64(
    mean: np.ndarray,
    alpha: np.ndarray,
    pi: np.ndarray,
    folded: np.ndarray,
    nb_zero: np.ndarray,
    imprecise: np.ndarray,  # [cells, words]: a bit for each entry
) -> bool:
    """Returns False if a probability is too small for float32."""
    cells, genes = mean.shape
    entries, columns = scratch(2, np.int32), scratch(2, np.int32)
    mus, alphas, pis = scratch(2, np.float64), scratch(2, np.float64), scratch(2, np.float64)
    means, dispersions, extras = pointer(mean, 0), pointer(alpha, 0), pointer(pi, 0)
    values, not_extras, number = pointer(folded, 0), pointer(nb_zero, 0), 0
    for cell in range(cells):
        for word in range(imprecise.shape[1]):
            bits = imprecise[cell, word]
            while bits:
                columns[number] = 64 * word + trailing_zeros(bits)
                entries[number] = cell * genes + columns[number]
                bits, number = bits & (bits - 1), number + 1
            if number < TILE and (cell, word) != (cells - 1, imprecise.shape[1] - 1):
                continue
            for k in range(number):
                mus[k] = means[entries[k]]
                alphas[k] = dispersions[columns[k] if len(alpha) == 1 else entries[k]]
                pis[k] = extras[columns[k] if len(pi) == 1 else entries[k]] if len(pi) else 0.0
            for k in range(0, number, LANES):
                mu, extra = load(mus, k, number - k), load(pis, k, number - k)
                power = _minus_log_zero(mu, load(alphas, k, number - k))
                zero, positive = exp_and_complement(power * -1.0)
                not_extra = (1.0 - extra) * zero
                value = _fold(extra + not_extra, (1.0 - extra) * positive)
                tiny = (absolute(value) < _LEAST_FLOAT32) & (mu > 0) & (extra < 1)
                if mask_bits(tiny | (zero < _LEAST_FLOAT32)):
                    return False
                store(mus, k, LANES, value)
                store(alphas, k, LANES, not_extra)
            for k in range(number):
                values[entries[k]] = mus[k]
                if len(pi):
                    not_extras[entries[k]] = alphas[k]
            number = 0
    return True


@kernel(writes="per_cell listed")
def _small_count_likelihood(
    counts: np.ndarray,
    mean: np.ndarray,
    alpha: np.ndarray,
    folded: np.ndarray,
    nb_zero: np.ndarray,
    per_cell: np.ndarray,
    listed: np.ndarray,  # the positions of the entries that are left out
) -> int:
    """Returns the number of listed entries."""
    cells, genes = mean.shape
    number = 0
    for cell in range(cells):
        sums = convert(0.0, np.float64)
        for first in range(0, genes, _FACTORS * LANES):
            product = convert(1.0, folded.dtype)
            for gene in range(first, min(first + _FACTORS * LANES, genes), LANES):
                entry, size = cell * genes + gene, genes - gene
                y = convert(load(counts, entry, size), folded.dtype)
                mu = convert(load(mean, entry, size), folded.dtype)
                dispersion = convert(load_parameter(alpha, entry, gene, size), folded.dtype)
                rate = mu / (1.0 + dispersion * mu)
                growth = rate * dispersion
                zero = unfold_lanes(load(folded, entry, size))
                chance = where(y > 0, load_nb_zero(nb_zero, zero, entry, size), zero)
                for k in range(SMALL_COUNTS - 1):
                    if k == _USUAL_COUNT and not mask_bits(y > k):
                        break
                    chance *= where(y > k, (rate + k * growth) * (1 / (k + 1)), 1.0)
                left_out = (y >= SMALL_COUNTS) | (chance < EXTREME)  # as are lanes past the end
                product *= where(left_out, 1.0, chance)
                number = list_bits(mask_bits(left_out), size, entry, listed, number)
            sums += log(product)
        per_cell[cell] = total(sums)
    return number
