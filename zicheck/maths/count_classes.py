"""How often each gene has each count, and how often its decoder expects it.

Counts fall in classes: 0, 1, 2 and 3, and then ranges that double (4 to 7, 8 to 15, ...).
"""

import numpy as np

from zicheck.maths.compiler import kernel
from zicheck.maths.entries import SMALL_COUNTS, load_nb_zero, load_parameter, unfold_lanes
from zicheck.maths.lanes import LANES, add_to, convert, load, mask_bits, store, where
from zicheck.maths.simd import list_bits, scratch

SINGLE_COUNTS = 4  # 0 to 3 have classes of their own
CLASS_STARTS = np.r_[:SINGLE_COUNTS, 2 ** np.arange(2, 31)]
# The rows of `tally_small_counts`: the single counts observed, then 4 to 7; the single counts
# expected, then all larger ones; the squared errors, their expectation and their variance.
OBSERVED, EXPECTED, SQUARED_ERROR, VARIANCE, SQUARE_VARIANCE, ROWS = 0, 5, 10, 11, 12, 13

SUMMED_CLASSES = 4  # of ranges, whose expectation comes from adding up each count's probability
NEGLIGIBLE_TAIL = 1e-5

_CELLS_AT_ONCE = 32  # summed in the probabilities' own type; those sums are added in float64


def class_of(counts: np.ndarray) -> np.ndarray:
    return np.where(counts < SINGLE_COUNTS, counts, np.frexp(counts)[1] + 1)


@kernel(writes="sums")
def tally_small_counts(
    counts: np.ndarray,  # [cells, genes], as are the next, but for shared rows of alpha and pi
    mean: np.ndarray,
    alpha: np.ndarray,
    pi: np.ndarray,
    folded: np.ndarray,
    nb_zero: np.ndarray,
    first_gene: int,  # of this strip, among all genes
    sums: np.ndarray,  # [ROWS, padded genes]
) -> None:
    cells, genes = mean.shape
    short = scratch(1, folded.dtype)
    for top in range(0, cells, _CELLS_AT_ONCE):
        for gene in range(0, genes, LANES):
            for row in range(ROWS):
                store(short, row * LANES, LANES, 0.0)
            for cell in range(top, min(top + _CELLS_AT_ONCE, cells)):
                entry, size = cell * genes + gene, genes - gene
                y = convert(load(counts, entry, size), folded.dtype)
                mu = convert(load(mean, entry, size), folded.dtype)
                dispersion = convert(load_parameter(alpha, entry, gene, size), folded.dtype)
                extra = convert(0.0, folded.dtype)
                if len(pi):
                    extra = convert(load_parameter(pi, entry, gene, size), folded.dtype)
                mixture = mu - extra * mu
                add_to(short, SQUARED_ERROR * LANES, (y - mixture) * (y - mixture))
                variance = mixture + mixture * mu * (dispersion + extra)
                add_to(short, VARIANCE * LANES, variance)
                kurtosis = 2.0 + 6.0 * (dispersion + extra)  # exact for the NB, and near for a ZINB
                add_to(short, SQUARE_VARIANCE * LANES, variance + kurtosis * variance * variance)
                for k in range(SINGLE_COUNTS):
                    add_to(short, (OBSERVED + k) * LANES, y == k)
                add_to(
                    short,
                    (OBSERVED + SINGLE_COUNTS) * LANES,
                    (y >= SINGLE_COUNTS) & (y < SMALL_COUNTS),
                )

                value = load(folded, entry, size)
                chance = load_nb_zero(nb_zero, unfold_lanes(value), entry, size)
                add_to(short, EXPECTED * LANES, unfold_lanes(value))
                rest = unfold_lanes(value * -1.0)
                rate = mu / (1.0 + dispersion * mu)
                growth = rate * dispersion
                for k in range(1, SINGLE_COUNTS):
                    chance *= (rate + (k - 1) * growth) * (1 / k)
                    add_to(short, (EXPECTED + k) * LANES, chance)
                    rest -= chance
                add_to(short, (EXPECTED + SINGLE_COUNTS) * LANES, rest)
            for row in range(ROWS):
                add_to(
                    sums, row * sums.shape[1] + first_gene + gene, load(short, row * LANES, LANES)
                )


@kernel(writes="tails listed")
def tally_tails(
    cells: np.ndarray,  # the rows to use of the next arrays
    mean: np.ndarray,
    alpha: np.ndarray,
    folded: np.ndarray,
    nb_zero: np.ndarray,
    first_gene: int,
    tails: np.ndarray,  # [classes, padded genes]: the sums of P(Y >= the class's first count)
    listed: np.ndarray,  # the positions of entries whose tail goes on past the summed classes
) -> int:
    """Fills the classes from SINGLE_COUNTS on, and returns the number of listed entries."""
    genes, number, reciprocals = mean.shape[1], 0, scratch(1, folded.dtype)
    for k in range(1, SINGLE_COUNTS << SUMMED_CLASSES):
        reciprocals[k] = 1 / k
    for cell in cells:
        for gene in range(0, genes, LANES):
            entry, size = cell * genes + gene, genes - gene
            mu = convert(load(mean, entry, size), folded.dtype)
            dispersion = convert(load_parameter(alpha, entry, gene, size), folded.dtype)
            rate = mu / (1.0 + dispersion * mu)
            growth = rate * dispersion
            value = load(folded, entry, size)
            chance = load_nb_zero(nb_zero, unfold_lanes(value), entry, size)
            rest = unfold_lanes(value * -1.0)
            factor, first, going_on = rate, 1, 0
            for step in range(SUMMED_CLASSES + 1):
                for k in range(first, SINGLE_COUNTS << step):
                    chance *= factor * reciprocals[k]
                    factor += growth
                    rest -= chance
                first = SINGLE_COUNTS << step
                add_to(tails, (SINGLE_COUNTS + step) * tails.shape[1] + first_gene + gene, rest)
                matters = rest > NEGLIGIBLE_TAIL
                chance, rest = where(matters, chance, 0.0), where(matters, rest, 0.0)
                going_on = mask_bits(matters) & ((1 << min(size, LANES)) - 1)
                if not going_on:
                    break
            number = list_bits(going_on, size, entry, listed, number)
    return number
