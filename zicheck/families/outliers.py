"""NB fits without the few large counts that would lower theta and hide extra zeros."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from zicheck.families import NB
from zicheck.families.family import Family, Fit
from zicheck.families.regression import Regression
from zicheck.families.rows import Entries, Rows
from zicheck.maths.likelihood import COUNTS, OFFSET, POSITIVES

_ROUNDS = 3
_EXPECTED_BY_CHANCE = 0.1  # outliers per gene


class Trimmed(NamedTuple):
    regression: Regression
    nb: Fit
    set_aside: np.ndarray  # a mask over the candidates


def fit_without_outliers(
    rows: Rows, candidates: Entries, spread: np.ndarray | None = None, family: Family = NB
) -> Trimmed:
    """Rows that are bins are fitted split by their `spread`."""

    def regression_on(rows: Rows) -> Regression:
        return Regression(rows if spread is None else rows.split(spread))

    regression = regression_on(rows)
    nb = regression.fit(regression.first_guess(), family)
    level = _EXPECTED_BY_CHANCE / np.maximum(rows.weights.sum(axis=1), 1)
    # The tail is costly, and is only that small well above the mean.
    distance = np.maximum(-ndtri(level) - 1, 0)
    set_aside = np.zeros(len(candidates.gene), dtype=bool)
    watched = np.arange(len(set_aside))
    for _ in range(_ROUNDS):
        gene, count = candidates.gene[watched], candidates.value[watched]
        mean, alpha = (
            candidates.exposure[watched] * np.exp(nb.coefficients[:, 0])[gene],
            nb.alpha[gene],
        )
        far = np.flatnonzero(count - mean > distance[gene] * np.sqrt(mean + alpha * mean**2))
        tail = family.upper_tail(count[far], mean[far], nb.take(gene[far]))
        found = watched[far[tail < level[gene[far]]]]
        if not len(found):
            break
        set_aside[found] = True
        rows = rows.without(candidates.where(found))
        changed = np.unique(candidates.gene[found])
        regression = regression_on(rows)
        nb.put(changed, regression.fit(nb.take(changed), family, genes=changed))
        watched = watched[np.isin(gene, changed) & ~set_aside[watched]]
    return Trimmed(regression, nb, set_aside)


class WithoutOutliers(NamedTuple):
    regression: Regression  # on the rows that are left
    nb: Fit
    set_aside: np.ndarray  # the number of counts, for each gene


def trim_outliers(rows: Rows, family: Family = NB) -> WithoutOutliers:
    gene, row = np.nonzero(rows.data[:, POSITIVES] > 0)
    number = rows.data[gene, POSITIVES, row]
    count, exposure = rows.data[gene, COUNTS, row] / number, np.exp(rows.data[gene, OFFSET, row])
    candidates = Entries(gene, count, number, exposure, row, row)
    regression, nb, outlier = fit_without_outliers(rows, candidates, None, family)
    return WithoutOutliers(regression, nb, np.bincount(gene, number * outlier, len(rows)).round())
