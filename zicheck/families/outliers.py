"""Fits without the few large counts that would lower theta and hide extra zeros."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from zicheck.families import NB
from zicheck.families.family import Family, Fit
from zicheck.families.regression import Regression
from zicheck.families.rows import Rows
from zicheck.maths.likelihood import COUNTS, OFFSET, POSITIVES

_ROUNDS = 3


class Trimmed(NamedTuple):
    regression: Regression  # on the rows that are left
    nb: Fit
    set_aside: np.ndarray  # the number of counts, for each gene


def trim_outliers(rows: Rows, by_chance: float, family: Family = NB) -> Trimmed:
    """Fits the offset alone, sets aside the counts in the fit's far upper tail, and repeats.

    The tail is so far out that the family itself would put `by_chance` counts of a gene there.
    """
    regression, set_aside = Regression(rows), np.zeros(len(rows))
    fit = regression.fit(regression.first_guess(), family)
    level = by_chance / np.maximum(rows.weights.sum(axis=1), 1)
    # Tail probabilities are costly, so only counts this many standard deviations out get one.
    least_z = np.maximum(-ndtri(level) - 1, 0)
    changed = np.arange(len(rows))
    for _ in range(_ROUNDS):
        place, row = np.nonzero(rows.data[changed, POSITIVES])
        gene = changed[place]
        number = rows.data[gene, POSITIVES, row]
        count = rows.data[gene, COUNTS, row] / number
        mean = np.exp(rows.data[gene, OFFSET, row] + fit.coefficients[gene, 0])
        spread = np.sqrt(mean + fit.alpha[gene] * mean**2)
        far = np.flatnonzero(count - mean > least_z[gene] * spread)
        tail = family.upper_tail(count[far], mean[far], fit.take(gene[far]))
        if not len(found := far[tail < level[gene[far]]]):
            break
        set_aside += np.bincount(gene[found], number[found], len(rows))
        rows, changed = rows.without(gene[found], row[found]), np.unique(gene[found])
        regression = Regression(rows)
        fit.put(changed, regression.fit(fit.take(changed), family, genes=changed))
    return Trimmed(regression, fit, set_aside.round())
