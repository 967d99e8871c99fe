"""How often each gene has each class of larger counts, and how often its decoder expects it.

Counts fall in classes: 0, 1, 2 and 3, and then ranges that double (4 to 7, 8 to 15, ...).
"""

import numpy as np

from zicheck.maths.compiler import kernel
from zicheck.maths.entries import load_nb_zero, load_parameter, unfold_lanes
from zicheck.maths.lanes import LANES, add_to, convert, load, mask_bits, swap_bits, where
from zicheck.maths.simd import list_bits, pointer, scratch
from zicheck.maths.small_counts import EXTREME, SINGLE_COUNTS

CLASS_STARTS = np.r_[:SINGLE_COUNTS, 2 ** np.arange(2, 31)]
SUMMED_CLASSES = 4  # of ranges, whose expectation comes from adding up each count's probability
NEGLIGIBLE_TAIL = 1e-5

_LOG_EXTREME = np.log(EXTREME)


@kernel(writes="observed unlikely")
def tally_listed(
    genes: np.ndarray,  # of each listed entry, as are the next three
    counts: np.ndarray,
    mean: np.ndarray,
    loglik: np.ndarray,
    observed: np.ndarray,  # [genes, classes]; right for the classes past the small counts
    unlikely: np.ndarray,  # the entries whose upper tail may be extreme
) -> int:
    """Returns the number of those. A tail is at least the probability of its first count."""
    number = 0
    for k in range(len(counts)):
        doublings = (swap_bits(max(counts[k], 1.0)) >> 52) - 1023
        pointer(observed, genes[k] * observed.shape[1] + doublings + 2)[0] += 1
        unlikely[number] = k
        number += (loglik[k] < _LOG_EXTREME) & (loglik[k] > -np.inf) & (counts[k] > mean[k])
    return number


@kernel(writes="tails listed")
def tally_tails(
    cells: np.ndarray,  # the rows to use of the next arrays
    mean: np.ndarray,
    alpha: np.ndarray,
    folded: np.ndarray,
    nb_zero: np.ndarray | None,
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
