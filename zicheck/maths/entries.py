"""P(0) of each entry of a block of cells × genes.

A probability is kept "folded": P(0) where that is at most a half, else -(1 - P(0)). Values near
0 and near 1 then both keep their relative precision.

`alpha` and `pi` are cells × genes, or 1 × genes where all cells share them.
"""

from typing import Any, NamedTuple

import numpy as np

from zicheck.maths.compiler import formula, kernel
from zicheck.maths.elementary import exp_and_complement, log1p
from zicheck.maths.flags import list_flags, no_flags, room_to_list, set_flags
from zicheck.maths.lanes import (
    LANES,
    absolute,
    by_precision,
    convert,
    load,
    mask_bits,
    store,
    swap_bits,
    where,
)
from zicheck.maths.simd import TILE, aligned_empty, pointer, scratch

_MOST_FLOAT32_POWER = 3.0  # up to this -log P(0), float32 gives P(0) within 1e-6
_LEAST_FLOAT32 = 1e-35


class Probabilities(NamedTuple):
    folded: np.ndarray
    nb_zero: np.ndarray | None  # with a pi: the chance of a zero that is not extra


def zero_probabilities(
    mean: np.ndarray, alpha: np.ndarray, pi: np.ndarray | None = None, float32: bool = False
) -> Probabilities:
    """With `float32`, the result is in float32 unless a probability is too small for that."""
    extra = for_kernels(pi)
    for dtype in (np.float32, np.float64) if float32 else (np.float64,):
        nb_zero = None if pi is None else aligned_empty(mean.shape, dtype)
        result = Probabilities(aligned_empty(mean.shape, dtype), nb_zero)
        flags = no_flags(*mean.shape)
        found = room_to_list(flags) if dtype == np.float32 else None
        alphas = for_kernels(alpha, dtype), for_kernels(alpha)
        if _zero_probabilities(mean, *alphas, extra, *result, flags, found):
            break
    return result


def unfold(folded: np.ndarray) -> np.ndarray:
    return np.where(np.signbit(folded), 1 + folded, folded)


def for_kernels(values: np.ndarray | None, dtype: Any = np.float64) -> np.ndarray | None:
    """A row that all cells share becomes a vector of this type.

    Kernels are compiled apart for a vector, a matrix and None, so none pays for the others.
    """
    return values if values is None or len(values) > 1 else values[0].astype(dtype, copy=False)


@formula
def load_parameter(values: np.ndarray, entry: int, gene: int, size: int) -> Any:
    return load(values, gene if values.ndim == 1 else entry, size)


@formula
def parameter_at(values: np.ndarray | None, entry: int, gene: int) -> float:
    if values is None:
        return 0.0
    return pointer(values, gene if values.ndim == 1 else entry)[0]


@formula
def unfold_lanes(folded: Any) -> Any:
    return where(swap_bits(folded) < 0, 1.0 + folded, folded)


@formula
def load_nb_zero(nb_zero: np.ndarray | None, zero: Any, entry: int, size: int) -> Any:
    """Without a pi, it is the P(0) that the caller has."""
    if nb_zero is None:
        return zero
    return load(nb_zero, entry, size)


@formula
def _minus_log_zero(mu: Any, alpha: Any) -> Any:
    product = alpha * mu
    return where(product < by_precision(mu, 1e-8, 1e-17), mu, log1p(product) / alpha)


@formula
def _fold(zero: Any, positive: Any) -> Any:
    return where(zero <= positive, zero, positive * -1.0)


@kernel(writes="folded nb_zero imprecise found")
def _zero_probabilities(
    mean: np.ndarray,
    alpha: np.ndarray,
    exact_alpha: np.ndarray,
    pi: np.ndarray | None,
    folded: np.ndarray,
    nb_zero: np.ndarray,
    imprecise: np.ndarray,  # flags of what float32 gets wrong
    found: np.ndarray | None,  # room to list them; None for float64
) -> bool:
    """Returns False if a probability is too small for float32."""
    cells, genes = mean.shape
    for cell in range(cells):
        # In two loops: the processor overlaps the rounds of short loops, but not of a long one.
        for gene in range(0, genes, LANES):
            entry, size = cell * genes + gene, genes - gene
            mu = load(mean, entry, size)
            dispersion = convert(load_parameter(alpha, entry, gene, size), folded.dtype)
            power = _minus_log_zero(convert(mu, folded.dtype), dispersion)
            store(folded, entry, size, power)
            precise = (power <= _MOST_FLOAT32_POWER) & ((power > 1e-20) | (mu == 0))
            set_flags(imprecise, cell, gene, size, ~mask_bits(precise))
        for gene in range(0, genes, LANES):
            entry, size = cell * genes + gene, genes - gene
            zero, positive = exp_and_complement(load(folded, entry, size) * -1.0)
            if pi is not None:
                extra = load_parameter(pi, entry, gene, size)
                kept = convert(1.0 - extra, folded.dtype)
                not_extra, positive = kept * zero, kept * positive
                zero = convert(extra, folded.dtype) + not_extra
                store(nb_zero, entry, size, not_extra)
            store(folded, entry, size, _fold(zero, positive))
    if found is None:
        return True
    number = list_flags(imprecise, found)
    return _redo_in_float64(found, number, mean, exact_alpha, pi, folded, nb_zero)


@formula
def _redo_in_float64(
    found: np.ndarray,
    listed: int,
    mean: np.ndarray,
    alpha: np.ndarray,
    pi: np.ndarray | None,
    folded: np.ndarray,
    nb_zero: np.ndarray,
) -> bool:
    entries = scratch(1, np.int64)
    mus, alphas, pis = scratch(1, np.float64), scratch(1, np.float64), scratch(1, np.float64)
    for first in range(0, listed, TILE):
        number = min(TILE, listed - first)
        cell, gene = pointer(found, first), pointer(found, found.shape[1] + first)
        for k in range(number):
            entry = entries[k] = cell[k] * mean.shape[1] + gene[k]
            mus[k] = pointer(mean, entry)[0]
            alphas[k] = parameter_at(alpha, entry, gene[k])
            pis[k] = parameter_at(pi, entry, gene[k])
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
            pointer(folded, entries[k])[0] = mus[k]
            if pi is not None:
                pointer(nb_zero, entries[k])[0] = alphas[k]
    return True
