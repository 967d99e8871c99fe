"""What follows from the probabilities of small counts: each cell's log-likelihood, and how often
each gene has and expects each count.

Those probabilities are P(0) times a few factors. Larger counts are listed, and done on their own.
"""

from typing import Any, NamedTuple

import numpy as np

from zicheck.maths.compiler import formula, kernel
from zicheck.maths.count_law import fill_loglik, list_entries
from zicheck.maths.elementary import log
from zicheck.maths.entries import (
    Probabilities,
    for_kernels,
    load_nb_zero,
    load_parameter,
    unfold_lanes,
)
from zicheck.maths.flags import count_flags, no_flags, set_flags
from zicheck.maths.lanes import (
    LANES,
    add_to,
    add_where,
    convert,
    load,
    mask_bits,
    padded,
    store,
    total,
    where,
)
from zicheck.maths.simd import scratch

SINGLE_COUNTS = 4  # 0 to 3 are tallied one by one
SMALL_COUNTS = 8  # counts from this on are listed
EXTREME = 1e-6  # a small count that is less likely is listed too
# The rows of the genes' sums: the single counts observed, then 4 to 7; the single counts expected,
# then all larger ones; the squared errors, their expectation and their variance.
OBSERVED, EXPECTED, SQUARED_ERROR, VARIANCE, SQUARE_VARIANCE, ROWS = 0, 5, 10, 11, 12, 13

_CELLS_AT_ONCE = 48  # summed in the probabilities' own type; those sums are added in float64
_TALLY_BITS = 6  # one integer holds the five observed numbers of so many cells
_FACTORS = 6  # so many chances share a logarithm; their product cannot underflow


class Likelihood(NamedTuple):
    per_cell: np.ndarray  # the log-likelihood
    gene_sums: np.ndarray  # [ROWS, genes]
    listed: np.ndarray  # the large and the unlikely counts, as `count_law` lists them


def log_likelihood(
    counts: np.ndarray,
    mean: np.ndarray,
    alpha: np.ndarray,
    pi: np.ndarray | None,
    probabilities: Probabilities,
) -> Likelihood:
    cells, genes = mean.shape
    per_cell, sums = np.empty(cells), np.zeros((ROWS, padded(genes)))
    shared = (for_kernels(each, probabilities.folded.dtype) for each in (alpha, pi))
    left_out = no_flags(cells, genes)
    number = _tally(counts, mean, *shared, *probabilities, per_cell, sums, left_out)
    listed = list_entries(left_out, number, counts, mean, alpha, pi)
    fill_loglik(listed, per_cell)
    return Likelihood(per_cell, sums[:, :genes], listed)


@formula
def _add_errors(sums: Any, y: Any, mean: Any, variance: Any, spread: Any) -> None:
    """`spread` is alpha + pi. The kurtosis is exact for the NB, and near for a ZINB."""
    add_to(sums, SQUARED_ERROR * LANES, (y - mean) * (y - mean))
    add_to(sums, VARIANCE * LANES, variance)
    add_to(sums, SQUARE_VARIANCE * LANES, (2.0 + 6.0 * spread) * variance * variance)


@formula
def _factor(count: int, alpha: Any) -> Any:
    """P(count) / P(count - 1), over mu / (1 + alpha mu)."""
    return alpha * ((count - 1) / count) + 1 / count


@kernel(writes="per_cell gene_sums left_out")
def _tally(
    counts: np.ndarray,  # [cells, genes], as are the next, but for a shared alpha or pi
    mean: np.ndarray,
    alpha: np.ndarray,
    pi: np.ndarray | None,
    folded: np.ndarray,
    nb_zero: np.ndarray | None,
    per_cell: np.ndarray,
    gene_sums: np.ndarray,  # [ROWS, padded genes]
    left_out: np.ndarray,  # flags of the entries that `per_cell` lacks
) -> int:
    """Returns the number of those."""
    cells, genes = mean.shape
    sums, tally = scratch(1, folded.dtype), scratch(1, np.int32)
    products, logs = scratch(3, folded.dtype), scratch(3, folded.dtype)  # lanes for each cell
    for top in range(0, cells, _CELLS_AT_ONCE):
        height = min(_CELLS_AT_ONCE, cells - top)
        for row in range(height):
            store(products, row * LANES, LANES, 1.0)
            store(logs, row * LANES, LANES, 0.0)
        for gene in range(0, genes, LANES):
            size = genes - gene
            store(tally, 0, LANES, 0)
            for row in range(ROWS):
                store(sums, row * LANES, LANES, 0.0)
            dispersion = convert(load(alpha, gene, size), folded.dtype)
            for row in range(height):
                entry = (top + row) * genes + gene
                count = convert(load(counts, entry, size), np.int32)
                y, mu = convert(count, folded.dtype), convert(load(mean, entry, size), folded.dtype)
                if alpha.ndim == 2:
                    dispersion = convert(load(alpha, entry, size), folded.dtype)
                inflation = 1.0 + dispersion * mu
                if pi is None:
                    _add_errors(sums, y, mu, mu * inflation, dispersion)
                else:
                    extra = convert(load_parameter(pi, entry, gene, size), folded.dtype)
                    mixture = mu - extra * mu
                    variance = mixture * (inflation + extra * mu)
                    _add_errors(sums, y, mixture, variance, dispersion + extra)
                small = count < SMALL_COUNTS
                place = where(count < SINGLE_COUNTS, count, SINGLE_COUNTS) * _TALLY_BITS
                add_where(small, tally, 0, 1 << place)

                value, rate = load(folded, entry, size), mu / inflation
                chance = unfold_lanes(value)  # in the end, of the count that the entry has
                add_to(sums, EXPECTED * LANES, chance)
                add_to(sums, (EXPECTED + SINGLE_COUNTS) * LANES, unfold_lanes(value * -1.0))
                term = load_nb_zero(nb_zero, chance, entry, size)
                for k in range(1, SINGLE_COUNTS):
                    term *= rate * _factor(k, dispersion)
                    add_to(sums, (EXPECTED + k) * LANES, term)
                    chance = where(count >= k, term, chance)
                for k in range(SINGLE_COUNTS, SMALL_COUNTS):
                    chance = where(count >= k, chance * (rate * _factor(k, dispersion)), chance)
                usual = small & (chance >= EXTREME)
                product = load(products, row * LANES, LANES)
                store(products, row * LANES, LANES, where(usual, product * chance, product))
                set_flags(left_out, top + row, gene, size, ~mask_bits(usual))

            for k in range(SINGLE_COUNTS + 1):
                seen = load(tally, 0, LANES) >> k * _TALLY_BITS & (1 << _TALLY_BITS) - 1
                store(sums, (OBSERVED + k) * LANES, LANES, seen)
            for k in range(1, SINGLE_COUNTS):
                smaller = load(sums, (EXPECTED + k) * LANES, LANES)
                add_to(sums, (EXPECTED + SINGLE_COUNTS) * LANES, smaller * -1.0)
            add_to(sums, SQUARE_VARIANCE * LANES, load(sums, VARIANCE * LANES, LANES))
            for row in range(ROWS):
                add_to(gene_sums, row * gene_sums.shape[1] + gene, load(sums, row * LANES, LANES))
            if size <= LANES or gene // LANES % _FACTORS == _FACTORS - 1:
                for row in range(height):
                    add_to(logs, row * LANES, log(load(products, row * LANES, LANES)))
                    store(products, row * LANES, LANES, 1.0)
        for row in range(height):
            per_cell[top + row] = total(load(logs, row * LANES, LANES))
    return count_flags(left_out)
