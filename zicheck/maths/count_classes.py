"""How often each gene has each class of larger counts, and how often its decoder expects it.

Counts fall in classes: 0, 1, 2 and 3, and then ranges that double (4 to 7, 8 to 15, ...).
"""

import numpy as np

from zicheck.maths.compiler import kernel
from zicheck.maths.count_law import COUNT, GENE, LOGLIK, MEAN
from zicheck.maths.entries import load_nb_zero, load_parameter, unfold_lanes
from zicheck.maths.flags import count_flags, set_flags
from zicheck.maths.lanes import LANES, add_to, convert, load, mask_bits, swap_bits, where
from zicheck.maths.simd import pointer, scratch
from zicheck.maths.small_counts import EXTREME, SINGLE_COUNTS

CLASS_STARTS = np.r_[:SINGLE_COUNTS, 2 ** np.arange(2, 31)]
SUMMED_CLASSES = 4  # of ranges, whose expectation comes from adding up each count's probability
NEGLIGIBLE_TAIL = 1e-5

_LOG_EXTREME = np.log(EXTREME)


@kernel(writes="observed unlikely")
def tally_listed(
    listed: np.ndarray,  # as `count_law` lists entries
    observed: np.ndarray,  # [genes, classes]; right for the classes past the small counts
    unlikely: np.ndarray,  # the entries whose upper tail may be extreme
) -> int:
    """Returns the number of those. A tail is at least the probability of its first count."""
    number = 0
    for k in range(listed.shape[1]):
        count, loglik = listed[COUNT, k], listed[LOGLIK, k]
        doublings = (swap_bits(max(count, 1.0)) >> 52) - 1023
        pointer(observed, int(listed[GENE, k]) * observed.shape[1] + doublings + 2)[0] += 1
        unlikely[number] = k
        number += (loglik < _LOG_EXTREME) & (loglik > -np.inf) & (count > listed[MEAN, k])
    return number


@kernel(writes="tails long")
def tally_tails(
    cells: np.ndarray,  # the rows to use of the next arrays
    mean: np.ndarray,
    alpha: np.ndarray,
    folded: np.ndarray,
    nb_zero: np.ndarray | None,
    first_gene: int,
    tails: np.ndarray,  # [classes, padded genes]: the sums of P(Y >= the class's first count)
    long: np.ndarray,  # flags of the entries whose tail goes on past the summed classes
) -> int:
    """Fills the classes from SINGLE_COUNTS on, and returns the number of flags."""
    genes, reciprocals = mean.shape[1], scratch(1, folded.dtype)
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
            set_flags(long, cell, gene, size, going_on)
    return count_flags(long)
